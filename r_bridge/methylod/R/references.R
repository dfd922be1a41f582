# References and example data.

references <- function(tissue = NULL) {
  table_from_python(call_python("references", tissue))
}

build_reference <- function(x, labels, path, force = FALSE, ...) {
  input <- betas_for_python(x, list(...))
  call_python("build_reference", input$betas, input_for_python(labels), input_for_python(path), force, input$settings)
  invisible(path)
}

example_data <- function(name = "simulated") {
  found <- lapply(call_python("example_data", name), table_from_python)
  list(betas = as.matrix(found$betas), samples = found$samples)
}
