"""Results as tables, in the forms of the files that `methylod run` writes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import Result, long_form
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
