"""From lines of text to cells, and from cells to correctly rounded numbers, through Arrow."""

import numpy as np
import pyarrow as pa

from methylod.errors import InputError
from methylod.io import dialect
from methylod.io.numbers import STAND_IN, numbers
from methylod.io.text.sniffing import Layout


def regular(line: bytes, number: int, layout: Layout) -> bytes:
    """The line with exactly the table's number of fields and no separator inside a field."""
    where, separator = f"{layout.path}, line {number:,}", layout.separator
    cells = dialect.split(line.decode(errors="surrogateescape"), separator, where)
    if len(cells) < layout.width or dialect.filled(cells) > layout.width:
        name = cells[layout.key] if layout.key < len(cells) else ""
        count = len(cells) if len(cells) < layout.width else dialect.filled(cells)
        raise InputError(
            f"{where} ({name[:40]}) has {count:,} fields where the table has {layout.width:,}. "
            "Mend this ragged row, or write the file again."
        )
    safe = (cell.replace(separator, STAND_IN) for cell in cells[: layout.width])
    return separator.join(safe).encode(errors="surrogateescape")


class Grid:
    """Lines of a table, from which any columns can be taken without touching the others."""

    def __init__(self, lines: list[bytes], numbers: list[int], layout: Layout) -> None:
        self.layout, self.numbers, self.lines = layout, numbers, lines
        self._index()
        # Most lines need no more. Quotation marks that hold a separator change a line's count of them.
        odd = np.flatnonzero(self.counts != layout.width)
        if len(odd):
            self.lines = list(lines)
            for row in odd.tolist():
                self.lines[row] = self._mended(row)
            self._index()

    def _mended(self, row: int) -> bytes:
        line, extra = self.lines[row].rstrip(b" "), int(self.counts[row]) - self.layout.width
        tail = self.layout.separator.encode() * extra
        if extra > 0 and line.endswith(tail) and line.count(b'"') <= 2 and self.layout.separator != " ":
            return line[:-extra]
        return regular(line, self.numbers[row], self.layout)

    def _index(self) -> None:
        separator = self.layout.separator.encode()
        self.data = separator.join([b"", *self.lines, b""])
        self.marks = np.flatnonzero(np.frombuffer(self.data, np.uint8) == separator[0])
        ends = np.cumsum(np.fromiter(map(len, self.lines), np.int64, len(self.lines)) + 1)
        self.counts = np.diff(np.searchsorted(self.marks, ends), prepend=0)

    def cells(self, columns: np.ndarray) -> pa.Array:
        """The cells of increasing `columns`, row by row, as bytes."""
        shape = (len(self.lines), self.layout.width)
        starts, ends = self.marks[:-1].reshape(shape), self.marks[1:].reshape(shape)
        unbroken = columns[-1] - columns[0] == len(columns) - 1
        chosen = slice(columns[0], columns[-1] + 1) if unbroken else columns
        # The cells and the gaps between them, alternately, form one array over the same bytes.
        offsets = np.empty((shape[0], len(columns), 2), np.int64)
        np.add(starts[:, chosen], 1, out=offsets[..., 0])
        offsets[..., 1] = ends[:, chosen]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        both = pa.Array.from_buffers(pa.large_binary(), offsets.size - 1, buffers)
        return both.take(np.arange(0, offsets.size, 2))

    def texts(self, column: int) -> list[str]:
        if not self.lines:
            return []
        cells = (decode(cell) for cell in self.cells(np.array([column])).to_pylist())
        return [cell.replace(STAND_IN, self.layout.separator) for cell in cells]

    def values(self, columns: np.ndarray) -> np.ndarray:
        """The numbers in increasing `columns`, as lines x columns."""

        def where(position: int) -> str:
            row, column = divmod(position, len(columns))
            name = self.layout.names[columns[column]] if self.layout.names else columns[column] + 1
            key = self.texts(self.layout.key)[row]
            return f"{self.layout.path}, line {self.numbers[row]:,} ({key}), column {name}"

        if not (self.lines and len(columns)):
            return np.empty((len(self.lines), len(columns)))
        cells = self.cells(columns).view(pa.large_string())
        return numbers(cells, where).reshape(len(self.lines), len(columns))


def decode(cell: bytes) -> str:
    text = cell.decode("utf-8-sig", errors="surrogateescape").strip()
    return text[1:-1].replace('""', '"').strip() if text.startswith('"') and text.endswith('"') else text
