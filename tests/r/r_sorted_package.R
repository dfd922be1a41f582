# Small packages laid out as the FlowSorted ones are. Their arrays are cut from real ones, with simulated
# intensities at the type II probes of the cord blood library.
function(idats, folder) {
  suppressMessages(library(minfi))
  set.seed(1)
  real <- read.metharray(sub("_Grn.idat.gz", "", Sys.glob(file.path(idats, "*_Grn.idat.gz")))[1:3])
  second <- getProbeInfo(real, type = "II")
  cord <- FlowSorted.Blood.EPIC::IDOLOptimizedCpGsCordBlood
  library <- intersect(cord, second$Name)
  every <- getManifestInfo(real, "locusNames")
  real <- subsetByLoci(real, union(cord, every[seq(1, length(every), 60)]))

  types <- c("CD4T", "Gran", "NK")
  labels <- c(rep(types, each = 3), "Neu", "WBC", rep("MIX", 6))
  truth <- rbind(c(20, 70, 10), c(50, 50, 0), c(10, 30, 60), c(35, 25, 40), c(5, 90, 5), c(70, 10, 20))
  shares <- rbind(diag(3)[c(rep(1:3, each = 3), 2, 2), ], truth / 100)
  means <- sapply(1:3, function(k) ifelse(seq_along(library) %% 3 == k - 1, 0.1, 0.85)) +
    runif(length(library), 0, 0.05)
  betas <- means %*% t(shares) + rnorm(length(library) * length(labels), sd = 0.004)

  source <- rep_len(1:3, length(labels))
  jitter <- function(x) round(x[, source] * runif(nrow(x) * length(labels), 0.98, 1.02))
  green <- jitter(getGreen(real))
  red <- jitter(getRed(real))
  at <- second$AddressA[match(library, second$Name)]
  green[at, ] <- round(20000 * betas)
  red[at, ] <- round(20000 * (1 - betas))
  colnames(green) <- colnames(red) <- paste0("sorted", seq_along(labels))
  percent <- rbind(matrix(NA, 11, 3), truth)
  colnames(percent) <- types
  samples <- DataFrame(CellType = labels, percent, row.names = colnames(green))
  arrays <- RGChannelSet(green, red, colData = samples, annotation = annotation(real))
  saveRDS(arrays, file.path(folder, "arrays.rds"), compress = FALSE)

  make <- function(name, data, code = character()) {
    home <- file.path(folder, "sources", name)
    for (part in c("data", "R")) dir.create(file.path(home, part), recursive = TRUE)
    about <- list(Package = name, Version = "0.1", Title = "Test", Description = "Test.", License = "CC0")
    about <- c(about, Author = "methylod", Maintainer = "methylod <tests@example.invalid>")
    write.dcf(about, file.path(home, "DESCRIPTION"))
    writeLines('exportPattern(".")', file.path(home, "NAMESPACE"))
    writeLines(code, file.path(home, "R", "code.R"))
    for (item in names(data)) {
      save(list = item, envir = list2env(data), file = file.path(home, "data", paste0(item, ".rda")))
    }
    home
  }
  fetch <- paste0("readRDS(", deparse(file.path(folder, "arrays.rds")), ")")
  homes <- c(
    make("FlowSorted.Data.450k", list(FlowSorted.Data.450k = arrays, TestLibrary = library)),
    make("FlowSorted.Accessor.450k", list(TestLibrary = library),
         paste("FlowSorted.Accessor.450k <- function()", fetch)),
    make("FlowSorted.Hub.450k", list(TestLibrary = library), paste("libraryDataGet <- function(title)", fetch))
  )
  install.packages(homes, folder, repos = NULL, type = "source", quiet = TRUE, INSTALL_opts = "--no-test-load")
  .libPaths(c(folder, .libPaths()))
  library
}
