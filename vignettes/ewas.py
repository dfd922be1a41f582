# %% [markdown]
# # An EWAS, adjusted and by cell type
#
# Houseman et al. 2012 measured whole blood from 92 head and neck cancer cases and 92 controls, at 500 CpGs
# that differ between cell types. Here every other CpG estimates the composition, and the rest stand for the
# genome. The data are downloaded on first use.

# %%
import logging

import matplotlib.pyplot as plt
import numpy as np

import methylod as ml

purified = ml.datasets.houseman2012("purified")
reference = ml.references.build(purified[:, ::2].copy(), select="all", name="houseman")
adata = ml.datasets.houseman2012("cohort")
ml.tl.deconvolve(adata, reference)
genome = adata[:, ~adata.var_names.isin(reference.probes)].copy()

# %% [markdown]
# ## Most differences are composition
#
# Cases have more granulocytes and fewer T cells, so their blood differs at many CpGs although no cell need
# have changed. The adjusted effect is what remains between a case and a control of the same composition.
# Samples that fit the reference poorly are left out, and named.

# %%
study = {"by": "case", "covariates": ["ageCtr", "gender"]}
adjusted = ml.tl.ewas(genome, **study).set_index("cpg")
betas, is_case = genome.to_df(), genome.obs["case"] == 1
raw = betas[is_case].mean() - betas[~is_case].mean()
print(f"Typical difference: {raw.abs().median():.4f} raw, {adjusted['effect'].abs().median():.4f} adjusted")
print(adjusted.nsmallest(5, "p_value"))

_, (left, right) = plt.subplots(1, 2, figsize=(11, 3.5), layout="constrained")
ml.pl.qq(adjusted, ax=left)
ml.pl.volcano(adjusted, ax=right)

# %% [markdown]
# ## In which cell type?
#
# Read `shrunk_effect` and `lfsr` first. The raw effects of rare types scatter by a quarter of the whole
# range of betas. Shrinkage finds that nearly all of that is noise, and no effect is sure at this size.

# %%
by_type = ml.tl.cell_type_ewas(genome, **study)
print(by_type.groupby("cell_type", observed=True)[["effect", "shrunk_effect"]].std().round(4))
print(by_type.nsmallest(5, "lfsr"))

# %% [markdown]
# ## Check the error rate on your own cohort
#
# With shuffled labels, about one analysis in twenty may have a hit. Classical errors, which CellDMC uses,
# have one far more often if the two flagged samples are kept, since their compositions are extreme.

# %%
logging.getLogger("methylod").setLevel("WARNING")
rng, false_alarms = np.random.default_rng(0), {"robust": [], "classical": []}
for _ in range(10):
    genome.obs["shuffled"] = rng.permutation(genome.obs["case"])
    for errors, found in false_alarms.items():
        table = ml.tl.cell_type_ewas(genome, by="shuffled", baseline=0, keep_flagged=True, errors=errors)
        found.extend(table.groupby("cell_type", observed=True)["fdr"].min() <= 0.05)
logging.getLogger("methylod").setLevel("INFO")
print({errors: f"{np.mean(found):.0%}" for errors, found in false_alarms.items()})

# %% [markdown]
# ## Betas without the composition
#
# For clustering or plots, `regress_out` gives each sample's betas at the cohort's mean composition.

# %%
ml.tl.regress_out(genome)
remaining = (genome.to_df("adjusted").var() / genome.to_df().var()).median()
print(f"At a typical CpG, {remaining:.0%} of the variance is left.")
