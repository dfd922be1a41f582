\name{write_report}
\alias{write_report}
\title{Write a report for collaborators}
\description{
Writes one HTML page that needs no network. It has what needs attention, a guide to the numbers, plots, tables
and a methods paragraph, for the samples in \code{run$samples}.
}
\usage{
write_report(run, path, by = NULL, covariates = NULL, categorical = NULL,
             baseline = NULL, ...)
}
\arguments{
\item{run}{What \code{\link{methylod}} returned.}
\item{path}{The file to write. An earlier report there is replaced.}
\item{by, covariates, categorical, baseline}{A comparison to include, as in \code{\link{compare}}.}
\item{...}{\code{keep_flagged}, as in \code{\link{compare}}. \code{force = TRUE} replaces a file that is no report.}
}
\value{\code{path}, invisibly.}
\examples{
if (has_methylod()) {
  write_report(methylod(example_data()$betas), tempfile(fileext = ".html"))
}
}
