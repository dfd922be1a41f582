"""Tables that can be read by column: a DataFrame, a Parquet file, or a matrix or data frame from R."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from methylod.datamodel.matrix_columns import BLOCK_CELLS
from methylod.datamodel.probe_names import holds_probes
from methylod.datamodel.probes import Names, texts
from methylod.datamodel.variables import label_of
from methylod.errors import InputError, listed
from methylod.io import dialect, tables
from methylod.io.blocks import Block, Request
from methylod.io.numbers import numbers
from methylod.parallel import blocks

ROW_NAMES = -1


@dataclass
class Columns(tables.Table):
    """A table in which any rows and columns can be reached."""

    words: dict[int, pa.Array]  # the columns that are not numeric, and any `ROW_NAMES`
    numeric: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rows, columns), both increasing, to values

    def preview(self, column: int) -> list[str]:
        if column in self.words:
            return _some(self.words[column].filter(pc.not_equal(self.words[column], "")))
        return self._cells(np.arange(min(100, len(self.row_names()))), column)

    def row_names(self) -> pa.Array:
        return self.words[self.key]

    def parts(self, request: Request, numeric: np.ndarray, textual: list[int]) -> Iterator[tables.Part]:
        wanted = request.positions(self.row_names())
        height = max(1, self.stripe, request.cells // max(1, len(numeric)) if request.cells else len(wanted))
        for rows in np.split(wanted, range(height, len(wanted), height)):
            cells = [self._cells(rows, column) for column in textual]
            yield tables.Part(self.row_names().take(rows), self._values(rows, numeric), cells)

    def _cells(self, rows: np.ndarray, column: int) -> list[str]:
        if column in self.words:
            return list(self.words[column].take(rows).to_pylist())
        values = self.numeric(rows, np.array([column]))[:, 0].tolist()
        return ["" if np.isnan(value) else label_of(value) for value in values]

    def _values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        is_text = np.isin(columns, list(self.words))
        if not is_text.any():
            return self.numeric(rows, columns)
        table = np.empty((len(rows), len(columns)))
        table[:, ~is_text] = self.numeric(rows, columns[~is_text])
        for at in np.flatnonzero(is_text):
            table[:, at] = self._parsed(rows, columns[at])
        return table

    def _parsed(self, rows: np.ndarray, column: int) -> np.ndarray:
        cells = self.words[column].take(rows)
        return numbers(cells, lambda at: f"{self.source}, row {rows[at] + 1:,}, column {self.header[column]}")


def _some(names: Names) -> list[str]:
    """Names from all over a long list, enough to tell what they are."""
    return list(texts(names[:: max(1, len(names) // 500)]).to_pylist())


def names_probes(names: Names, request: Request) -> bool:
    some = _some(names)
    if holds_probes(some, request.library):
        return True
    return bool(request.probes) and not all(map(str.isdigit, some)) and len(request.positions(names)) > 0


def read_columns(
    source: str,
    header: Sequence[object],
    words: dict[int, Names],
    numeric: Callable[[np.ndarray, np.ndarray], np.ndarray],
    stripe: int,
    request: Request,
) -> Iterator[Block]:
    """Probes are wherever their names are found: in the row names, in a column, or in the header."""
    names, cells = texts(header).to_pylist(), {column: texts(words[column]) for column in sorted(words)}
    key = next((column for column in cells if names_probes(cells[column], request)), None)
    read = tables.probes_in_rows
    if key is None and names_probes(names, request):
        named = [n for n in cells if n == ROW_NAMES or dialect.ID_HEADER.fullmatch(names[n])]
        named += [column for column in cells if dialect.holds_words(_some(cells[column]), 1)]
        if not named:
            raise InputError(f"{source} has no names for its samples. Put them in the index or a column.")
        key, read = named[0], tables.samples_in_rows
    elif not cells:
        raise InputError(f"{source} has no probe names, in its row names, its header or a column.")
    textual = [column for column in cells if column != ROW_NAMES]
    return read(
        Columns(source, names, min(cells) if key is None else key, textual, stripe, cells, numeric), request
    )


def read_frame(frame: pd.DataFrame, request: Request) -> Iterator[Block]:
    def numeric(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        part = frame.take(rows) if len(rows) < len(frame) else frame
        part = part.take(columns, axis=1) if len(columns) < frame.shape[1] else part
        return part.to_numpy(np.float64, na_value=np.nan, copy=True)

    numeric_types = {dtype for dtype in set(frame.dtypes) if dtype.kind in "fiu"}
    words = {n: frame.iloc[:, n] for n, dtype in enumerate(frame.dtypes) if dtype not in numeric_types}
    if not (isinstance(frame.index, pd.RangeIndex) and words):
        words[ROW_NAMES] = frame.index
    return read_columns("The DataFrame", frame.columns, words, numeric, 0, request)


def _parquet_blocks(path: Path, request: Request) -> Iterator[Block]:
    import pyarrow.parquet as pq

    # The limits guard against damaged metadata, but a million columns of probes pass the default ones.
    file = pq.ParquetFile(
        path, pre_buffer=False, thrift_string_size_limit=1 << 30, thrift_container_size_limit=1 << 24
    )
    schema = file.schema_arrow
    names = schema.names
    heights = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    if len(repeated := pd.Index(names)[pd.Index(names).duplicated()]):
        raise InputError(f"{path} repeats these names: {listed(repeated)}. Make each different.")

    def numeric(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        table, start = np.empty((len(columns), len(rows))), 0
        for group, height in enumerate(heights):
            inside = slice(*np.searchsorted(rows, [start, start + height]))
            if inside.start < inside.stop:
                for block in blocks(len(columns), max(2, BLOCK_CELLS // height)):
                    part = file.read_row_group(group, [names[column] for column in columns[block]])
                    for at, cells in enumerate(part.take(rows[inside] - start).columns, block.start):
                        table[at, inside] = cells.to_numpy()
            start += height
        return table.T

    is_number = {kind: pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in set(schema.types)}
    words = {n: file.read([names[n]]).column(0) for n, kind in enumerate(schema.types) if not is_number[kind]}
    stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
    index = next((column for column in words if names[column] in stored_index), None)
    header = ["" if column == index else name for column, name in enumerate(names)]
    if index is not None:
        words[ROW_NAMES] = words[index]
    return read_columns(str(path), header, words, numeric, max(heights, default=0), request)


def read_parquet(path: Path, request: Request) -> Iterator[Block]:
    try:
        yield from _parquet_blocks(path, request)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as a Parquet table: {error}") from error
