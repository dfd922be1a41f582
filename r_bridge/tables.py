"""Tables as the R package sends and takes them.

A column travels as doubles and, for text, the labels that they number. reticulate's own conversion turns a
missing text into "NA", and depends on the versions of pandas and numpy.
"""

from typing import TypedDict

import numpy as np
import pandas as pd

Doubles = np.ndarray | bytearray

_KINDS = {"f": "double", "i": "integer", "u": "integer", "b": "logical"}


class Column(TypedDict):
    kind: str
    values: Doubles
    labels: list[str]


def _doubles(values: Doubles) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else np.frombuffer(values)


def _from_r(column: Column) -> np.ndarray | pd.Categorical:
    values = _doubles(column["values"])
    if column["kind"] == "double":
        return np.where(np.isnan(values), np.nan, values)  # R's NA is a signalling NaN.
    codes = np.nan_to_num(values).astype(int) - 1
    found = pd.Categorical.from_codes(codes, column["labels"], ordered=column["kind"] == "ordered")
    return np.asarray(found, dtype=object) if column["kind"] == "text" else found


def table(rows: list[str] | None, names: list[str], columns: list[Column]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(map(_from_r, columns))), index=rows).set_axis(names, axis=1)


def matrix(rows: list[str], names: list[str], values: Doubles) -> pd.DataFrame:
    """It shares R's memory."""
    return pd.DataFrame(_doubles(values).reshape(len(rows), len(names), order="F"), rows, names, copy=False)


def _to_r(column: pd.Series | pd.Index) -> Column:
    if kind := _KINDS.get(column.dtype.kind):
        return Column(
            kind=kind, values=bytearray(column.to_numpy(float, na_value=np.nan).tobytes()), labels=[]
        )
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    codes, labels = pd.factorize(column, sort=is_ordered)
    values = bytearray(np.where(codes < 0, np.nan, codes + 1).tobytes())
    return Column(kind="ordered" if is_ordered else "text", values=values, labels=labels.astype(str).tolist())


def for_r(frame: pd.DataFrame, *, row_names: bool = False) -> dict[str, object]:
    return {
        "rows": _to_r(frame.index) if row_names else None,
        "names": list(map(str, frame.columns)),
        "columns": [_to_r(column) for _, column in frame.items()],
    }
