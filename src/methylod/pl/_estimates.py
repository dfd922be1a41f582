from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from methylod.datamodel.results import Result
from methylod.io.sheets.sample_sheets import Table
from methylod.options import KEY
from methylod.pl._colors import GREY, INK, colors
from methylod.pl.common import chosen_types, labelled_axes, name_ticks, percentages, with_legend
from methylod.references.known_mixtures import truth_for

MOST_INTERVALS, MOST_NAMED_INTERVALS = 40, 16


def intervals(adata: AnnData, key: str, name: str) -> pd.DataFrame:
    """One type's estimate, lower, upper, lob and lod in percent, for the samples that have them."""
    parts = Result(adata, key).estimates._asdict()
    return 100 * pd.DataFrame({part: parts[part][name] for part in parts if part != "detected"}).dropna()


def draw_intervals(ax: Axes, x: np.ndarray, rows: pd.DataFrame, colour: str, label: str = "") -> None:
    """Each of `intervals` as a line with a dot, which is hollow where the type is not detected."""
    y, detected = rows["estimate"].to_numpy(), (rows["estimate"] > rows["lob"]).to_numpy()
    ax.vlines(x, rows["lower"], rows["upper"], color=colour, linewidth=1, alpha=0.5)
    ax.plot(x[detected], y[detected], "o", markersize=4, color=colour, label=label)
    ax.plot(x[~detected], y[~detected], "o", markersize=4, color=colour, markerfacecolor="white")


def draw_ranked(adata: AnnData, key: str, names: list[str], ax: Axes | None) -> tuple[Axes, list[pd.Series]]:
    """Each type's estimates in order of size, with their limits. Also returns where each sample is drawn."""
    percent, alone = percentages(adata, key), len(names) == 1
    n, most = len(percent), MOST_INTERVALS if alone else max(12, 3 * MOST_INTERVALS // len(names))
    ranks = np.linspace(0, n - 1, min(n, most)).round().astype(int)
    which = f"{most} of {n:,} samples, lowest to highest" if most < n else "Samples, lowest to highest"
    ax, places = labelled_axes(ax, which, "Estimate (%)", names[0] if alone else ""), []
    ax.update_datalim([(0, 0)])
    for slot, name in enumerate(names):
        edges = slot + np.linspace(-0.44, 0.44, len(ranks) + 1)
        x = (edges[:-1] + edges[1:]) / 2
        rows = intervals(adata, key, name).sort_values("estimate", kind="stable").iloc[ranks]
        for part, label, shade in (("lod", "LoD", "#c4c4c4"), ("lob", "LoB", "#666666")):
            ax.stairs(rows[part], edges, baseline=None, color=shade, label="" if slot else label)
        draw_intervals(ax, x, rows, colors(percent.columns)[name])
        places.append(pd.Series(x, rows.index, name=name))
    if alone and n <= MOST_NAMED_INTERVALS:
        ax.set_xlabel("")
        name_ticks(ax, x, rows.index)
    elif alone:
        ax.set_xticks([])
    else:
        name_ticks(ax, range(len(names)), names)
    return ax, places


def estimates(
    adata: AnnData,
    *,
    cell_types: str | Sequence[str] | None = None,
    truth: Table | None = None,
    key: str = KEY,
    ax: Axes | None = None,
) -> Axes:
    """Estimates with their intervals and limits, from lowest to highest, beside any true values.

    A large cohort is shown by samples at evenly spaced ranks.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    cell_types
        The types to show. By default all.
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
    percent, truth = percentages(adata, key), adata.obsm.get("truth") if truth is None else truth
    ax, places = draw_ranked(adata, key, chosen_types(percent.columns, cell_types), ax)
    if truth is not None:
        known = 100 * truth_for(percent.index, list(percent.columns), truth, complete=False)
        heights = [known.reindex(x.index, columns=[x.name]) for x in places]
        ax.plot(np.ravel(places), np.ravel(heights), "x", markersize=4, color=INK, label="Truth")
    ax.plot([], [], "o", markersize=4, color=GREY, markerfacecolor="white", label="Not detected")
    return with_legend(ax)
