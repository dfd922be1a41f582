"""Results as tables, in the forms of the files that `methylod run` writes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import Result, long_form
from methylod.fitting import repeatability as _repeatability
from methylod.options import KEY

__all__ = [
    "counts",
    "covariance",
    "coverage",
    "estimates",
    "limits",
    "lineages",
    "proportions",
    "qc",
    "ratios",
    "repeatability",
]


def proportions(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Fractions, samples x cell types."""
    return Result(adata, key).proportions.rename_axis(index="sample").copy()


def estimates(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and cell type: estimate, lower, upper, lob, lod and detected (estimate > lob)."""
    return long_form("cell_type", Result(adata, key).estimates._asdict())


def ratios(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and ratio: estimate, lower, upper and censored (a side is not above its LoB)."""
    return long_form("ratio", Result(adata, key).ratios._asdict())


def lineages(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and lineage: estimate, lower, upper, lob and detected."""
    return long_form("lineage", Result(adata, key).lineages._asdict())


def counts(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and cell type or lineage, in the white-cell count's unit. See `ml.tl.counts`."""
    return long_form("cell_type", Result(adata, key).counts._asdict())


def qc(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Per sample: status, n_cpgs, fit_rmse, total, and what the reader found."""
    return Result(adata, key).qc.rename_axis(index="sample").copy()


def covariance(adata: AnnData, *, key: str = KEY) -> np.ndarray:
    """The joint error of the fractions: samples x cell types x cell types."""
    return np.array(Result(adata, key).covariance)


def limits(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """The reference's limits at the CpGs of these data, as `ml.tl.limits` gives them."""
    return Result(adata, key).limits.reset_index(drop=True)


def coverage(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Per cell type: its marker CpGs in the library, and how many of them the data have."""
    return Result(adata, key).record["coverage"].reset_index(drop=True)


def repeatability(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Per cell type: how much its estimate moves between arrays, and how well it ranks these samples.

    It needs no replicates. The noise is measured in the samples' residuals, once the reference's bias is
    removed, and put through the run's estimator. People also differ at single CpGs, which counts as noise, so
    the figures err on the cautious side. They describe the samples now in `adata` whose status is "ok".

    Parameters
    ----------
    adata
        Samples with their betas, and the results of `ml.run` or `ml.tl.deconvolve`.
    key
        The name of the results in `obsm`.

    Returns
    -------
    pandas.DataFrame
        `cell_type`; `noise_sd`, between repeated arrays of one DNA; `cohort_sd`, between these samples; and
        `reliability`, 1 - (noise_sd / cohort_sd)^2 but at least 0. With too few samples it has no rows, and
        `attrs["note"]` says why.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    >>> bool(ml.get.repeatability(adata)["reliability"].min() > 0.9)
    True
    """
    return _repeatability.repeatability(Result(adata, key))
