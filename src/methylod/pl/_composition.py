import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from methylod.options import KEY
from methylod.pl._colors import colors
from methylod.pl.common import labelled_axes, literal, name_ticks, percentages, with_legend

MOST_BARS, MOST_NAMED_BARS = 250, 60


def composition(adata: AnnData, *, key: str = KEY, ax: Axes | None = None) -> Axes:
    """A stacked bar for each sample. Over 60 are sorted by the main type, and over 250 averaged in runs."""
    percent = percentages(adata, key)
    colours, n = colors(percent.columns), len(percent)
    names = list(percent.mean().sort_values(ascending=False, kind="stable").index)
    edges = np.linspace(0, n, min(n, MOST_BARS) + 1).round().astype(int)
    ax = labelled_axes(ax, "", "Estimate (%)")
    if n <= MOST_NAMED_BARS:
        name_ticks(ax, edges[1:] - 0.5, percent.index)
        ax.vlines(edges, 0, 100, color="white", linewidth=2)
    else:
        percent = percent.sort_values(names[0], kind="stable")
        pooled = f"; a bar is the mean of about {n / MOST_BARS:.3g}" if n > MOST_BARS else ""
        ax.set_xlabel(literal(f"Samples in order of {names[0]}{pooled}"))
    heights = np.add.reduceat(percent[names].to_numpy(), edges[:-1]).T / np.diff(edges)
    fills = [colours[name] for name in names]
    ax.stackplot(edges, np.c_[heights, heights[:, -1]], step="post", labels=map(literal, names), colors=fills)
    ax.margins(0)
    return with_legend(ax, reverse=True)
