"""Estimates against known proportions."""

from typing import TYPE_CHECKING

import pandas as pd
from anndata import AnnData

from methylod.core.stats.accuracy import point_scores
from methylod.errors import InputError
from methylod.io.sheets.sample_sheets import Table
from methylod.options import KEY
from methylod.pl.chart import Axis, Chart, Marks, draw
from methylod.pl.palette import GREY, INK, colors
from methylod.pl.samples import estimated
from methylod.tl._evaluate import paired_with_truth

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _paired(adata: AnnData, truth: Table | None, key: str) -> pd.DataFrame:
    """In percent, with each row's colour."""
    colours, table = colors(estimated(adata, key).columns), paired_with_truth(adata, truth, key)
    if table.empty:
        raise InputError("No sample has both estimates and true proportions.")
    percent = 100 * table.filter(["estimate", "lower", "upper", "truth"])
    return percent.assign(cell_type=table["cell_type"], colour=table["cell_type"].map(colours))


def _dots(table: pd.DataFrame, x: str, y: str) -> list[Marks]:
    by_type = table.groupby(["cell_type", "colour"], sort=False)
    return [Marks("dots", rows[x], rows[y], colour, name) for (name, colour), rows in by_type]


def against_truth(
    adata: AnnData, *, truth: Table | None = None, key: str = KEY, ax: "Axes | None" = None
) -> "Axes":
    """Estimates, with any intervals, against the `truth`: by default `obsm["truth"]`."""
    table = _paired(adata, truth, key)
    values, scores = table.select_dtypes("number"), point_scores(*table[["estimate", "truth"]].to_numpy().T)
    title = f"RMSE {scores['rmse']:.2f} percentage points, R² {scores['r2']:.3f}"
    chart = Chart(Axis.around("True (%)", values, 0), Axis.around("Estimate (%)", values, 0), title=title)
    chart.marks.append(Marks("dashed", [0, chart.x.high], [0, chart.x.high], GREY))
    for colour, rows in table.groupby("colour") if "lower" in table else ():
        x = rows["truth"]
        chart.marks.append(Marks("segments", x, rows["lower"], colour, x2=x, y2=rows["upper"], opacity=0.4))
    chart.marks += _dots(table, "truth", "estimate")
    return draw(chart, ax)


def bland_altman(
    adata: AnnData, *, truth: Table | None = None, key: str = KEY, ax: "Axes | None" = None
) -> "Axes":
    """Estimate less truth against their mean, with the bias and the limits of agreement (1.96 sd)."""
    table = _paired(adata, truth, key)
    table["mean"], table["error"] = (
        (table["estimate"] + table["truth"]) / 2,
        table["estimate"] - table["truth"],
    )
    bias, margin = table["error"].mean(), 1.96 * table["error"].std()
    chart = Chart(
        Axis.around("Mean of estimate and truth (%)", table["mean"], 0),
        Axis.around(
            "Estimate less truth (percentage points)", table["error"], [bias - margin, bias + margin]
        ),
        _dots(table, "mean", "error"),
    )
    chart.horizontal(bias, "line", INK, f"Bias {bias:.2f}")
    chart.horizontal(bias + margin, "dashed", GREY, f"Bias ± {margin:.2f}")
    chart.horizontal(bias - margin, "dashed", GREY)
    return draw(chart, ax)
