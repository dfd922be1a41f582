"""Plausible compositions, for multiple imputation."""

import hashlib

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.seeds import MOST_DRAWS, Rng, seed_of
from methylod.core.stats import compositions
from methylod.datamodel.results import Result
from methylod.options import KEY, SEED, check_range
from methylod.tl._covariates import Transform, as_covariates

MOST_VALUES = 200_000_000


def draws(
    adata: AnnData,
    *,
    n: int = 20,
    transform: Transform | None = None,
    drop: str | None = None,
    key: str = KEY,
    rng: Rng = SEED,
) -> pd.DataFrame:
    """`n` plausible compositions of each sample for multiple imputation, indexed by draw and sample.

    A draw is the estimate plus a normal error with the sample's own covariance, clipped at 0 and rescaled to
    obey the run's constraint. The seed and a sample's name decide its draws, whatever the other samples.

    Parameters
    ----------
    transform, drop
        Give each draw in the form of `covariates`, instead of as fractions.
    """
    estimates, covariance = Result(adata, key).proportions, Result(adata, key).covariance
    check_range("n", n, 1, min(MOST_DRAWS, MOST_VALUES // estimates.size))
    seed, normals = seed_of(rng), np.empty((n, *estimates.shape))
    for at, name in enumerate(adata.obs_names):
        stream = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
        normals[:, at] = np.random.default_rng([seed, stream]).standard_normal((n, estimates.shape[1]))
    constraint = Result(adata, key).record["parameters"]["constraint"]
    fractions = compositions.perturbed(estimates.to_numpy(), covariance, normals, constraint)
    index = pd.MultiIndex.from_product([range(n), adata.obs_names], names=["draw", "sample"])
    if transform is None:
        return pd.DataFrame(fractions.reshape(len(index), -1), index, estimates.columns)
    return as_covariates(adata, key, fractions, index, transform, drop)
