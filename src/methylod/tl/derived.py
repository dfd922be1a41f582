"""What follows from the estimates and their joint error: lineage sums, ratios and absolute counts."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.estimators.hierarchy import Uncertainty
from methylod.core.stats.ratios import JointError
from methylod.datamodel import results, variables
from methylod.datamodel.cell_types import standard_name
from methylod.datamodel.lineages import lineage_members, ratio_members, written
from methylod.errors import InputError, listed
from methylod.options import KEY
from methylod.tl._deconvolve import target_of

log = logging.getLogger("methylod")


def _joint_error(adata: AnnData, key: str) -> tuple[JointError, list[str]]:
    fractions = results.fetch(adata, key)
    error = Uncertainty(*(np.asarray(results.fetch(adata, key, part)) for part in Uncertainty._fields))
    return JointError(fractions.to_numpy(), error), list(fractions.columns)


def _store(
    adata: AnnData, key: str, table: str, found: Mapping[str, Any], definitions: Sequence[str]
) -> None:
    """`found` maps each name to a tuple of the table's columns."""
    names = pd.Index(list(found), dtype=str)
    parts = {
        results.part_of(table, column): pd.DataFrame(
            {name: getattr(values, column) for name, values in found.items()}, adata.obs_names, names
        )
        for column in results.DERIVED[table][1]
    }
    results.store(adata, key, parts, {table: {"names": list(found), "definitions": list(definitions)}})


def _white_cells(adata: AnnData, wbc: str) -> np.ndarray:
    values = variables.numbers(variables.column(adata.obs, wbc))
    if len(negative := values[values < 0]):
        raise InputError(
            f"The column '{wbc}' has a count of {negative.iloc[0]:g} for sample {negative.index[0]}. "
            "Leave unknown counts empty."
        )
    return values.to_numpy()


def check_requests(
    adata: AnnData, cell_types: Sequence[str], custom: Mapping[str, str] | None, wbc: str | None
) -> None:
    """Refuse bad ratios or counts before any slow work, and before anything is stored."""
    ratio_members(cell_types, custom)
    if wbc is not None:
        _white_cells(adata, wbc)


def lineages(
    adata: AnnData, *, custom: Mapping[str, str] | None = None, key: str = KEY, copy: bool = False
) -> AnnData | None:
    """Sum the estimates of `ml.run` by lineage, with intervals and LoBs. Read them with `ml.get.lineages`.

    The standard lineages are those of Immune, Myeloid, Gran, Lymph, B, T, CD4T and CD8T that the reference
    covers, whatever it calls its types. A sum's half-width is sqrt(h' R h), for its members' half-widths h
    and the correlations R of their errors, and its LoB is found likewise. Errors between relatives partly
    cancel, so a sum is often more precise than its parts.

    Parameters
    ----------
    custom
        Further sums of cell types or lineages: `{"Innate": "Myeloid+NK"}`.
    """
    joint, cell_types = _joint_error(adata, key)
    chosen, target = lineage_members(cell_types, custom), target_of(adata, copy)
    strangers = [name for name in cell_types if standard_name(name) is None]
    if strangers and lineage_members(cell_types):
        log.info("No standard lineage or ratio includes %s.", listed(strangers))
    found = {name: joint.sum(members) for name, members in chosen.items()}
    _store(target, key, "lineages", found, [written([members], cell_types) for members in chosen.values()])
    return target if copy else None


def ratios(
    adata: AnnData, *, custom: Mapping[str, str] | None = None, key: str = KEY, copy: bool = False
) -> AnnData | None:
    """Ratios of the estimates of `ml.run`, with Fieller's intervals. Read them with `ml.get.ratios`.

    The standard ratios are those of NLR, LMR, CD4_CD8 and naive to memory that the reference allows. If the
    numerator or the denominator is not above its LoB, the ratio is `censored` and that side counts as
    max(estimate, LoB / 2). Every sample with estimates has finite ratios and bounds.

    Parameters
    ----------
    custom
        Further ratios of cell types or lineages: `{"B_T": "B/T", "MLR": "Mono/B+T+NK"}`. Sums bind first.
    """
    joint, cell_types = _joint_error(adata, key)
    chosen, target = ratio_members(cell_types, custom), target_of(adata, copy)
    found = {name: joint.ratio(*sides) for name, sides in chosen.items()}
    _store(target, key, "ratios", found, [written(sides, cell_types) for sides in chosen.values()])
    return target if copy else None


def pooled_lineages(adata: AnnData, key: str) -> list[str]:
    """The stored lineages that are more than another name for one cell type."""
    cell_types, definitions = results.fetch(adata, key).columns, results.definitions(adata, key, "lineages")
    return [name for name in results.fetch(adata, key, "lineages") if definitions[name] not in cell_types]


def counts(adata: AnnData, *, wbc: str, key: str = KEY, copy: bool = False) -> AnnData | None:
    """Counts of cell types and lineages: fraction x white-cell count. Read them with `ml.get.counts`.

    Counts keep the column's unit. Their intervals take the white-cell count as exact.

    Parameters
    ----------
    wbc
        The column of `obs` that holds the white-cell counts. A sample without one has no counts.
    """
    white_cells, parts = _white_cells(adata, wbc), {}
    for column in results.DERIVED["counts"][1]:
        types = results.fetch(adata, key, column)
        sums = results.fetch(adata, key, results.part_of("lineages", column))[pooled_lineages(adata, key)]
        sums = sums.rename(columns={name: f"{name}_total" for name in types})
        both = pd.concat([types, sums], axis=1)
        parts[results.part_of("counts", column)] = (
            both if column == "detected" else both.mul(white_cells, axis=0)
        )
    if len(lacking := adata.obs_names[np.isnan(white_cells)]):
        log.warning("%d samples have no %s, and so no counts: %s.", len(lacking), wbc, listed(lacking, 4))
    target = target_of(adata, copy)
    results.store(target, key, parts, {"wbc": wbc})
    return target if copy else None
