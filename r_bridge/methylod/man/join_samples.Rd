\name{join_samples}
\alias{join_samples}
\title{Add a sample sheet to a run}
\description{
Joins a sheet to \code{run$samples} by the samples' names, and says which are left unmatched. Those get \code{NA}.
}
\usage{join_samples(run, samples, sample_column = NULL)}
\arguments{
\item{run}{What \code{\link{methylod}} returned.}
\item{samples}{A data frame, whose columns keep their classes, or the path of a text file or workbook. Its columns
  replace those of the same names.}
\item{sample_column}{The sheet's column that names the samples, where it cannot be told.}
}
\value{The run, with the new columns in \code{samples}.}
\examples{
if (has_methylod()) {
  run <- methylod(example_data()$betas[, 1:2])
  join_samples(run, data.frame(sample = c("sim02", "sim01"), age = c(52, 31)))$samples
}
}
