"""Cell composition as covariates for an epigenome-wide association study."""

import hashlib
import logging
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.stats import compositions
from methylod.core.stats.ratios import replaced
from methylod.datamodel import results
from methylod.errors import InputError, listed, unknown
from methylod.options import KEY, SEED, check_choice, check_range
from methylod.tl.settings import MOST_DRAWS, Rng, seed_of

log = logging.getLogger("methylod")

Transform = Literal["drop-one", "clr", "ilr"]

MOST_VALUES = 200_000_000


def ever_detected(detected: pd.DataFrame, purpose: str) -> list[str]:
    """The types that some sample has above its LoB. The others would only repeat their limits."""
    seen = detected.any()
    if not seen.all():
        log.info("Left out of the %s, since never detected: %s.", purpose, listed(seen.index[~seen], 30))
    return list(seen.index[seen])


def _as_covariates(
    adata: AnnData, key: str, fractions: np.ndarray, index: pd.Index, transform: Transform, drop: str | None
) -> pd.DataFrame:
    """`fractions` are samples x types, or draws of those. The estimates alone choose the columns."""
    check_choice("transform", transform, Transform)
    estimates = results.fetch(adata, key)
    kept = ever_detected(results.fetch(adata, key, "detected"), "covariates")
    if len(kept) < 2:
        raise InputError(f"Covariates need two detected cell types; found {listed(kept) or 'none'}.")
    if drop is not None and drop not in kept:
        raise unknown("detected cell type", drop, kept)
    last = drop or estimates[kept].mean().idxmax()
    names = [name for name in kept if name != last]
    positive = replaced(fractions, results.fetch(adata, key, "lob").to_numpy())
    shares = compositions.closed(positive[..., estimates.columns.get_indexer([*names, last])])
    if transform == "drop-one":
        values = shares[..., :-1]
    else:
        values = compositions.ilr(shares) if transform == "ilr" else compositions.clr(shares)[..., :-1]
        names = [f"{transform}_{name}" for name in names]
    table = pd.DataFrame(values.reshape(len(index), -1), index, names)
    table.attrs = {"dropped": last, "left_out": [name for name in estimates if name not in kept]}
    return table


def covariates(
    adata: AnnData, *, transform: Transform = "drop-one", drop: str | None = None, key: str = KEY
) -> pd.DataFrame:
    """Samples x covariates, finite and of full rank beside an intercept, from the results of `ml.run`.

    Types that are never detected are left out; `attrs["left_out"]` names them. Any other estimate counts as
    no less than half its LoB. The K fractions are then scaled to sum to 1 and give K - 1 columns. A sample
    without estimates has a row of NaN.

    Parameters
    ----------
    transform
        "drop-one" keeps the fractions, in which betas are linear. "clr" is ln w less its mean over the types.
        "ilr" is sqrt(m / (m + 1)) ln(w / the geometric mean of the m later types, ending with `drop`).
    drop
        The type that gets no column; by default the most abundant. `attrs["dropped"]` names it.
    """
    fractions = results.fetch(adata, key).to_numpy()
    table = _as_covariates(adata, key, fractions, adata.obs_names.rename("sample"), transform, drop)
    complete = table.dropna()
    if np.linalg.matrix_rank(complete - complete.mean(), tol=1e-10) < table.shape[1]:
        raise InputError(
            f"{len(complete)} samples are too few, or too alike, for {table.shape[1]} independent "
            "covariates. Add samples, or merge cell types in the reference."
        )
    return table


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
    estimates, covariance = results.fetch(adata, key), results.fetch(adata, key, "covariance")
    check_range("n", n, 1, min(MOST_DRAWS, MOST_VALUES // estimates.size))
    seed, normals = seed_of(rng), np.empty((n, *estimates.shape))
    for at, name in enumerate(adata.obs_names):
        stream = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
        normals[:, at] = np.random.default_rng([seed, stream]).standard_normal((n, estimates.shape[1]))
    constraint = results.record(adata, key)["parameters"]["constraint"]
    fractions = compositions.perturbed(estimates.to_numpy(), covariance, normals, constraint)
    index = pd.MultiIndex.from_product([range(n), adata.obs_names], names=["draw", "sample"])
    if transform is None:
        return pd.DataFrame(fractions.reshape(len(index), -1), index, estimates.columns)
    return _as_covariates(adata, key, fractions, index, transform, drop)
