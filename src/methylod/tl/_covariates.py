"""Cell composition as covariates for an epigenome-wide association study."""

import logging
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.stats import compositions
from methylod.core.stats.ratios import replaced
from methylod.datamodel.results import Result
from methylod.errors import InputError, listed, unknown
from methylod.options import KEY, check_choice

log = logging.getLogger("methylod")

Transform = Literal["drop-one", "clr", "ilr"]


def ever_detected(detected: pd.DataFrame, purpose: str) -> list[str]:
    """The types that some sample has above its LoB. The others would only repeat their limits."""
    seen = detected.any()
    if not seen.all():
        log.info("Left out of the %s, since never detected: %s.", purpose, listed(seen.index[~seen], 30))
    return list(seen.index[seen])


def as_covariates(
    adata: AnnData, key: str, fractions: np.ndarray, index: pd.Index, transform: Transform, drop: str | None
) -> pd.DataFrame:
    """`fractions` are samples x types, or draws of those. The estimates alone choose the columns."""
    check_choice("transform", transform, Transform)
    estimates = Result(adata, key).proportions
    kept = ever_detected(Result(adata, key).estimates.detected, "covariates")
    if len(kept) < 2:
        raise InputError(f"Covariates need two detected cell types; found {listed(kept) or 'none'}.")
    if drop is not None and drop not in kept:
        raise unknown("detected cell type", drop, kept)
    last = drop or estimates[kept].mean().idxmax()
    names = [name for name in kept if name != last]
    positive = replaced(fractions, Result(adata, key).estimates.lob.to_numpy())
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
    fractions = Result(adata, key).proportions.to_numpy()
    table = as_covariates(adata, key, fractions, adata.obs_names.rename("sample"), transform, drop)
    complete = table.dropna()
    if np.linalg.matrix_rank(complete - complete.mean(), tol=1e-10) < table.shape[1]:
        raise InputError(
            f"{len(complete)} samples are too few, or too alike, for {table.shape[1]} independent "
            "covariates. Add samples, or merge cell types in the reference."
        )
    return table
