\name{references}
\alias{references}
\alias{build_reference}
\title{List or build references}
\description{
\code{references} lists the published references. Those that are not built in are downloaded on first use.
\code{build_reference} makes one from your own purified arrays, at the CpGs that best tell their types apart.
}
\usage{
references(tissue = NULL)
build_reference(x, labels, path, force = FALSE, ...)
}
\arguments{
\item{tissue}{List only this tissue's references, such as \code{"saliva"}.}
\item{x}{The betas of purified arrays, in any form that \code{\link{methylod}} takes.}
\item{labels}{A data frame or file that names the samples, and has a column \code{cell_type}.}
\item{path}{The \file{.h5ad} file to write.}
\item{force}{Whether to replace a file that is not a reference.}
\item{...}{Further arguments of Python's \code{ml.references.build} and \code{ml.io.read}, such as \code{size},
  the number of CpGs from each end of a type's ranking, or \code{select = "all"} to keep every CpG.}
}
\value{
\code{references} gives a data frame, and \code{build_reference} gives \code{path}, invisibly. A \code{name} from
the one, or the path from the other, serves as the \code{reference} of \code{\link{methylod}}.
}
\examples{
if (has_methylod()) references()$name

\dontrun{
# This downloads the data.
purified <- example_data("houseman2012-purified")
build_reference(purified$betas, purified$samples, "houseman.h5ad", select = "all")
}
}
