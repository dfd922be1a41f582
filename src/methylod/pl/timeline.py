"""Composition over time."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel import results, variables
from methylod.errors import InputError
from methylod.options import KEY
from methylod.pl.chart import Axis, Chart, Marks, draw
from methylod.pl.palette import GREY, colors
from methylod.pl.samples import chosen_types, estimated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    ax: "Axes | None" = None,
) -> "Axes":
    """Estimates and their intervals over `obs[time]`, with a line through each `obs[subject]`.

    Without subjects, the line joins the mean at each time. Times are numbers, ISO dates or labels. Labels
    follow their order as an ordered categorical, or else the numbers in them, or else the samples.
    """
    percent = estimated(adata, key)
    names, colours = chosen_types(percent.columns, cell_types), colors(percent.columns)
    given = [variables.column(adata.obs, name) for name in (time, subject) if name is not None]
    table = pd.concat(given, axis=1).loc[percent.index].dropna()
    if table.empty:
        raise InputError(f"No sample has estimates and a value for {' and '.join(table.columns)}.")
    x, ticks = _positions(table.iloc[:, 0])
    who = pd.Series(0 if subject is None else pd.factorize(table.iloc[:, 1])[0], table.index)
    faint, marks, highest = 1.0 if who.nunique() <= 3 else 0.5, [], [0.0]
    for name in names:
        estimate, lower, upper, detected = (
            results.fetch(adata, key, part).loc[table.index, name]
            for part in ("estimate", "lower", "upper", "detected")
        )
        y, colour = 100 * estimate, colours[name]
        path = y.groupby([who, x]).mean()
        breaks = np.flatnonzero(np.diff(path.index.get_level_values(0))) + 1
        along, heights = (
            np.insert(part.to_numpy(), breaks, np.nan) for part in (path.index.get_level_values(1), path)
        )
        marks += [
            Marks("segments", x, 100 * lower, colour, x2=x, y2=100 * upper, opacity=0.35),
            Marks("line", along, heights, colour, opacity=faint),
            Marks("dots", x[detected], y[detected], colour, name),
            Marks("rings", x[~detected], y[~detected], colour),
        ]
        highest.append(100 * upper.max())
    chart = Chart(Axis.around(time, x), Axis.around("Estimate (%)", highest), marks)
    chart.x.names = ticks
    chart.explain("rings", GREY, "Not detected")
    return draw(chart, ax)
