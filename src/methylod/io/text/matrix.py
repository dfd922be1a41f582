"""Delimited text matrices, in either orientation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from methylod.datamodel.probe_names import holds_probes
from methylod.datamodel.probes import texts
from methylod.errors import InputError, listed
from methylod.io import compression, dialect, tables
from methylod.io.blocks import Block, Request
from methylod.io.csv_output import unguarded
from methylod.io.numbers import STAND_IN, numbers
from methylod.io.sheets.sample_names import file_sample
from methylod.io.text import geo, line_filter
from methylod.io.text.parsing import cells_of, decode
from methylod.io.text.prefetch import overlapped
from methylod.io.text.sniffing import Layout

BATCH = 1 << 22
MOST_REPEATS = 200_000
_BLANK = dialect.BLANK.encode()


class Rows(NamedTuple):
    names: list[str]
    numbers: list[int]
    lines: list[bytes]  # without their breaks


def _check_ending(layout: Layout, number: int, line: bytes) -> None:
    where = f"{layout.path}, line {number:,}"
    if layout.geo_lines and not line.strip(_BLANK).lower().startswith(geo.TABLE_END):
        raise InputError(
            f"{where}: the file is truncated before {geo.TABLE_END.decode()}. Download it again."
        )
    fields = line.count(layout.separator.encode()) + 1
    is_row = not line.endswith((b"\n", b"\r")) or holds_probes([decode(_key(line, layout))])
    if fields < layout.width and is_row and not _is_note(line, layout):
        raise InputError(
            f"{where}: the last line has {fields:,} of {layout.width:,} fields, so the file is truncated. "
            "Download or write it again."
        )


def _is_note(line: bytes, layout: Layout) -> bool:
    """Whether a line is blank, a comment or GEO's end mark. A sample's name may start with "#", though."""
    text = line.strip(_BLANK)
    if text.startswith((b"!", b"#")):
        return line.count(layout.separator.encode()) < layout.width - 1 or text.lower() == geo.TABLE_END
    return not text


def _key(line: bytes, layout: Layout) -> bytes:
    separator, key = layout.separator, layout.key
    fields = line.split(None if separator == " " else separator.encode(), key + 1)[: key + 1]
    if any(field.count(b'"') % 2 for field in fields):
        cells = dialect.split(line.decode(errors="surrogateescape"), separator, str(layout.path))
        fields = [cell.encode(errors="surrogateescape") for cell in cells]
    return fields[key] if key < len(fields) else b""


def _batches(layout: Layout, request: Request, checked: bool) -> Iterator[dict[int, bytes]]:
    """The lines that may be wanted, by number, a few megabytes at a time."""
    may_name = line_filter.may_name(request.library, layout.separator, layout.key)
    batch: dict[int, bytes] = {}
    size, last = 0, (0, b"")
    for first, lines in line_filter.chunks(layout.path):
        if size >= (4 * request.cells if request.cells else BATCH):
            yield batch
            batch, size = {}, 0
        kept = np.flatnonzero(line_filter.are_filled(lines)) if request.probes is None else may_name(lines)
        kept = kept[kept >= layout.first_line - first]
        for number, line in zip((kept + first).tolist(), lines.take(kept).to_pylist(), strict=True):
            batch[number], size = line.rstrip(b"\r\n"), size + len(line)
        ending = (
            [len(lines) - 1]
            if line_filter.are_filled(lines[-1:])[0]
            else np.flatnonzero(line_filter.are_filled(lines))
        )
        last = (first + int(ending[-1]), lines[ending[-1]].as_py()) if len(ending) else last
    if checked:
        _check_ending(layout, *last)
    yield batch


def rows_of(layout: Layout, request: Request, checked: bool = False) -> Iterator[Rows]:
    """The rows that are asked for, in at least one batch. `checked` refuses a file that was cut short."""
    simple = re.compile(rb'("?)(\w[\w.:-]*)\1' + re.escape(layout.separator.encode())).match
    count = 0
    for batch in _batches(layout, request, checked):
        names = {}
        for number, line in batch.items():
            if layout.key == 0 and (found := simple(line)):  # Nearly every line, and several times quicker.
                names[number] = found[2].decode()
            elif not _is_note(line, layout):
                compression.decoded(key := _key(line, layout), layout.path, number)
                names[number] = unguarded(decode(key))
                if layout.transposed and not names[number]:
                    raise InputError(f"{layout.path}, line {number:,}: the sample has no name.")
        kept = np.array(list(names), int)[request.positions(list(names.values()))].tolist()
        count += len(kept)
        if request.probes is not None and count > MOST_REPEATS + 10 * len(request.probes):
            raise InputError(
                f"{layout.path} repeats the same probes in more than {MOST_REPEATS:,} rows. If it has a "
                "row for each probe and sample, reshape it to one row a probe and one column a sample."
            )
        yield Rows([names[number] for number in kept], kept, [batch[number] for number in kept])


@dataclass
class _TextTable(tables.Table):
    layout: Layout

    def preview(self, column: int) -> list[str]:
        return [row[column] for row in self.layout.rows if column < len(row)]

    def row_names(self) -> pa.Array:
        return pa.concat_arrays([texts(rows.names) for rows in rows_of(self.layout, Request())])

    def _words(self, rows: Rows, columns: list[int]) -> list[list[str]]:
        if not columns:
            return []
        cells = cells_of(rows.lines, rows.numbers, self.layout, np.array(columns)).to_pylist()
        for at, cell in enumerate(cells):
            compression.decoded(cell, self.layout.path, rows.numbers[at // len(columns)])
        words = [decode(cell).replace(STAND_IN, self.layout.separator) for cell in cells]
        return [words[n :: len(columns)] for n in range(len(columns))]

    def parts(self, request: Request, numeric: np.ndarray, textual: list[int]) -> Iterator[tables.Part]:
        def parse(rows: Rows) -> tables.Part:
            def where(position: int) -> str:
                row, column = divmod(position, len(numeric))
                name = self.header[numeric[column]]
                return f"{self.source}, line {rows.numbers[row]:,} ({rows.names[row]}), column {name}"

            cells = cells_of(rows.lines, rows.numbers, self.layout, numeric).view(pa.large_string())
            values = numbers(cells, where).reshape(len(rows.lines), len(numeric))
            return tables.Part(
                texts(rows.names), values, self._words(rows, textual), np.array(rows.numbers, int)
            )

        batches = rows_of(self.layout, request, checked=True)
        # A line with a whole array's values takes 50 MB to parse, so those go one at a time.
        return map(parse, batches) if len(self.header) > 100_000 else overlapped(parse, batches)


def _header(layout: Layout) -> Sequence[str]:
    """The columns' names. A file of two columns needs none: it is one sample, as from the GDC."""
    names, path = layout.names, layout.path
    if not names and layout.width == 2:
        return ["", file_sample(path)]
    if layout.width < 2:
        raise InputError(f"{path} has one column. Separate columns by commas, tabs, semicolons or spaces.")
    are_betas = all(dialect.NUMBER.fullmatch(name) and name[:2] in ("0.", "0,") for name in names[1:9])
    if not names or (are_betas and not dialect.ID_HEADER.fullmatch(names[0])):
        raise InputError(f"{path}, line {layout.first_line}: the table has no header that names its columns.")
    filled = (n for n in range(layout.key + 1, len(names)) if not names[n])
    if unnamed := [n + 1 for n in filled if any(n < len(row) and row[n] for row in layout.rows)]:
        raise InputError(f"{path}: column {listed(unnamed)} has values but no name in the header.")
    return names


def read_text(layout: Layout, request: Request) -> Iterator[Block]:
    source = str(layout.path)
    if layout.transposed:
        if holds_probes([layout.names[layout.key]], request.library):
            raise InputError(f"{source} has no column that names the samples. Add one before the probes.")
        yield from tables.samples_in_rows(
            _TextTable(source, layout.names, layout.key, [], 0, layout), request
        )
        return
    first = layout.rows[0][: layout.width]
    textual = [n for n, cell in enumerate(first) if not dialect.has_fractions([cell])]
    table, phenotypes = _TextTable(source, _header(layout), layout.key, textual, 0, layout), None
    for block in tables.probes_in_rows(table, request):
        if phenotypes is None:
            phenotypes = geo.characteristics(layout.geo_lines, layout.separator, block.samples)
        yield replace(block, phenotypes=phenotypes)
