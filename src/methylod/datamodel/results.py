"""The one function that writes results to an AnnData, and those that read them back.

Under the key "proportions", a result is:

- `obsm["proportions"]`, and `obsm["proportions_<part>"]` for lower, upper, lob, lod and detected:
  frames of samples x cell types
- `obsm["proportions_covariance"]`: the joint error, samples x types x types, and
  `obsm["proportions_unlabelled"]`: the estimates in its order
- `obsm["proportions_qc"]`: status, n_cpgs, fit_rmse, total, and whatever the reader found
- `obsm["proportions_<table>"]` and `obsm["proportions_<table>_<column>"]`, for each table in `DERIVED`:
  frames of samples x ratios, lineages or counts
- `uns["proportions"]`: parameters, reference, limits, coverage, and how ratios and lineages are defined
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.matrix_columns import in_memory
from methylod.errors import InputError

OK, POOR_FIT, TOO_FEW_CPGS, NO_FIT = "ok", "poor_fit", "too_few_cpgs", "no_fit"
# Readers put per-sample findings here. A `status` other than "ok" withholds that sample's estimates.
READER_QC = "array_qc"
ESTIMATES = ("estimate", "lower", "upper", "lob", "lod", "detected")
# Tables derived from the estimates: what a row is called, and the columns.
DERIVED = {
    "ratios": ("ratio", ("estimate", "lower", "upper", "censored")),
    "lineages": ("lineage", ("estimate", "lower", "upper", "lob", "detected")),
    "counts": ("cell_type", ("estimate", "lower", "upper", "detected")),
}


def part_of(table: str, column: str) -> str:
    """The part that holds one column of a derived table."""
    return table if column == "estimate" else f"{table}_{column}"


def _slot(key: str, part: str) -> str:
    return key if part == "estimate" else f"{key}_{part}"


def _earlier_parts(adata: AnnData, key: str) -> list[str]:
    """The parts of an earlier result. `anndata.concat` drops their list, and then any may be there."""
    if has_record(adata, key):
        return [str(part) for part in adata.uns[key]["parts"]]
    derived = [part_of(table, column) for table, (_, columns) in DERIVED.items() for column in columns]
    return [*ESTIMATES, "covariance", "unlabelled", "qc", *derived] if has(adata, key, "qc") else []


def store(
    adata: AnnData,
    key: str,
    parts: Mapping[str, pd.DataFrame | np.ndarray],
    about: Mapping[str, Any] | None = None,
) -> None:
    """Store per-sample parts, whose rows are in the order of `obs`, and facts `about` the whole result.

    New estimates first remove everything that was derived from the earlier ones.
    """
    earlier, stale = adata.uns.get(key, {}), set()
    if key in adata.uns and not (isinstance(earlier, Mapping) and "parts" in earlier):
        raise InputError(f"uns['{key}'] holds something else. Rename it, or pass another key_added.")
    if "estimate" in parts:
        earlier, stale = {}, {_slot(key, part) for part in _earlier_parts(adata, key)}
    kept = {slot: value for slot, value in adata.obsm.items() if slot not in stale}
    adata.obsm = kept | {
        _slot(key, part): value.set_axis(adata.obs_names) if hasattr(value, "set_axis") else value
        for part, value in parts.items()
    }
    stored = list(dict.fromkeys([*map(str, earlier.get("parts", [])), *parts]))
    adata.uns[key] = {**earlier, **(about or {}), "parts": stored}


def has(adata: AnnData, key: str, part: str) -> bool:
    return _slot(key, part) in adata.obsm


def fetch(adata: AnnData, key: str, part: str = "estimate") -> Any:
    """One stored part: "estimate", "lower", "qc", "covariance" and so on."""
    stored = adata.obsm  # Once, since anndata checks all of obsm on every access.
    value = stored.get(_slot(key, part))
    if value is None:
        steps = dict.fromkeys(("estimate", "qc"), "ml.tl.deconvolve or ml.run") | {"counts": "ml.tl.counts"}
        step = steps.get(part, "ml.run")
        raise InputError(f"obsm['{_slot(key, part)}'] is missing. Call {step} first.")
    if isinstance(value, pd.DataFrame) and not value.index.equals(adata.obs_names):
        raise InputError(f"The rows of obsm['{_slot(key, part)}'] are not those of obs. Call ml.run again.")
    if part in ("lower", "upper", "lob", "lod", "detected", "covariance") and not _is_unchanged(
        stored, key, value
    ):
        raise InputError(
            f"obsm['{key}'] no longer matches its intervals: it was reordered or edited, or joined from runs "
            "with other orders of cell types. Call ml.run again."
        )
    return value


def _is_unchanged(stored: Mapping[str, Any], key: str, value: Any) -> bool:
    """The covariance has no labels, so an unlabelled copy of the estimates shows the order that it has."""
    estimates, witness = stored.get(key), stored.get(_slot(key, "unlabelled"))
    if estimates is None or witness is None:
        return False
    if isinstance(value, pd.DataFrame):
        return bool(value.columns.equals(estimates.columns))
    return np.array_equal(estimates, witness, equal_nan=True)


def record(adata: AnnData, key: str) -> Mapping[str, Any]:
    """The facts about the whole result, in `uns`."""
    fetch(adata, key)
    if not has_record(adata, key):
        raise InputError(
            f"uns['{key}'] lacks the record of the run. Call ml.run again, or join batches with "
            "anndata.concat(..., uns_merge='first')."
        )
    return adata.uns[key]


def definitions(adata: AnnData, key: str, table: str) -> dict[str, str]:
    """How each ratio or lineage is made. The names are stored as values, since h5ad keys cannot hold "/"."""
    stored = record(adata, key)[table]
    return dict(zip(map(str, stored["names"]), map(str, stored["definitions"]), strict=True))


def has_record(adata: AnnData, key: str) -> bool:
    found = adata.uns.get(key)
    return isinstance(found, Mapping) and {"parameters", "parts", "coverage"} <= found.keys()


def checked_findings(stored: Any, samples: pd.Index) -> pd.DataFrame:
    """What `obsm[READER_QC]` holds, if anything. A sample that has no status there is "ok"."""
    findings = pd.DataFrame(index=samples) if stored is None else in_memory(stored)
    if not (isinstance(findings, pd.DataFrame) and findings.index.equals(samples)):
        raise InputError(
            f"obsm['{READER_QC}'] is not a table with the rows of obs. Put its rows in their order, or "
            "remove it."
        )
    if "status" in findings and findings["status"].isna().any():
        return findings.assign(status=findings["status"].astype(object).fillna(OK))
    return findings


def withheld(findings: pd.DataFrame) -> np.ndarray:
    """Which samples their reader failed."""
    return (
        (findings["status"] != OK).to_numpy(bool) if "status" in findings else np.zeros(len(findings), bool)
    )
