"""The EWAS beside limma and CellDMC, with classical errors and an invented variable."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import tl
from methylod.core.stats.regression import independent_columns
from methylod.datamodel.results import Result
from methylod.r._parity.checks import Pair
from methylod.r._parity.inputs import Case, spread
from methylod.r_runtime.session import call

_SAMPLES, _CPGS, _SAMPLES_A_TYPE = 200, 300, 15
_COLUMNS = ["effect", "se", "p_value"]


def _study(case: Case, simulate: bool) -> tuple[AnnData, pd.DataFrame]:
    """Some CpGs of the samples, with a group `x` and a covariate `z`; and their proportions."""
    if simulate:
        n_types = len(case.reference.cell_types)
        adata = tl.simulate(case.reference, n=_SAMPLES_A_TYPE * n_types, rng=case.seed)
        fractions = adata.obsm["truth"]
    else:
        adata, reference = case.samples(_SAMPLES)
        tl.deconvolve(adata, reference)
        fractions = Result(adata).proportions
    obs = pd.DataFrame({"x": np.arange(adata.n_obs) % 2, "z": np.arange(adata.n_obs)}, adata.obs_names)
    return AnnData(adata.to_df().iloc[:, spread(adata.n_vars, _CPGS)], obs=obs), fractions


def limma(case: Case) -> Pair:
    are_few = len(case.betas) < len(case.reference.cell_types) + 10
    adata, fractions = _study(case, are_few)
    ours = tl.ewas(adata, by="x", covariates="z", proportions=fractions, errors="classical")[_COLUMNS]
    design = np.column_stack([np.ones(adata.n_obs), adata.obs, fractions])
    theirs = call("limma_effects", adata.X, design[:, independent_columns(design)])
    tested = ours["p_value"].notna().to_numpy()
    return Pair(ours[tested], theirs[tested], note="simulated samples" * are_few)


def celldmc(case: Case) -> Pair:
    adata, fractions = _study(case, simulate=True)
    ours = tl.cell_type_ewas(adata, by="x", covariates="z", proportions=fractions, errors="classical")
    theirs = call("celldmc_effects", adata.X, fractions.to_numpy(), adata.obs.to_numpy(float))
    # CellDMC clips its effects.
    return Pair(ours[_COLUMNS].clip(-1, [1, np.inf, 1], axis=1), theirs, note="simulated samples")
