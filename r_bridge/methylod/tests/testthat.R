library(testthat)
library(methylod)

if (has_methylod() || nzchar(Sys.getenv("METHYLOD_NO_SKIPS"))) test_check("methylod")
