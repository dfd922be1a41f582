"""The times of a longitudinal study: numbers, ISO dates, or labels such as "day 7"."""

import re

import numpy as np
import pandas as pd

from methylod.datamodel import variables
from methylod.errors import InputError, listed

_MOST_DATES = 4
_NUMBER = re.compile(r"(?<!\w)-?\d+\.?\d*|\d+\.?\d*")
# Words that place a visit before or after the numbered ones, which have rank 0.
_RANKS = {"screening": -2, "baseline": -1, "pre": -1, "before": -1, "post": 1, "after": 1, "follow": 2}


def _place(label: object) -> tuple[int, list[float]]:
    """A label's rank by its first word, and the numbers in it."""
    text = str(label).casefold()
    rank = next((rank for word, rank in _RANKS.items() if text.startswith(word)), 0)
    return rank, [float(number) for number in _NUMBER.findall(text)]


def _check_order(labels: pd.Index, column: str) -> None:
    """Labels of one rank must differ in one number alone, unlike "day 30" and "week 2", or 1/2/2020."""
    wordings: dict[int, set[str]] = {}
    places = [_place(label) for label in labels]
    for label, (rank, _) in zip(labels, places, strict=True):
        wordings.setdefault(rank, set()).add(re.sub(r"s\b|[\W_]", "", _NUMBER.sub("", str(label).casefold())))
    unclear = any(len(numbers) > 1 or not (rank or numbers) for rank, numbers in places)
    if unclear or any(len(each) > 1 for each in wordings.values()):
        raise InputError(
            f"The order in time of '{column}' is not clear from its values: {listed(labels)}. Write them as "
            "numbers, as dates like 2024-03-21, or in one unit like 'week 4'. In Python, an ordered "
            "categorical works too."
        )


def positions(times: pd.Series, *, guess: bool = True) -> tuple[pd.Series, dict[float, str] | None]:
    """Each sample's place in time, and names for an axis unless the times are numbers. None is missing.

    Labels follow their order as an ordered categorical, or else words such as "baseline" and the numbers in
    them. Where that leaves a doubt, they follow the samples' order if one may `guess`.
    """
    is_ordered = times.dtype == "category" and times.cat.ordered
    if pd.api.types.is_numeric_dtype(times):
        return variables.numbers(times), None
    codes, labels = pd.factorize(times, sort=is_ordered)
    labels = pd.Index(np.asarray(labels, dtype=object), dtype=object)

    def by_sample(places: pd.Index | pd.Series | np.ndarray) -> pd.Series:
        return pd.Series(np.asarray(places, dtype=float)[codes], times.index)

    if not is_ordered:
        if times.dtype.kind == "m":
            return times / pd.Timedelta(days=1), None
        if times.dtype.kind != "M" and variables.as_numbers(labels.to_series()).notna().all():
            return variables.numbers(times), None
        dates = pd.to_datetime(labels.astype(str), format="ISO8601", errors="coerce", utc=True)
        if dates.notna().all():
            days = (dates - dates.min()) / pd.Timedelta(days=1)
            ticks = np.unique(np.linspace(0, days.max(), _MOST_DATES).round()).tolist()
            return by_sample(days), {day: f"{dates.min() + pd.Timedelta(days=day):%Y-%m-%d}" for day in ticks}
        if not guess:
            _check_order(labels, str(times.name))
    ordered = labels if is_ordered else pd.Index(sorted(labels, key=_place), dtype=object)
    return by_sample(ordered.get_indexer(labels)), {float(at): str(label) for at, label in enumerate(ordered)}
