import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from methylod.datamodel import variables
from methylod.errors import InputError
from methylod.options import KEY
from methylod.pl._colors import GREY, colors
from methylod.pl._estimates import draw_intervals, intervals
from methylod.pl.common import chosen_types, labelled_axes, literal, name_ticks, percentages, with_legend

_MOST_DATES = 4


def _positions(times: pd.Series) -> tuple[pd.Series, dict[float, str] | None]:
    """Each sample's place on the axis, and the names of the ticks unless the times are numbers."""
    is_ordered = times.dtype == "category" and times.cat.ordered
    if not is_ordered and times.dtype.kind != "M" and variables.as_numbers(times).notna().all():
        return variables.numbers(times), None
    dates = pd.to_datetime(times.astype(str), format="ISO8601", errors="coerce", utc=True)
    if not is_ordered and dates.notna().all():
        days = (dates - dates.min()) / pd.Timedelta(days=1)
        ticks = np.unique(np.linspace(0, days.max(), _MOST_DATES).round()).tolist()
        return days, {day: f"{dates.min() + pd.Timedelta(days=day):%Y-%m-%d}" for day in ticks}

    def numbers_in(label: object) -> list[float]:
        return [float(number) for number in re.findall(r"(?<!\w)-?\d+\.?\d*|\d+\.?\d*", str(label))]

    labels = pd.Index(times.cat.categories if is_ordered else sorted(times.unique(), key=numbers_in))
    names = {float(at): str(label) for at, label in enumerate(labels)}
    return pd.Series(labels.get_indexer(times.astype(object)), times.index, dtype=float), names


def trajectories(
    adata: AnnData,
    *,
    time: str,
    subject: str | None = None,
    cell_types: str | Sequence[str] | None = None,
    key: str = KEY,
    ax: Axes | None = None,
) -> Axes:
    """Estimates and their intervals over `obs[time]`, with a line through each `obs[subject]`.

    Without subjects, the line joins the mean at each time. Times are numbers, ISO dates or labels. Labels
    follow their order as an ordered categorical, or else the numbers in them, or else the samples.
    """
    percent = percentages(adata, key)
    names, colours = chosen_types(percent.columns, cell_types), colors(percent.columns)
    given = [variables.column(adata.obs, name) for name in (time, subject) if name is not None]
    table = pd.concat(given, axis=1).loc[percent.index].dropna()
    if table.empty:
        raise InputError(f"No sample has estimates and a value for {' and '.join(table.columns)}.")
    x, ticks = _positions(table.iloc[:, 0])
    who = pd.Series(0 if subject is None else pd.factorize(table.iloc[:, 1])[0], table.index)
    ax, opacity = labelled_axes(ax, time, "Estimate (%)"), 1.0 if who.nunique() <= 3 else 0.5
    for name in names:
        rows = intervals(adata, key, name).loc[table.index]
        means = rows["estimate"].groupby([who, x]).mean().rename_axis(["who", "x"]).reset_index()
        paths = np.split(means[["x", "estimate"]].to_numpy(), np.flatnonzero(np.diff(means["who"])) + 1)
        ax.add_collection(LineCollection(paths, color=colours[name], alpha=opacity, linewidth=1.2))
        draw_intervals(ax, x.to_numpy(), rows, colours[name], literal(name))
    if ticks:
        name_ticks(ax, list(ticks), ticks.values())
    ax.plot([], [], "o", markersize=4, color=GREY, markerfacecolor="white", label="Not detected")
    return with_legend(ax)
