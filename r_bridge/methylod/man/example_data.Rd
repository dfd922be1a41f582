\name{example_data}
\alias{example_data}
\title{Data to try the package on}
\description{A simulated example that is built in, and real data that are downloaded on first use.}
\usage{example_data(name = "simulated")}
\arguments{
\item{name}{One of:
  \describe{
    \item{\code{"simulated"}}{24 bloods, simulated from the reference \code{blood-epic}.}
    \item{\code{"liu2013"}}{50 whole bloods of Liu et al. 2013, for the reference \code{epidish-blood7}.}
    \item{\code{"houseman2012"}}{92 cases of head and neck cancer and 92 controls, of Houseman et al. 2012.}
    \item{\code{"houseman2012-purified"}}{That study's 46 arrays of purified cells.}
  }}
}
\value{A list of \code{betas}, a matrix with CpGs in rows, and \code{samples}, a data frame.}
\examples{
if (has_methylod()) example_data()$betas[1:3, 1:4]
}
