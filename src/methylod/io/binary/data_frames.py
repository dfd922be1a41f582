"""Tables that can be read by column: a DataFrame, a Parquet file, or a matrix or data frame from R."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from methylod.datamodel.matrix_columns import BLOCK_CELLS
from methylod.datamodel.probe_names import holds_probes
from methylod.datamodel.probes import texts
from methylod.datamodel.variables import storable
from methylod.errors import InputError, listed
from methylod.io import dialect
from methylod.io.blocks import Measured, Request
from methylod.io.numbers import numbers
from methylod.io.text import column_roles
from methylod.io.text.sniffing import ID_HEADER
from methylod.parallel import blocks


@dataclass
class Columns:
    """A table, seen through what it takes to read a part of it."""

    source: str
    names: Sequence[Any]
    row_names: Any  # None if the rows are only numbered
    others: dict[int, Any]  # the columns that are not numeric, by position
    numeric: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rows, columns), both increasing, to values

    def values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Rows x columns. Columns of text are parsed."""
        is_text = np.isin(columns, list(self.others))
        if not is_text.any():
            return self.numeric(rows, columns)
        table = np.empty((len(rows), len(columns)))
        table[:, ~is_text] = self.numeric(rows, columns[~is_text])
        for at in np.flatnonzero(is_text):
            table[:, at] = self._parsed(rows, columns[at])
        return table

    def _parsed(self, rows: np.ndarray, column: int) -> np.ndarray:
        cells = texts(self.others[column]).take(rows)
        return numbers(cells, lambda at: f"{self.source}, row {rows[at] + 1:,}, column {self.names[column]}")


def _some(names: Any) -> list[str]:
    """Names from all over a long list, enough to tell what they are."""
    step = max(1, len(names) // 500)
    return texts(names[::step]).to_pylist()


def names_probes(names: Any, request: Request) -> bool:
    some = _some(names)
    if holds_probes(some, request.library):
        return True
    return bool(request.probes) and not all(map(str.isdigit, some)) and len(request.positions(names)) > 0


def _holds_words(cells: Any) -> bool:
    return not any(map(dialect.NUMBER.fullmatch, _some(cells))) and not set(_some(cells)) <= dialect.MISSING


def _samples_in_rows(table: Columns, request: Request) -> Measured:
    words = {c: cells for c, cells in table.others.items() if table.names[c] != "" and _holds_words(cells)}
    samples = table.row_names
    if samples is None:
        named = [column for column, name in enumerate(table.names[:20]) if ID_HEADER.fullmatch(str(name))]
        key = next((column for column in [*named, *words] if column in table.others), None)
        if key is None:
            raise InputError(
                f"{table.source} has no names for its samples. Put them in the index or a column."
            )
        samples, words = table.others[key], {column: words[column] for column in words if column != key}
        table.names = ["" if column == key else name for column, name in enumerate(table.names)]
    columns = np.setdiff1d(request.positions(table.names), list(words))
    columns = columns[[table.names[column] != "" for column in columns]] if len(columns) else columns
    obs = pd.DataFrame({str(table.names[c]): texts(cells).to_pylist() for c, cells in words.items()})
    return Measured(
        table.source,
        table.values(np.arange(len(samples)), columns),
        texts(samples).to_pylist(),
        texts(table.names).take(columns),
        obs=storable(obs) if words else None,
    )


def read_columns(table: Columns, request: Request) -> Measured:
    """Probes are wherever their names are found: in the row names, in a column, or in the header."""
    candidates = ([] if table.row_names is None else [(-1, table.row_names)]) + list(table.others.items())
    found = next((pair for pair in candidates if names_probes(pair[1], request)), None)
    if found is None and names_probes(table.names, request):
        return _samples_in_rows(table, request)
    if not candidates:
        raise InputError(f"{table.source} has no probe names, in its row names, its header or a column.")
    key, probes = found or candidates[0]
    header = [str(name).strip() for name in table.names]
    words = {column for column, cells in table.others.items() if column != key and _holds_words(cells)}
    probes = texts(probes)

    def has_fractions(column: int) -> bool:
        first_rows = np.arange(min(100, len(probes)))
        return column not in table.others and bool(
            (table.numeric(first_rows, np.array([column])) % 1 > 0).any()
        )

    skipped = words | column_roles.describing(header, key, has_fractions)
    assigned = column_roles.assign(header, key, skipped, request.mask, table.source)
    rows = request.positions(probes)
    return assigned.measured(table.values(rows, assigned.columns), table.source, probes.take(rows))


def frame_columns(frame: pd.DataFrame, source: str = "The DataFrame") -> Columns:
    numeric_types = {dtype for dtype in set(frame.dtypes) if pd.api.types.is_numeric_dtype(dtype)}
    others = {n: frame.iloc[:, n] for n, dtype in enumerate(frame.dtypes) if dtype not in numeric_types}

    def numeric(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        part = frame.take(rows) if len(rows) < len(frame) else frame
        part = part.take(columns, axis=1) if len(columns) < frame.shape[1] else part
        return part.to_numpy(np.float64, na_value=np.nan, copy=True)

    row_names = None if isinstance(frame.index, pd.RangeIndex) and others else frame.index
    return Columns(
        source, frame.columns, row_names, {n: pd.Index(cells) for n, cells in others.items()}, numeric
    )


def parquet_columns(path: Path) -> Columns:
    import pyarrow.parquet as pq

    # The limits guard against damaged metadata, but a million columns of probes pass the default ones.
    file = pq.ParquetFile(
        path, pre_buffer=False, thrift_string_size_limit=1 << 30, thrift_container_size_limit=1 << 24
    )
    schema = file.schema_arrow
    names = schema.names
    if len(set(names)) < len(names):
        index = pd.Index(names)
        raise InputError(
            f"{path} repeats these names: {listed(index[index.duplicated()])}. Make each different."
        )
    is_number = {kind: pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in set(schema.types)}
    textual = [column for column, kind in enumerate(schema.types) if not is_number[kind]]
    others = {column: file.read([names[column]]).column(0) for column in textual}

    def numeric(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        table, start = np.empty((len(columns), len(rows))), 0
        for group in range(file.num_row_groups):
            height = file.metadata.row_group(group).num_rows
            inside = slice(*np.searchsorted(rows, [start, start + height]))
            if inside.start < inside.stop:
                for block in blocks(len(columns), max(2, BLOCK_CELLS // height)):
                    part = file.read_row_group(group, [names[column] for column in columns[block]])
                    for at, cells in enumerate(part.take(rows[inside] - start).columns, block.start):
                        table[at, inside] = cells.to_numpy()
            start += height
        return table.T

    stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
    index = next((column for column in textual if names[column] in stored_index), None)
    row_names = None if index is None else others[index]
    header = ["" if column == index else name for column, name in enumerate(names)]
    return Columns(str(path), header, row_names, others, numeric)


def read_parquet(path: Path, request: Request) -> Measured:
    try:
        return read_columns(parquet_columns(path), request)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as a Parquet table: {error}") from error
