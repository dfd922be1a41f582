"""The part of the report that compares groups, or follows a numeric variable."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from markupsafe import Markup

from methylod import pl
from methylod.datamodel.results import Result
from methylod.datamodel.study import Study, study_of
from methylod.errors import listed
from methylod.pl._boxplot import draw_boxes
from methylod.pl.groups import group_name
from methylod.report.figures import svg
from methylod.report.tables import Cell, named, number, rounded, span
from methylod.tl._compare import compared

MOST_PLOTTED_GROUPS = 6
MOST_ROWS = 100
SIGNIFICANT = 0.05


class Comparison(NamedTuple):
    """A study, and its table as `ml.tl.compare` gives it."""

    study: Study
    covariates: list[str]
    alpha: float
    table: pd.DataFrame

    @property
    def by(self) -> str:
        return self.table["by"].iloc[0]

    @property
    def groups(self) -> pd.Categorical | None:
        return self.study.design.groups

    def rows(self, *measures: str) -> pd.DataFrame:
        return self.table[self.table["measure"].isin(measures)]


def compare(
    adata: AnnData,
    key: str,
    *,
    by: str,
    covariates: str | Sequence[str],
    categorical: str | Sequence[str],
    baseline: object | None,
    keep_flagged: bool,
) -> Comparison:
    """At the level of the run's own intervals, so that the page has one level throughout."""
    names = [covariates] if isinstance(covariates, str) else list(covariates)
    study = study_of(
        adata,
        by=by,
        covariates=names,
        categorical=categorical,
        baseline=baseline,
        keep_flagged=keep_flagged,
        key=key,
    )
    alpha = Result(adata, key).record["parameters"]["alpha"]
    return Comparison(study, names, alpha, compared(adata, study, alpha, key))


def _chance(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p, 3)


def _digits(rows: pd.DataFrame, fewest: int) -> int:
    """Enough decimals to show the intervals' widths. An effect per day or per cell can be tiny."""
    width = (rows["upper"] - rows["lower"]).median()
    return int(np.clip(1 - np.floor(np.log10(width)), fewest, 10)) if width > 0 else fewest


def _table(comparison: Comparison, rows: pd.DataFrame, are_ratios: bool) -> pd.DataFrame:
    if len(rows) > MOST_ROWS:
        rows = rows.nsmallest(MOST_ROWS, "p_value")
    values = rows[["baseline_mean", "mean", "effect", "lower", "upper"]]
    values = np.exp(values.clip(upper=700)) if are_ratios else 100 * values
    write, unit = (
        partial(number, digits=_digits(values, 1 + are_ratios)),
        "ratio of means" if are_ratios else "mean, %",
    )
    level = rounded if are_ratios else number
    columns: dict[Cell, Sequence[str | Cell]] = {}
    if (groups := comparison.groups) is not None:
        baseline, *others = (group_name(comparison.by, name) for name in groups.categories)
        if len(others) > 1:
            columns[Cell("Group")] = [group_name(comparison.by, name) for name in rows["group"]]
        columns[Cell(baseline, unit)] = list(map(level, values["baseline_mean"]))
        columns[Cell("This group" if others[1:] else others[0], unit)] = list(map(level, values["mean"]))
    effect = "Fold change" if are_ratios else "Difference, in points"
    columns[
        Cell(
            effect + ("" if groups is not None else " per unit"),
            f"{100 - 100 * comparison.alpha:g}% interval",
        )
    ] = [Cell(write(row.effect), span(row.lower, row.upper, write)) for row in values.itertuples()]
    columns |= {Cell("P"): list(map(_chance, rows["p_value"])), Cell("FDR"): list(map(_chance, rows["fdr"]))}
    return pd.DataFrame(columns, named(rows["name"], "Ratio" if are_ratios else "Cell type or lineage"))


def _summary(comparison: Comparison) -> list[str]:
    """In words, what is higher and what is lower."""
    rows, sentences = comparison.rows("proportion", "lineage", "log_ratio"), []
    for group, found in rows[rows["fdr"] < SIGNIFICANT].groupby("group", sort=False):
        where = f"with higher {comparison.by}"
        if comparison.groups is not None:
            sides = (group_name(comparison.by, name) for name in (group, found["baseline"].iloc[0]))
            where = "in {} than in {}".format(*sides)
        for word, names in found["name"].groupby(np.where(found["effect"] > 0, "Higher", "Lower")):
            sentences.append(f"{word} {where}: {listed(names.unique(), 30)}.")
    return sentences


def _figures(comparison: Comparison, result: Result) -> dict[str, Markup]:
    groups, figures = comparison.groups, {}
    n_groups = 2 if groups is None else len(groups.categories)
    if n_groups > MOST_PLOTTED_GROUPS:
        return {}
    if groups is not None:
        percent = 100 * result.proportions[comparison.study.usable]
        figures["boxes"] = svg(
            partial(draw_boxes, percent, groups, comparison.by), "Estimates by group", 8, 3.6
        )
    for name, measures in (("differences", ["proportion", "lineage"]), ("folds", ["log_ratio"])):
        if n := comparison.rows(*measures)["effect"].notna().sum():
            plot = partial(pl.forest, comparison.table, measure=measures, fdr=SIGNIFICANT)
            figures[name] = svg(plot, "Effects with their intervals", 8, min(1 + 0.18 * n, 8))
    return figures


def section(comparison: Comparison, result: Result) -> dict[str, object]:
    """The values of comparison.html."""
    groups, shares = comparison.groups, comparison.rows("proportion", "lineage")
    sizes = {} if groups is None else groups.value_counts()
    return {
        "by": comparison.by,
        "n": int(comparison.study.usable.sum()),
        "sizes": listed((f"{n:,} in {group_name(comparison.by, name)}" for name, n in sizes.items()), 12),
        "covariates": listed(comparison.covariates, 30),
        "left_out": [
            f"{len(names):,} {why.replace('flagged poor_fit', 'with a poor fit')} ({listed(names, 6)})"
            for why, names in comparison.study.left_out.items()
        ],
        "summary": _summary(comparison)[: 2 * MOST_PLOTTED_GROUPS],
        "is_cut": len(shares) > MOST_ROWS or len(comparison.rows("log_ratio")) > MOST_ROWS,
        "has_many_groups": len(sizes) > 2,
        "differences": _table(comparison, shares, are_ratios=False),
        "folds": _table(comparison, comparison.rows("log_ratio"), are_ratios=True),
        "figures": _figures(comparison, result),
    }
