"""Plots of each sample's results. Large cohorts are summarised, so a plot's size has a bound."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel import results
from methylod.errors import InputError, unknown
from methylod.io.sheets.sample_sheets import Table
from methylod.options import KEY
from methylod.pl.chart import Axis, Chart, Marks, draw
from methylod.pl.palette import ALERT, GREY, INK, colors
from methylod.references.known_mixtures import truth_for
from methylod.tl._deconvolve import POOR_FIT_RMSE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS, MOST_NAMED_BARS = 250, 60
MOST_INTERVALS, MOST_NAMED_INTERVALS = 40, 16


def estimated(adata: AnnData, key: str) -> pd.DataFrame:
    """The percentages of the samples that have them."""
    found = 100 * results.fetch(adata, key).dropna()
    if found.empty:
        raise InputError(
            "No sample has estimates, so there is nothing to plot. See ml.get.qc for the reasons."
        )
    return found


def chosen_types(available: pd.Index, cell_types: str | Sequence[str] | None) -> list[str]:
    names = [cell_types] if isinstance(cell_types, str) else list(cell_types or available)
    for name in names:
        if name not in available:
            raise unknown("cell type", name, available)
    return names


def composition_chart(adata: AnnData, key: str) -> Chart:
    percent = estimated(adata, key)
    colours, n = colors(percent.columns), len(percent)
    percent = percent[percent.mean().sort_values(ascending=False, kind="stable").index]
    if n <= MOST_NAMED_BARS:
        heights, starts, ends = percent.to_numpy(), np.arange(n) - 0.42, np.arange(n) + 0.42
        x = Axis("", -0.5, n - 0.5, dict(enumerate(percent.index)))
    else:
        edges = np.linspace(0, n, min(n, MOST_BARS) + 1).round().astype(int)
        starts, ends = edges[:-1], edges[1:]
        ordered = percent.sort_values(percent.columns[0], kind="stable").to_numpy()
        heights = np.add.reduceat(ordered, edges[:-1]) / (ends - starts)[:, None]
        pooled = f"; a bar is the mean of about {n / MOST_BARS:.3g}" if n > MOST_BARS else ""
        x = Axis(f"Samples in order of {percent.columns[0]}{pooled}", 0, n)
    tops = heights.cumsum(axis=1)
    layers = [
        Marks("boxes", starts, top - height, colours[name], name, ends, top)
        for name, top, height in zip(percent.columns, tops.T, heights.T, strict=True)
    ]
    return Chart(x, Axis("Estimate (%)", 0, max(100, tops.max())), layers[::-1])


def composition(adata: AnnData, *, key: str = KEY, ax: "Axes | None" = None) -> "Axes":
    """A stacked bar for each sample. Over 60 are sorted by the main type, and over 250 averaged in runs."""
    return draw(composition_chart(adata, key), ax)


def estimates_chart(
    adata: AnnData, key: str, cell_types: str | Sequence[str] | None, truth: Table | None
) -> Chart:
    percent = estimated(adata, key)
    names, colours, n = chosen_types(percent.columns, cell_types), colors(percent.columns), len(percent)
    rows = adata.obs_names.get_indexer(percent.index)
    stated = pd.DataFrame()
    if truth is not None:
        stated = truth_for(percent.index, list(percent.columns), truth, complete=False)
    known = 100 * stated.reindex(percent.index, columns=names)
    most = MOST_INTERVALS if len(names) == 1 else max(12, 3 * MOST_INTERVALS // len(names))
    ranks = np.linspace(0, n - 1, min(n, most)).round().astype(int)
    marks, heights = [], [0.0]
    for slot, name in enumerate(names):
        shown, colour = np.argsort(percent[name].to_numpy(), kind="stable")[ranks], colours[name]
        estimate, lower, upper, lob, lod = (
            100 * results.fetch(adata, key, part)[name].to_numpy()[rows[shown]]
            for part in ("estimate", "lower", "upper", "lob", "lod")
        )
        half, true = 0.44 / len(shown), known[name].to_numpy(dtype=float)[shown]
        x = slot + np.linspace(half - 0.44, 0.44 - half, len(shown))
        detected, steps = estimate > lob, np.c_[x - half, x + half].ravel()
        marks += [
            Marks("segments", x, lower, colour, x2=x, y2=upper, opacity=0.7),
            Marks("line", steps, lod.repeat(2), "#bbbbbb"),
            Marks("line", steps, lob.repeat(2), "#555555"),
            Marks("dots", x[detected], estimate[detected], colour),
            Marks("rings", x[~detected], estimate[~detected], colour),
            Marks("crosses", x, true, INK),
        ]
        heights.append(np.nanmax([upper, lod, true]))
    which = f"{len(ranks)} of {n:,} samples at even ranks" if len(ranks) < n else "Samples, ranked"
    ticks: dict[float, str] = dict(enumerate(names)) if len(names) > 1 else {}
    if len(names) == 1 and n <= MOST_NAMED_INTERVALS:
        which, ticks = "", dict(zip(x, percent.index[shown], strict=True))
    x_axis = Axis(which, -0.5, len(names) - 0.5, ticks)
    chart = Chart(x_axis, Axis.around("Estimate (%)", heights), marks, "" if len(names) > 1 else names[0])
    chart.explain("dots", GREY, "Detected")
    chart.explain("rings", GREY, "Not detected")
    chart.explain("line", "#bbbbbb", "LoD")
    chart.explain("line", "#555555", "LoB")
    if truth is not None:
        chart.explain("crosses", INK, "Truth")
    return chart


def estimates(
    adata: AnnData,
    *,
    cell_types: str | Sequence[str] | None = None,
    truth: Table | None = None,
    key: str = KEY,
    ax: "Axes | None" = None,
) -> "Axes":
    """Estimates with their intervals, LoBs and LoDs, and the `truth`: by default `obsm["truth"]`, if any."""
    return draw(
        estimates_chart(adata, key, cell_types, adata.obsm.get("truth") if truth is None else truth), ax
    )


def fit_chart(adata: AnnData, key: str) -> Chart:
    qc = results.fetch(adata, key, "qc").loc[estimated(adata, key).index]
    total, rmse = 100 * qc["total"].to_numpy(), qc["fit_rmse"].to_numpy()
    poor = (qc["status"] == results.POOR_FIT).to_numpy()
    x = Axis.around("Sum of the estimates (%)", total, [90, 100])
    chart = Chart(x, Axis.around("Fit error (RMSE of betas)", rmse, [0, 1.2 * POOR_FIT_RMSE]))
    # Dots that would hide one another are drawn once.
    cells = np.c_[total / (x.high - x.low), rmse / (chart.y.high - chart.y.low)]
    visible = ~pd.DataFrame((120 * cells).round()).assign(poor=poor).duplicated().to_numpy()
    for among, colour, label in (
        (~poor, "#0072b2", "Good"),
        (poor, ALERT, "Poor"),
    ):
        shown = among & visible
        chart.marks.append(
            Marks("dots", total[shown], rmse[shown], colour, f"{label} fit ({among.sum():,})", opacity=0.7)
        )
    chart.horizontal(POOR_FIT_RMSE, "dashed", GREY, "Threshold")
    return chart


def fit_quality(adata: AnnData, *, key: str = KEY, ax: "Axes | None" = None) -> "Axes":
    """Each sample's fit error against the sum of its estimates, with the threshold for a poor fit."""
    return draw(fit_chart(adata, key), ax)
