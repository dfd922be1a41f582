"""Estimates against known proportions: as a scatter, and as a Bland-Altman plot."""

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from methylod.core.stats import accuracy, agreement
from methylod.errors import InputError
from methylod.io.sheets.sample_sheets import Table
from methylod.options import ALPHA, KEY
from methylod.pl._colors import GREY, INK, colors
from methylod.pl.common import labelled_axes, literal, percentages, with_legend
from methylod.tl._evaluate import paired_with_truth


def _paired(adata: AnnData, truth: Table | None, key: str) -> pd.DataFrame:
    """In percent, with each row's colour."""
    colours, table = colors(percentages(adata, key).columns), paired_with_truth(adata, truth, key)
    if table.empty:
        raise InputError("No sample has both estimates and true proportions.")
    percent = 100 * table.filter(["estimate", "lower", "upper", "truth"])
    return percent.assign(cell_type=table["cell_type"], colour=table["cell_type"].map(colours))


def _dots(ax: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    for (name, colour), rows in table.groupby(["cell_type", "colour"], sort=False):
        ax.plot(rows[x], rows[y], "o", markersize=4, color=colour, label=literal(name))


def against_truth(
    adata: AnnData, *, truth: Table | None = None, key: str = KEY, ax: Axes | None = None
) -> Axes:
    """Estimates, with any intervals, against the true proportions.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    truth
        The true fractions, samples x cell types, as a table or a file. By default `obsm["truth"]`.
    key
        The name of the results in `obsm`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The plot. Save it with `.figure.savefig(path)`.
    """
    table = _paired(adata, truth, key)
    scores = accuracy.point_scores(table["estimate"].to_numpy(), table["truth"].to_numpy())
    title = f"RMSE {scores['rmse']:.2f} percentage points, R² {scores['r2']:.3f}"
    ax = labelled_axes(ax, "True (%)", "Estimate (%)", title)
    ax.axline((0, 0), slope=1, linestyle="dashed", color=GREY)
    if "lower" in table:
        ax.vlines(table["truth"], table["lower"], table["upper"], list(table["colour"]), alpha=0.4)
    _dots(ax, table, "truth", "estimate")
    return with_legend(ax)


def bland_altman(
    adata: AnnData, *, truth: Table | None = None, key: str = KEY, ax: Axes | None = None
) -> Axes:
    """Estimate less truth against their mean, with the bias and the 95% limits of agreement.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    truth
        The true fractions, samples x cell types, as a table or a file. By default `obsm["truth"]`.
    key
        The name of the results in `obsm`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The plot. Save it with `.figure.savefig(path)`.

    References
    ----------
    Bland JM, Altman DG (1986). Statistical methods for assessing agreement between two methods of clinical
    measurement. Lancet 327, 307-310.
    """
    table = _paired(adata, truth, key)
    table["mean"] = (table["estimate"] + table["truth"]) / 2
    table["error"] = table["estimate"] - table["truth"]
    bias, (lower, upper) = table["error"].mean(), agreement.bland_altman(table["error"].to_numpy(), ALPHA)
    ax = labelled_axes(ax, "Mean of estimate and truth (%)", "Estimate less truth (percentage points)")
    _dots(ax, table, "mean", "error")
    ax.axhline(bias, color=INK, label=f"Bias {bias:.2f}")
    ax.axhline(upper, linestyle="dashed", color=GREY, label=f"Bias ± {upper - bias:.2f}")
    ax.axhline(lower, linestyle="dashed", color=GREY)
    return with_legend(ax)
