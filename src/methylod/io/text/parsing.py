"""From lines of text to cells, and from cells to correctly rounded numbers, through Arrow."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from methylod.errors import InputError
from methylod.io.text import dialect
from methylod.io.text.sniffing import Layout

_MISSING = pa.array(sorted(dialect.MISSING), pa.large_string())
_STAND_IN = "\x1f"  # for a separator inside quotation marks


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
    safe = (cell.replace(separator, _STAND_IN) for cell in cells[: layout.width])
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
        line, extra = self.lines[row].rstrip(b"\r "), int(self.counts[row]) - self.layout.width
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
        if columns[-1] == shape[1] - 1:
            offsets[:, -1, 1] -= np.frombuffer(self.data, np.uint8)[ends[:, -1] - 1] == ord("\r")
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        both = pa.Array.from_buffers(pa.large_binary(), offsets.size - 1, buffers)
        return both.take(np.arange(0, offsets.size, 2))

    def texts(self, column: int) -> list[str]:
        cells = (decode(cell) for cell in self.cells(np.array([column])).to_pylist())
        return [cell.replace(_STAND_IN, self.layout.separator) for cell in cells]

    def values(self, columns: np.ndarray) -> np.ndarray:
        """The numbers in increasing `columns`, as lines x columns."""

        def where(position: int) -> str:
            row, column = divmod(position, len(columns))
            name = self.layout.names[columns[column]] if self.layout.names else columns[column] + 1
            key = self.texts(self.layout.key)[row]
            return f"{self.layout.path}, line {self.numbers[row]:,} ({key}), column {name}"

        cells = self.cells(columns).view(pa.large_string())
        return numbers(cells, where).reshape(len(self.lines), len(columns))


def decode(cell: bytes) -> str:
    text = cell.decode("utf-8-sig", errors="surrogateescape").strip()
    return text[1:-1].replace('""', '"').strip() if text.startswith('"') and text.endswith('"') else text


def _cast(cells: pa.Array) -> np.ndarray:
    present = (
        pc.if_else(pc.is_in(cells, _MISSING), None, cells)
        if pc.min(pc.binary_length(cells)).as_py() < 5
        else cells
    )
    return present.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _tidied(cells: pa.Array) -> pa.Array:
    """Without padding and quotation marks, and with decimal points. "<1E-16" is 1E-16 and "45%" is 0.45."""
    data = bytes(cells.buffers()[2] or b"")
    cells = pc.ascii_trim(cells, ' \t\r"<')
    for old, new in (
        (",", "."),
        (_STAND_IN, "."),
        ("\u2212", "-"),
        ("\u00a0", ""),
        (" %", "%"),
        ("%", "e-2"),
    ):
        if old.encode() in data:
            cells = pc.replace_substring(cells, old, new)
    return pc.ascii_trim(cells, " ") if b"<" in data else cells


def numbers(cells: pa.Array, where: Callable[[int], str]) -> np.ndarray:
    """Text as doubles, with NaN for missing values. `where` describes a position, for the message."""

    if not len(cells):
        return np.empty(0)
    try:
        _cast(cells[:64])  # Arrow goes on after a failure, slowly, so a few cells are tried first.
        return _cast(cells)
    except pa.ArrowInvalid:
        tidy = _tidied(cells)
    try:
        return _cast(tidy)
    except pa.ArrowInvalid:
        low, high = 0, len(tidy)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _cast(tidy.take(np.arange(low, middle)))  # pyarrow 17's if_else misreads a slice.
            low = middle
        except pa.ArrowInvalid:
            high = middle
    found = cells.view(pa.large_binary())[low].as_py().decode(errors="replace").strip()[:40]
    raise InputError(f"{where(low)}: {found!r} is not a number. Leave missing values empty or NA.")
