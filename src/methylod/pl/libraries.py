"""Plots of a library: its CpGs, and the search that chose them."""

from typing import TYPE_CHECKING

import numpy as np

from methylod.errors import InputError
from methylod.pl.chart import Axis, Chart, Marks, axes_for, draw, literal
from methylod.pl.palette import GREY, colors
from methylod.references._load import ReferenceLike, load

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def library(reference: ReferenceLike, *, ax: "Axes | None" = None) -> "Axes":
    """A heatmap of the purified arrays or the means, with CpGs grouped by the types that methylate them."""
    reference, ax = load(reference), axes_for(ax)
    means, columns = reference.library, np.argsort(reference.labels, kind="stable")
    is_high = means > (means.min(axis=1, keepdims=True) + means.max(axis=1, keepdims=True)) / 2
    rows = np.lexsort([means.mean(axis=1), *is_high.T[::-1], -is_high.sum(axis=1)])
    image = ax.imshow(
        reference.arrays[columns][:, rows].T,
        cmap="cividis",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
    )
    sizes = np.bincount(reference.labels)
    ends = sizes.cumsum() - 0.5
    for colour, end, size in zip(colors(reference.cell_types).values(), ends, sizes, strict=True):
        ax.axvspan(end - size, end, -0.035, -0.008, color=colour, linewidth=0, clip_on=False)
    ax.vlines(ends[:-1], -0.5, len(rows) - 0.5, color="white", linewidth=0.8)
    ax.set_xticks(ends - sizes / 2, map(literal, reference.cell_types), rotation=90 * (len(sizes) > 7))
    ax.tick_params(axis="x", length=0, pad=12)
    ax.set(xlim=(-0.5, ends[-1]), yticks=[], ylabel=f"{len(rows):,} CpGs", title=literal(reference.name))
    ax.figure.colorbar(image, ax=ax, label="Beta")
    return ax


def idol_trace(reference: ReferenceLike, *, ax: "Axes | None" = None) -> "Axes":
    """The IDOL trace of `ml.references.optimize`: the training error of each round, and the best so far."""
    reference = load(reference)
    if (trace := reference.adata.uns.get("optimization", {}).get("trace")) is None:
        raise InputError(
            f"{reference.name} has no IDOL trace. Make one with ml.references.optimize(search='idol')."
        )
    rounds, tried, best = (np.asarray(trace[name]) for name in ("round", "rmse", "best_rmse"))
    marks = [
        Marks("dots", rounds, 100 * tried, GREY, "Library tried", opacity=0.4),
        Marks("line", rounds.repeat(2)[1:], 100 * best.repeat(2)[:-1], "#0072b2", "Best so far"),
    ]
    y = Axis.around("Training RMSE (percentage points)", 100 * tried, 0)
    return draw(Chart(Axis.around("Round", rounds), y, marks), ax)
