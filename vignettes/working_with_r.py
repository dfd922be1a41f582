# %% [markdown]
# # Calling R from Python
#
# This needs R and rpy2: `micromamba create -f r_bridge/environment.yml`. The data are simulated.

# %%
import methylod as ml

adata = ml.datasets.example()
reference = ml.references.load("blood-epic")

# %% [markdown]
# ## Are these R's numbers?
#
# Each row gives the largest difference from an R original. Without `only`, every check runs.

# %%
table = ml.r.parity(adata, reference, only=["projection", "rpc", "bootstrap"])
print(table[["check", "status", "difference", "tolerance", "version"]])

# %% [markdown]
# ## Precisions from betareg
#
# betareg fits one CpG at a time, so this takes a part of the library. The native fit is the same.

# %%
part = reference.subset(reference.probes[::40])
mixtures = ml.tl.simulate(part, n=30)
for backend in ("native", "betareg"):
    fitted = ml.tl.fit_precision(part, mixtures, backend=backend)
    print(backend, fitted.adata.var["precision"].head(3).round(1).tolist())

# %% [markdown]
# ## Results for Bioconductor
#
# With the R package SummarizedExperiment, samples and results go to R and back. In R, the fractions are then
# `readRDS("result.rds")$proportions`.

# %%
ml.run(adata, reference)
try:
    ml.r.write_rds(adata, "result.rds")
except ml.r.RMissingError as absent:
    print(absent)
else:
    print(ml.get.estimates(ml.r.from_summarized_experiment("result.rds")).head())
