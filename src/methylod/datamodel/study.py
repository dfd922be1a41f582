"""Which samples a study uses, and its design. Comparisons, changes and the EWAS share these rules."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel import results, variables
from methylod.datamodel.design_matrix import Design, design_of
from methylod.errors import InputError, listed
from methylod.options import KEY

log = logging.getLogger("methylod")

_KEEP = "--keep-flagged (keep_flagged=True in Python) keeps them"
_MOST_NAMED = 20


class Study(NamedTuple):
    """`design` has a row for each `usable` sample. `left_out` names the others, by reason."""

    usable: np.ndarray
    design: Design
    left_out: dict[str, pd.Index]


def _flags(adata: AnnData, key: str, keep_flagged: bool) -> dict[str, np.ndarray]:
    """What the run found wrong with samples, or else what their reader did."""
    result = results.Snapshot(adata, key)
    if f"{key}_qc" in result.obsm:
        qc, flags = result.qc, {"without estimates": np.isnan(result.proportions.to_numpy()).any(axis=1)}
    else:
        qc, flags = results.checked_findings(result.obsm.get(results.READER_QC), adata.obs_names), {}
    if not keep_flagged and (flagged := results.withheld(qc)).any():
        kinds = qc["status"].astype(str).str.split(":").str[0].to_numpy()
        flags |= {f"flagged {kind}": kinds == kind for kind in np.unique(kinds[flagged])}
    return flags


def select(
    adata: AnnData,
    table: pd.DataFrame,
    key: str,
    keep_flagged: bool,
    fewest: int,
    numeric: pd.DataFrame | None = None,
) -> tuple[np.ndarray, dict[str, pd.Index]]:
    """Which samples have estimates, every column of `table` and no flag; and the others, by reason."""
    reasons = _flags(adata, key, keep_flagged)
    if numeric is not None:
        reasons["without proportions"] = numeric.isna().to_numpy().any(axis=1)
    reasons |= {f"without '{name}'": values.isna().to_numpy() for name, values in table.items()}
    usable, left_out, advice = np.ones(adata.n_obs, bool), {}, ""
    for reason, applies in reasons.items():
        if (lost := usable & applies).any():
            left_out[reason], is_flag = adata.obs_names[lost], reason.startswith("flagged")
            names = listed(left_out[reason], _MOST_NAMED) + (f"; {_KEEP}" if is_flag else "")
            log.warning("Left out %d samples %s: %s.", lost.sum(), reason, names)
            usable, advice = usable & ~lost, f" Some are {reason}; {_KEEP}." if is_flag else advice
    if usable.sum() < fewest:
        raise InputError(
            f"Only {usable.sum()} of {len(usable):,} samples have estimates and {listed(table.columns)}, and "
            f"can be used; at least {fewest} are needed.{advice}"
        )
    return usable, left_out


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def study_of(
    adata: AnnData,
    *,
    by: str,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    baseline: object | None = None,
    keep_flagged: bool = False,
    key: str = KEY,
    numeric: pd.DataFrame | None = None,
) -> Study:
    """The study of `obs[by]`. `numeric` has further covariates, such as fractions, in the rows of `obs`."""
    adjusted_for, categorical = _names(covariates), _names(categorical)
    if by in adjusted_for:
        raise InputError(f"'{by}' is both the variable compared and a covariate. Drop the covariate.")
    table = pd.DataFrame({name: variables.column(adata.obs, name) for name in [by, *adjusted_for]})
    if spare := [name for name in categorical if name not in table]:
        raise InputError(
            f"{listed(spare)} is marked categorical, but the model has only {listed(table.columns)}."
        )
    usable, left_out = select(adata, table, key, keep_flagged, 3, numeric)
    if left_out:
        table, numeric = table[usable], None if numeric is None else numeric[usable]
    try:
        return Study(usable, design_of(table, categorical, baseline, numeric), left_out)
    except InputError as error:
        if flagged := sum(len(names) for reason, names in left_out.items() if reason.startswith("flagged")):
            raise InputError(f"{error} {flagged:,} flagged samples were left out; {_KEEP}.") from None
        raise
