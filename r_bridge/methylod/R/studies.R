# Analyses of a run.

study_of <- function(by, covariates, categorical, baseline, by_lengths = 1) {
  for (names in list(by, covariates, categorical)) {
    if (!is.null(names) && !is.character(names)) {
      fail("Give columns of `run$samples` by their names, as in by = \"case\", covariates = c(\"age\", \"sex\").")
    }
  }
  if (!length(by) %in% by_lengths) fail("`by` must name one column of `run$samples`, but has ", length(by), " values.")
  if (!is.null(baseline)) baseline <- as.character(baseline)
  list(by = by, covariates = as.list(unname(covariates)), categorical = as.list(unname(categorical)), baseline = baseline)
}

samples_for_python <- function(run, categorical = NULL) {
  check_run(run)
  samples <- run$samples
  # Dates that name groups keep their spelling.
  for (at in which(vapply(samples, is_time, NA))) {
    dates <- samples[[at]]
    if (names(samples)[at] %in% categorical || length(unique(dates[!is.na(dates)])) <= 2) {
      samples[[at]] <- ordered(as.character(dates))
    }
  }
  table_for_python(samples)
}

compare <- function(run, by, covariates = NULL, categorical = NULL, baseline = NULL, ...) {
  samples <- samples_for_python(run, categorical)
  settings <- settings_for_python(c(study_of(by, covariates, categorical, baseline), list(...)))
  table_from_python(call_python("analyse", "compare", attr(run, "saved"), samples, settings))
}

change <- function(run, subject, time, ...) {
  if (!all(vapply(list(subject, time), function(name) is.character(name) && length(name) == 1, NA))) {
    fail("`subject` and `time` must each name one column of `run$samples`.")
  }
  samples <- samples_for_python(run)
  settings <- settings_for_python(list(subject = subject, time = time, ...))
  table_from_python(call_python("analyse", "change", attr(run, "saved"), samples, settings))
}

scan_cpgs <- function(name, run, x, study, ...) {
  samples <- samples_for_python(run, study$categorical)
  if (missing(x)) fail("A run keeps only its reference's CpGs. Give the betas of all CpGs as `x`.")
  input <- betas_for_python(x, c(study, list(...)))
  table_from_python(call_python("ewas", name, input$betas, attr(run, "saved"), samples, input$settings))
}

ewas <- function(run, x, by, covariates = NULL, categorical = NULL, baseline = NULL, ...) {
  scan_cpgs("ewas", run, x, study_of(by, covariates, categorical, baseline), ...)
}

cell_type_ewas <- function(run, x, by, covariates = NULL, categorical = NULL, baseline = NULL, ...) {
  scan_cpgs("cell_type_ewas", run, x, study_of(by, covariates, categorical, baseline), ...)
}

write_report <- function(run, path, by = NULL, covariates = NULL, categorical = NULL, baseline = NULL, ...) {
  samples <- samples_for_python(run, categorical)
  settings <- settings_for_python(c(study_of(by, covariates, categorical, baseline, by_lengths = 0:1), list(...)))
  call_python("report", input_for_python(path), attr(run, "saved"), samples, settings)
  invisible(path)
}
