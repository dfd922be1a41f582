"""The p-values and effects of an EWAS."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from methylod.core.stats.per_cpg import inflation_factor
from methylod.errors import InputError
from methylod.options import HIT_RATE
from methylod.pl._colors import ALERT, BLUE, GREY, colors
from methylod.pl.common import labelled_axes, literal, with_legend

_CELLS = 400  # Along each axis. One dot a cell looks the same as a million dots.
_P_AXIS = "\N{MINUS SIGN}log10 p"


def _tested(table: pd.DataFrame, needed: list[str]) -> pd.DataFrame:
    if lacking := [name for name in needed if name not in table]:
        raise InputError(f"The table has no column '{lacking[0]}'. Give one from ml.tl.ewas.")
    return table.loc[table["p_value"].notna(), needed]


def _strength(p_values: pd.Series) -> np.ndarray:
    return -np.log10(p_values.to_numpy().clip(min=1e-300))


def _dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str, label: str) -> None:
    if len(x):
        across, up = (
            ((each - each.min()) / (np.ptp(each) or 1) * (_CELLS - 1)).astype(int) for each in (x, y)
        )
        shown = np.unique(across * _CELLS + up, return_index=True)[1]
        x, y = x[shown], y[shown]
    ax.plot(x, y, ".", color=colour, markersize=3, label=literal(label), rasterized=len(x) > 300)


def qq(tables: pd.DataFrame | Mapping[str, pd.DataFrame], *, ax: Axes | None = None) -> Axes:
    """Observed p-values against those expected with no effect, with each curve's inflation factor.

    Parameters
    ----------
    tables
        A table from `ml.tl.ewas`; one from `ml.tl.cell_type_ewas`, for a curve a type; or several by name.
    ax
        The Axes to draw on; by default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
        The plot. Save it with `.figure.savefig(path)`.
    """
    if isinstance(tables, pd.DataFrame):
        by_type = "cell_type" in tables
        tables = dict(iter(tables.groupby("cell_type", observed=True))) if by_type else {"All CpGs": tables}
    ax = labelled_axes(ax, f"Expected {_P_AXIS}", f"Observed {_P_AXIS}")
    for (name, table), colour in zip(tables.items(), colors(tables).values(), strict=True):
        p_values = _tested(table, ["p_value"])["p_value"]
        expected = -np.log10((np.arange(len(p_values), 0, -1) - 0.5) / max(len(p_values), 1))
        label = f"{name} (λ = {inflation_factor(p_values.to_numpy()):.2f})"
        _dots(ax, expected, np.sort(_strength(p_values)), colour, label)
    ax.axline((0, 0), slope=1, color=GREY, linestyle="dashed", linewidth=1)
    return with_legend(ax)


def volcano(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each CpG's p-value against its effect, with the hits at an FDR of 0.05 marked.

    Parameters
    ----------
    table
        A table from `ml.tl.ewas`, or one cell type's rows from `ml.tl.cell_type_ewas`.
    ax
        The Axes to draw on; by default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
        The plot. Save it with `.figure.savefig(path)`.
    """
    table = _tested(table, ["effect", "p_value", "fdr"])
    ax, is_hit = labelled_axes(ax, "Effect", _P_AXIS), table["fdr"] <= HIT_RATE
    for rows, colour, word in ((table[~is_hit], BLUE, "Others"), (table[is_hit], ALERT, "Hits")):
        _dots(ax, rows["effect"].to_numpy(), _strength(rows["p_value"]), colour, f"{word} ({len(rows):,})")
    return with_legend(ax, reverse=True)
