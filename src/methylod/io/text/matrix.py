"""Delimited text matrices, in either orientation."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from methylod.datamodel.probe_names import is_probe
from methylod.datamodel.variables import storable
from methylod.errors import InputError, listed
from methylod.io import compression, dialect
from methylod.io.blocks import Measured, Request
from methylod.io.csv_output import unguarded
from methylod.io.sheets.sample_names import file_sample
from methylod.io.sheets.sample_sheets import typed
from methylod.io.text import column_roles, geo, line_filter
from methylod.io.text.ahead import Scanning, plan_for
from methylod.io.text.parsing import Grid, decode
from methylod.io.text.prefetch import overlapped
from methylod.io.text.sniffing import ID_HEADER, Layout, check_sample_count

Rows = tuple[list[str], line_filter.Batch]  # names, and lines

_BLANK = dialect.BLANK.encode()


def _check_ending(layout: Layout, number: int, line: bytes, complete: bool) -> None:
    where = f"{layout.path}, line {number:,}"
    if layout.geo_lines and not line.strip(_BLANK).lower().startswith(geo.TABLE_END):
        raise InputError(
            f"{where}: the file is truncated before {geo.TABLE_END.decode()}. Download it again."
        )
    fields = line.count(layout.separator.encode()) + 1
    if (
        fields < layout.width
        and not _is_note(line, layout)
        and (not complete or is_probe(decode(_key(line, layout))))
    ):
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


def _named(batch: line_filter.Batch, layout: Layout) -> dict[int, str]:
    """The name of each line of a batch that is a row of the table, by position."""
    simple = re.compile(rb'("?)(\w[\w.:-]*)\1' + re.escape(layout.separator.encode())).match
    names = {}
    for row, line in enumerate(batch.lines):
        if layout.key == 0 and (found := simple(line)):  # Nearly every line, and several times quicker.
            names[row] = found[2].decode()
        elif not _is_note(line, layout):
            compression.decoded(key := _key(line, layout), layout.path, batch.numbers[row])
            names[row] = unguarded(decode(key))
    return names


def rows_of(layout: Layout, request: Request, ahead: Scanning | None = None) -> Iterator[Rows]:
    """The rows that are asked for, a batch at a time. The final batch has none, but tells the ending."""
    plan = plan_for(layout, request.probes)
    for batch in ahead.batches() if ahead and ahead.covers(plan) else line_filter.batches(plan):
        names = _named(batch, layout)
        rows = list(names)
        if plan.prefixes is not None and rows:
            rows = [rows[at] for at in request.positions(list(names.values())).tolist()]
        kept = line_filter.Batch(
            [batch.numbers[row] for row in rows], [batch.lines[row] for row in rows], batch.ending
        )
        yield [names[row] for row in rows], kept


def _parsed(
    layout: Layout, rows: Iterable[Rows], columns: np.ndarray, texts: list[int]
) -> tuple[list[str], np.ndarray, np.ndarray, list[list[str]]]:
    """The rows' names, line numbers, values in `columns` and cells in `texts`, parsed as they arrive."""

    def checked() -> Iterator[line_filter.Batch]:
        for batch_names, batch in rows:
            if batch.ending:
                _check_ending(layout, *batch.ending)
            names.extend(batch_names)
            numbers.extend(batch.numbers)
            check_sample_count(len(names) if layout.transposed else 0, layout.path)
            if batch.lines:
                yield batch

    def parse(batch: line_filter.Batch) -> tuple[np.ndarray, list[list[str]]]:
        grid = Grid(batch.lines, batch.numbers, layout)
        values = grid.values(columns) if len(columns) else np.empty((len(batch.lines), 0))
        return values, [grid.texts(column) for column in texts]

    names: list[str] = []
    numbers: list[int] = []
    cells: list[list[str]] = [[] for _ in texts]
    table, filled = np.empty((0, len(columns))), 0
    for values, words in overlapped(parse, checked()):
        start, filled = filled, filled + len(values)
        if filled > len(table):  # Grown in place, since joining the parts would hold the table twice.
            table.resize((filled + filled // 4, len(columns)), refcheck=False)
        table[start:filled] = values
        for known, more in zip(cells, words, strict=True):
            known.extend(more)
    table.resize((filled, len(columns)), refcheck=False)
    return names, np.array(numbers), table, cells


def _text_columns(layout: Layout) -> list[int]:
    """Columns of annotation: words in several of the first rows, and a number in none."""

    def holds_words(column: int) -> bool:
        cells = [
            row[column] for row in layout.rows if column < len(row) and row[column] not in dialect.MISSING
        ]
        return len(cells) > 1 and not any(map(dialect.NUMBER.fullmatch, cells))

    first = layout.rows[0][: layout.width]
    doubtful = [
        column for column, cell in enumerate(first) if not (cell[-1:].isdigit() and cell[0].isdigit())
    ]
    return [column for column in doubtful if column != layout.key and holds_words(column)]


def _header(layout: Layout) -> list[str]:
    """The columns' names. A file of two columns needs none: it is one sample, as from the GDC."""
    if not layout.names and layout.width == 2:
        return ["", file_sample(layout.path)]
    decimals = [
        name for name in layout.names[1:9] if dialect.NUMBER.fullmatch(name) and name[:2] in ("0.", "0,")
    ]
    if layout.width < 2:
        raise InputError(
            f"{layout.path} has one column. Separate columns by commas, tabs, semicolons or spaces."
        )
    if not layout.names or (
        len(decimals) == len(layout.names[1:9]) and not ID_HEADER.fullmatch(layout.names[0])
    ):
        raise InputError(
            f"{layout.path}, line {layout.first_line}: the table has no header that names its columns."
        )
    return layout.names


def _probes_in_rows(layout: Layout, request: Request, ahead: Scanning | None) -> Measured:
    header = _header(layout)
    if unnamed := [
        column + 1
        for column in range(layout.key + 1, layout.width)
        if not header[column] and any(column < len(row) and row[column] for row in layout.rows)
    ]:
        raise InputError(f"{layout.path}: column {listed(unnamed)} has values but no name in the header.")
    has_fractions = partial(dialect.has_fractions, layout.rows)
    skipped = {*_text_columns(layout), *column_roles.describing(header, layout.key, has_fractions)}
    found = column_roles.assign(header, layout.key, skipped, request.mask, str(layout.path))
    check_sample_count(len(found.samples), layout.path)
    names, lines, table, _ = _parsed(layout, rows_of(layout, request, ahead), found.columns, [])
    obs = geo.characteristics(layout.geo_lines, layout.separator, found.samples)
    return replace(found.measured(table, str(layout.path), names), lines=lines, obs=obs)


def _samples_in_rows(layout: Layout, request: Request) -> Measured:
    ends = {*range(min(layout.width, 200)), *range(max(0, layout.width - 200), layout.width)} - {layout.key}
    described = sorted(column for column in ends if not is_probe(layout.names[column], request.library))
    if len(described) > len(ends) / 2 and request.probes is not None and layout.width > 400:
        described = []  # These are other probes, whose names have no known form.
    columns = np.setdiff1d(request.positions(layout.names), [layout.key, *described])
    described = [column for column in described if not column_roles.is_annotation(layout.names[column])]
    samples, lines, table, cells = _parsed(layout, rows_of(layout, request), columns, described)
    if "" in samples:
        raise InputError(f"{layout.path}, line {lines[samples.index('')]:,}: the sample has no name.")
    if is_probe(layout.names[layout.key], request.library):
        raise InputError(f"{layout.path} has no column that names the samples. Add one before the probes.")
    obs = (
        storable(typed(dict(zip([layout.names[c] for c in described], cells, strict=True))))
        if cells
        else None
    )
    return Measured(str(layout.path), table, samples, [layout.names[c] for c in columns], obs=obs)


def read_text(layout: Layout, request: Request, ahead: Scanning | None = None) -> Measured:
    return _samples_in_rows(layout, request) if layout.transposed else _probes_in_rows(layout, request, ahead)
