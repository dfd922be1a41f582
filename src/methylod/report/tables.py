"""The report's tables, as frames of text whose index is the first column."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import get
from methylod.datamodel import results
from methylod.datamodel.results import Result
from methylod.report.attention import reader_warnings

MOST_SAMPLES = 100


def _number(value: float, digits: int = 1) -> str:
    return "" if np.isnan(value) else f"{value:,.{digits}f}"


def _quartiles(values: pd.DataFrame, digits: int) -> list[str]:
    return [
        f"{_number(middle, digits)} ({_number(low, digits)} to {_number(high, digits)})"
        for low, middle, high in values.quantile([0.25, 0.5, 0.75]).to_numpy().T
    ]


def _fitted(adata: AnnData, key: str, part: pd.DataFrame) -> pd.DataFrame:
    return part[Result(adata, key).qc["total"].notna().to_numpy()]


def _how_many(marks: pd.DataFrame) -> list[str]:
    return [f"{n:,} of {len(marks):,}" for n in marks.sum()]


def cell_types(adata: AnnData, key: str) -> pd.DataFrame:
    *fractions, detected = (_fitted(adata, key, part) for part in Result(adata, key).estimates)
    percent, lower, upper, lob, lod = (100 * part for part in fractions)
    markers = {
        row.cell_type: f"{row.found} of {row.markers}" for row in get.coverage(adata, key=key).itertuples()
    }
    columns = {
        "Median % (quartiles)": _quartiles(percent, 1),
        "Detected": _how_many(detected),
        "Median interval width": (upper - lower).median().map(_number),
        "Median LoB %": lob.median().map(_number),
        "Median LoD %": lod.median().map(_number),
        "Markers found": percent.columns.map(markers),
    }
    return pd.DataFrame(columns, percent.columns).rename_axis("Cell type")


def lineages(adata: AnnData, key: str) -> pd.DataFrame:
    names = Result(adata, key).pooled_lineages
    columns = {
        "Definition": [Result(adata, key).definitions("lineages")[name] for name in names],
        "Median % (quartiles)": _quartiles(
            100 * _fitted(adata, key, Result(adata, key).lineages.estimate)[names], 1
        ),
        "Detected": _how_many(_fitted(adata, key, Result(adata, key).lineages.detected)[names]),
    }
    return pd.DataFrame(columns, names).rename_axis("Lineage")


def ratios(adata: AnnData, key: str) -> pd.DataFrame:
    values = _fitted(adata, key, Result(adata, key).ratios.estimate)
    columns = {
        "Definition": [Result(adata, key).definitions("ratios")[name] for name in values],
        "Median (quartiles)": _quartiles(values, 2),
        "Censored": _how_many(_fitted(adata, key, Result(adata, key).ratios.censored)),
    }
    return pd.DataFrame(columns, values.columns).rename_axis("Ratio")


def samples(adata: AnnData, key: str) -> pd.DataFrame:
    """The first `MOST_SAMPLES`, with failed and flagged ones first. Brackets mark what is not detected."""
    qc = get.qc(adata, key=key)
    warnings, status = reader_warnings(qc), qc["status"].astype(str)
    gravity = np.select([qc["total"].isna(), warnings != "", status != results.OK], [0, 1, 2], 3)
    rows = np.argsort(gravity, kind="stable")[:MOST_SAMPLES]
    estimates, ratios = Result(adata, key).estimates, Result(adata, key).ratios

    def bracketed(values: pd.DataFrame, below: pd.DataFrame, digits: int) -> pd.DataFrame:
        texts = values.map(_number, digits=digits).astype(object)
        return texts.mask(below & values.notna(), "(" + texts + ")")

    quality = {
        "Status": (status.iloc[rows] + "; " + warnings.iloc[rows]).str.removesuffix("; "),
        "CpGs": qc["n_cpgs"].iloc[rows].map("{:,}".format),
        "Fit error": qc["fit_rmse"].iloc[rows].apply(_number, digits=3),
    }
    parts = [
        pd.DataFrame(quality),
        bracketed(100 * estimates.estimate.iloc[rows], ~estimates.detected.iloc[rows], 1),
        bracketed(ratios.estimate.iloc[rows], ratios.censored.iloc[rows], 2),
    ]
    return pd.concat(parts, axis=1).rename_axis("Sample")
