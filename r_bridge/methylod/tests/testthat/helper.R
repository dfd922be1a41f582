quiet <- suppressMessages

betas <- example_data()$betas
plain <- quiet(methylod(betas, "blood-epic"))

with_columns <- function(...) {
  run <- plain
  run$samples <- data.frame(lapply(list(...), rep, length.out = ncol(betas)), row.names = colnames(betas))
  run
}

neutrophils <- function(table) table[table$measure == "proportion" & table$name == "Neu", ]
