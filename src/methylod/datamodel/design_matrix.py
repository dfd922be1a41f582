"""Design matrices, from columns of `obs` or from known proportions."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylod.core.stats.regression import Regression, independent_columns
from methylod.datamodel import variables
from methylod.errors import InputError, listed, unknown

log = logging.getLogger("methylod")

MOST_VALUES = 100_000_000
MOST_COLUMNS_A_FACTOR = 50  # A covariate with more groups, such as the subject, is absorbed.
_CONTROLS = {"control", "controls", "ctrl", "healthy", "normal", "baseline", "placebo", "untreated"}
_CONTROLS |= {"unaffected", "unexposed", "negative", "no", "non", "none", "never", "wt", "wildtype"}


class Design(NamedTuple):
    """`matrix` has an intercept, the variable's columns, then the covariates'; `owners` names each's source.

    `groups` are the variable's, with the baseline first, or None if it is numeric. `absorbed` numbers the
    groups of a covariate that has no columns in `matrix`, and that `regression` removes.
    """

    matrix: np.ndarray
    owners: list[str]
    groups: pd.Categorical | None
    absorbed: np.ndarray | None
    regression: Regression


def _is_numeric(values: pd.Series, n_distinct: int) -> bool:
    """Whether a column is meant as numbers, though a stray word may have turned it into text."""
    if pd.api.types.is_numeric_dtype(values):
        return n_distinct > 2
    found = variables.as_numbers(values)
    if found.nunique() <= 5 or found.notna().mean() <= 0.5:
        return False
    return not values.astype(str).str.fullmatch(r"\s*\d+\s*").all()  # Barcodes and plate IDs stay text.


def baseline_first(groups: pd.Categorical, by: str, baseline: object | None) -> pd.Categorical:
    """By default the baseline is a group called control or the like, or else the first."""
    names = list(groups.categories)
    controls = [name for name in names if re.split(r"[ _-]", name.casefold())[0] in _CONTROLS]
    # Only as a whole name, since pre-eclampsia is no first visit.
    usual = [*controls, *(name for name in names if name.casefold() in ("before", "pre")), *names][0]
    first = usual if baseline is None else variables.label_of(baseline)
    if first not in names:
        raise unknown(f"group of '{by}'", first, names)
    return groups.reorder_categories([first, *(name for name in names if name != first)])


def _with_baseline(groups: pd.Categorical, by: str, baseline: object | None) -> pd.Categorical:
    sizes = groups.value_counts()
    if len(alone := sizes.index[sizes < 2]):
        raise InputError(
            f"These groups of '{by}' have only one sample: {listed(alone)}. Merge them with others, or leave "
            "their cells empty."
        )
    groups = baseline_first(groups, by, baseline)
    if baseline is None:
        log.info("Comparing with the group '%s'; --baseline names another.", groups.categories[0])
    return groups


def _term(values: pd.Series, categorical: Sequence[str]) -> pd.Categorical | np.ndarray:
    if (n_distinct := values.nunique()) < 2:
        raise InputError(
            f"The column '{values.name}' is '{variables.label_of(values.iloc[0])}' in all {len(values):,} "
            "samples compared. Choose a column that varies."
        )
    if values.name in categorical or not _is_numeric(values, n_distinct):
        return variables.groups(values)
    advice = "Leave unknown values empty, or pass --categorical if the values name groups."
    found = variables.numbers(values, advice).to_numpy()
    return found - found.mean()


def columns_of(term: pd.Series | pd.Categorical | np.ndarray) -> np.ndarray:
    """Numbers as one column, and anything else as an indicator of each group but the first."""
    if term.dtype.kind in "fiu":
        return np.asarray(term, dtype=np.float64)[:, None]
    groups = pd.Categorical(term).remove_unused_categories()
    return (groups.codes[:, None] == np.arange(1, len(groups.categories))).astype(np.float64)


def mixture_design(fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An intercept and at most K - 1 true proportions, without aliased ones; and which types those are."""
    full = np.column_stack([np.ones(len(fractions)), fractions])
    kept = independent_columns(full)[: fractions.shape[1]]
    return full[:, kept], kept[1:] - 1


def _check_size(widths: dict[str, int], absorbed: str | None, n: int) -> None:
    total, widest = 1 + sum(widths.values()), max(widths, key=widths.__getitem__)
    allowed = min(n - 1, MOST_VALUES // n + (widths[absorbed] if absorbed else 0))
    if total > allowed:
        raise InputError(
            f"The model has {total:,} coefficients, {widths[widest]:,} of them for '{widest}'; {n:,} samples "
            f"allow {allowed:,}. Drop a covariate, or merge its groups."
        )


def _check_rank(design: Design, absorbed: str | None) -> None:
    if not (collinear := design.regression.collinear()):
        return
    culprit, *others = dict.fromkeys(design.owners[at] for at in collinear if at)
    if absorbed and not Regression(design.matrix).collinear():
        culprit, others = (
            (absorbed, [culprit]) if culprit == design.owners[1] else (culprit, [*others, absorbed])
        )
    raise InputError(
        f"The covariate '{culprit}' is collinear with {listed(others) or 'the intercept'}, so their "
        "effects cannot be told apart. Drop it."
    )


def design_of(
    table: pd.DataFrame,
    categorical: Sequence[str],
    baseline: object | None,
    numeric: pd.DataFrame | None = None,
) -> Design:
    """`table` has no missing values; its first column is the variable of interest.

    `numeric` are further covariates, such as fractions. Those that add nothing to the others are left out.
    """
    by, n = table.columns[0], len(table)
    terms = {name: _term(values, categorical) for name, values in table.items()}
    groups = None
    if isinstance(terms[by], pd.Categorical):
        groups = terms[by] = _with_baseline(terms[by], by, baseline)
    elif baseline is not None:
        raise InputError(f"'{by}' is numeric, so it has no baseline. Pass --categorical {by} for groups.")
    if numeric is not None:
        centred = (numeric - numeric.mean()).to_numpy(dtype=np.float64)
        for at in independent_columns(np.column_stack([np.ones(n), numeric]))[1:] - 1:
            name = str(numeric.columns[at])
            terms[f"{name} fraction" if name in terms else name] = centred[:, at]
    factors = {name: term for name, term in terms.items() if not isinstance(term, np.ndarray)}
    widths = {name: len(factors[name].categories) - 1 if name in factors else 1 for name in terms}
    kinds = [f"{name} ({f'{widths[name] + 1:,} groups' if name in factors else 'numeric'})" for name in terms]
    many = [name for name in widths if name != by and widths[name] > MOST_COLUMNS_A_FACTOR]
    absorbed = max(many, key=widths.__getitem__, default=None)
    _check_size(widths, absorbed, n)
    codes = factors[absorbed].codes.astype(np.int64) if absorbed else None
    terms.pop(absorbed, None)
    matrix = np.column_stack([np.ones(n), *map(columns_of, terms.values())])
    owners = ["intercept", *(name for name in terms for _ in range(widths[name]))]
    design = Design(matrix, owners, groups, codes, Regression(matrix, codes))
    _check_rank(design, absorbed)
    log.info("Fitting %d samples on %s.", n, " + ".join(kinds))
    return design
