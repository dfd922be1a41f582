"""Writing tables so that users' text stays text in a spreadsheet."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from isal import igzip

# Spreadsheets run a cell that starts with one of these. Readers remove the apostrophe that guards it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The name that `guarded` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _text(cell: object) -> str:
    if isinstance(cell, bool | np.bool_):
        return str(cell).upper()  # R's read.csv takes "True" for text; pandas reads either.
    return guarded(cell) if isinstance(cell, str) else str(cell)


def _cells(column: pd.Series) -> pa.Array:
    """Numbers as they are, and all else as text. Floats that are all whole keep a ".0", to stay floats."""
    kind, values = column.dtype.kind, column.dropna().to_numpy()
    if kind in "iu" or (kind == "f" and (values != np.floor(values)).any()):
        return pa.array(column, from_pandas=True)
    codes, distinct = pd.factorize(column)
    texts = list(map(_text, distinct.tolist()))
    return pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()), mask=codes < 0)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A table as CSV, with its index only if that has a name. Missing values are empty."""
    table = table.reset_index(allow_duplicates=True) if table.index.name else table
    names = [guarded(str(name)) for name in table.columns]
    columns = [_cells(column) for _, column in table.items()]
    texts = [text for own in columns if pa.types.is_dictionary(own.type) for text in own.dictionary.tolist()]
    # Arrow quotes all text or none, and always its header.
    is_plain = not _NEEDS_QUOTES.search("".join([*names, *texts]))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none") if is_plain else None
    sink = pa.BufferOutputStream()
    sink.write(f"{','.join(names)}\n".encode() if is_plain else b"")
    pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
    return sink.getvalue().to_pybytes()


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `csv_bytes`, gzipped if the name ends in .gz."""
    data = csv_bytes(table)
    path.write_bytes(igzip.compress(data, 1, mtime=0) if path.suffix == ".gz" else data)
