# SummarizedExperiments, among them minfi's RatioSet and GenomicRatioSet.

is_experiment <- function(x) isS4(x) && inherits(x, "SummarizedExperiment")

assay_of <- function(x, layer) {
  names <- SummarizedExperiment::assayNames(x)
  if (inherits(x, c("RGChannelSet", "MethylSet", "GenomicMethylSet"))) {
    fail(
      "A ", class(x)[1], " holds intensities, not betas. Convert it with minfi::ratioConvert(), ",
      "after minfi::preprocessNoob() if it is raw, or give the folder of IDATs."
    )
  }
  if (is.null(layer)) {
    layer <- if (length(SummarizedExperiment::assays(x)) == 1) 1 else grep("^betas?$", names, ignore.case = TRUE)
  }
  if (length(layer) != 1 || !(layer %in% c(names, seq_along(SummarizedExperiment::assays(x))))) {
    fail("Name the assay that holds the betas with `layer`. The assays are: ", toString(names), ".")
  }
  as.matrix(SummarizedExperiment::assay(x, layer))
}

col_data_of <- function(x) {
  columns <- as.list(SummarizedExperiment::colData(x))
  columns <- lapply(columns, function(column) if (inherits(column, "Rle")) S4Vectors::decode(column) else column)
  columns <- Filter(function(column) is.atomic(column) && NCOL(column) == 1, columns)
  if (length(columns)) structure(columns, class = "data.frame", row.names = colnames(x))
}

# The betas and the settings for Python. An experiment's layer is taken here, and a file's there.
betas_for_python <- function(x, settings) {
  if (is_experiment(x)) {
    x <- assay_of(x, settings[["layer"]])
    settings$layer <- NULL
  }
  list(betas = input_for_python(x), settings = settings_for_python(settings))
}
