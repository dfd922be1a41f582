neu <- plain$proportions$Neu

test_that("compare gives lm's effects for factors, logicals, dates and missing values", {
  set.seed(2)
  run <- with_columns(
    arm = factor(c("treated", "control"), c("unused", "treated", "control")), age = c(NA, rnorm(23, 50, 9)),
    smoker = rep(c(TRUE, FALSE), each = 12), day = as.Date("2024-01-01") + sample(300, 24),
    dose = factor(rep(1:6 / 4, each = 2))
  )
  for (terms in list(c("arm", "age", "dose"), c("smoker", "day"), "day")) {
    found <- neutrophils(quiet(compare(run, terms[1], covariates = terms[-1])))
    expect_equal(found$effect, unname(coef(lm(reformulate(terms, "neu"), run$samples))[2]))
  }
  expect_identical(neutrophils(quiet(compare(run, "arm")))$baseline, "treated")
  expect_identical(neutrophils(quiet(compare(run, "arm", baseline = "control")))$baseline, "control")
  expect_identical(neutrophils(quiet(compare(run, "smoker", baseline = TRUE)))$group, "FALSE")
  expect_error(compare(run, ~arm), "by their names")
})

test_that("a saved run works again, for the rows that its samples have kept", {
  saveRDS(with_columns(case = c(0, 1), age = 1:24), path <- tempfile())
  run <- readRDS(path)
  run$samples <- run$samples[20:5, ]
  found <- neutrophils(quiet(compare(run, "case", baseline = 1)))
  expect_equal(found$effect, mean(neu[seq(5, 19, 2)]) - mean(neu[seq(6, 20, 2)]))
  rownames(run$samples) <- NULL
  expect_error(compare(run, "case"), "lost its row names")
})

test_that("change follows dates, times and levels, and labels that factor() sorted", {
  run <- with_columns(
    person = rep(1:12, each = 2), date = as.Date(c("2024-10-01", "2024-02-01")),
    moment = as.POSIXct("2024-01-01", "UTC") - 1:24, level = factor(c("a", "z"), c("z", "a")),
    label = factor(c("post", "pre"))
  )
  for (time in c("date", "moment", "level", "label")) {
    found <- quiet(change(run, "person", time, threads = 1))
    found <- found[found$cell_type == "Neu", ]
    expect_identical(found$first, colnames(betas)[c(FALSE, TRUE)])
    expect_lt(max(abs(found$change - (neu[c(TRUE, FALSE)] - neu[c(FALSE, TRUE)]))), 0.03)
  }
})

test_that("the EWAS gives lm's answers, from a matrix or a file", {
  set.seed(3)
  run <- with_columns(case = c(TRUE, FALSE, FALSE))
  x <- matrix(runif(50 * 24), 50, dimnames = list(sprintf("cg9%07d", 1:50), colnames(betas)))
  x[1, 5] <- NA
  found <- quiet(ewas(run, x[, 24:1], "case", errors = "classical"))
  fitted <- summary(lm(x[1, ] ~ run$samples$case + as.matrix(run$proportions)))$coefficients
  expect_equal(unlist(found[1, c("effect", "se", "p_value")]), fitted[2, -3], ignore_attr = TRUE, tolerance = 1e-6)
  write.csv(log2(x / (1 - x)), path <- tempfile(fileext = ".csv"))
  expect_equal(quiet(ewas(run, path, "case", errors = "classical", scale = "m")), found, tolerance = 1e-6)

  own <- cbind(A = neu, B = 1 - neu)
  rownames(own) <- colnames(betas)
  by_type <- quiet(cell_type_ewas(run, x, "case", proportions = own, errors = "classical"))
  expected <- coef(lm(x[2, ] ~ 0 + own + I(own * run$samples$case)))[3:4]
  expect_equal(by_type$effect[by_type$cpg == rownames(x)[2]], unname(expected), tolerance = 1e-6)
})

test_that("the report has the comparison, and replaces no other file", {
  run <- with_columns(arm = c("treated", "control"))
  path <- quiet(write_report(run, tempfile(fileext = ".html"), by = "arm"))
  expect_match(readLines(path, warn = FALSE), "treated", all = FALSE)
  writeLines("mine", path)
  expect_error(write_report(run, path), "`force = TRUE`", fixed = TRUE)
  expect_identical(readLines(path), "mine")
})
