"""Results as tables, in the forms of the files that `methylod run` writes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel import results
from methylod.options import KEY


def _by_sample(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename_axis(index="sample").copy()


def long_form(adata: AnnData, key: str, label: str, parts: dict[str, str]) -> pd.DataFrame:
    """One row per sample and column of the stored `parts`, which map column names to parts."""
    frames = {column: results.fetch(adata, key, part) for column, part in parts.items()}
    names = next(iter(frames.values())).columns
    table = {"sample": adata.obs_names.repeat(len(names)), label: np.tile(names.to_numpy(), adata.n_obs)}
    return pd.DataFrame(table | {column: frame[names].to_numpy().ravel() for column, frame in frames.items()})


def proportions(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Fractions, samples x cell types."""
    return _by_sample(results.fetch(adata, key))


def estimates(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and cell type: estimate, lower, upper, lob, lod and detected (estimate > lob)."""
    return long_form(adata, key, "cell_type", {column: column for column in results.ESTIMATES})


def _derived(adata: AnnData, key: str, table: str) -> pd.DataFrame:
    label, columns = results.DERIVED[table]
    return long_form(adata, key, label, {column: results.part_of(table, column) for column in columns})


def ratios(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and ratio: estimate, lower, upper and censored (a side is not above its LoB)."""
    return _derived(adata, key, "ratios")


def lineages(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and lineage: estimate, lower, upper, lob and detected."""
    return _derived(adata, key, "lineages")


def counts(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """One row per sample and cell type or lineage, in the white-cell count's unit. See `ml.tl.counts`."""
    return _derived(adata, key, "counts")


def qc(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Per sample: status, n_cpgs, fit_rmse, total, and what the reader found."""
    return _by_sample(results.fetch(adata, key, "qc"))


def covariance(adata: AnnData, *, key: str = KEY) -> np.ndarray:
    """The joint error of the fractions: samples x cell types x cell types."""
    return np.array(results.fetch(adata, key, "covariance"))


def limits(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """The reference's limits at the CpGs of these data, as `ml.tl.limits` gives them."""
    results.fetch(adata, key, "lob")
    return results.record(adata, key)["limits"].reset_index(drop=True)


def coverage(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Per cell type: its marker CpGs in the library, and how many of them the data have."""
    return results.record(adata, key)["coverage"].reset_index(drop=True)
