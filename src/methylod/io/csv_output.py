"""Writing tables so that users' text stays text in a spreadsheet."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Spreadsheets run a cell that starts with one of these. Readers remove the apostrophe that guards it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The name that `guarded` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _quoted(text: str) -> str:
    text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(column: "pd.Series") -> Any:
    """A column as Arrow text. Arrow prints the shortest digits that read back to the same number."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype.kind in "fiu":
        numbers = pa.array(column, from_pandas=True)
        digits = numbers.cast(pa.large_string())
        if column.dtype.kind != "f":
            return digits
        whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 1e9))
        # "0.0", or a column of zeros would be read back as integers.
        return pc.if_else(whole, pc.binary_replace_slice(digits, 99, 99, ".0"), digits)
    codes, distinct = pd.factorize(column)
    texts = [_quoted(cell) if isinstance(cell, str) else str(cell) for cell in distinct.tolist()]
    return pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0))


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """A table as CSV, with its index only if that has a name. Missing values are empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from methylod.parallel import blocks, each

    table = table.reset_index(allow_duplicates=True) if table.index.name else table
    comma, newline = (pa.scalar(mark, pa.large_string()) for mark in ",\n")

    def lines(rows: slice) -> bytes:
        columns = [_cells(column) for _, column in table.iloc[rows].items()]
        joined = pc.binary_join_element_wise(*columns, comma, null_handling="replace")
        return (
            pc.binary_join(pa.LargeListArray.from_arrays([0, len(joined)], joined), newline)[0]
            .as_buffer()
            .to_pybytes()
        )

    header = ",".join(_quoted(str(name)) for name in table.columns).encode()
    return b"\n".join([header, *each(lines, blocks(len(table), 50_000), "Writing"), b""])


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write `csv_bytes`, gzipped if the name ends in .gz."""
    from isal import igzip

    data = csv_bytes(table)
    path.write_bytes(igzip.compress(data, 1, mtime=0) if path.suffix == ".gz" else data)
