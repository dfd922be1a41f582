"""One pass over a whole genome's rows, which parses only their places and keeps the lines near a library."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from methylod.errors import InputError
from methylod.io import compression
from methylod.io.sequencing.recognition import LONGEST_ROW, CountsFile
from methylod.io.sequencing.sites import Places, chromosome_key
from methylod.io.text.prefetch import overlapped

TEXT = pa.dictionary(pa.int32(), pa.string())
_BLOCK = 1 << 22
_NOTE = re.compile(rb"(?m)^(#|track\s).*")
_NEAR = 100
# Rows from all over each block, so that a library's few rows need not settle the format alone.
_WITNESSES = 64
_MOST_ROWS_A_BASE = 100


class Lines(NamedTuple):
    """Some lines of a file, with their numbers and their chromosomes as in `Places`."""

    text: bytes
    numbers: np.ndarray
    chromosomes: np.ndarray


class Scan(NamedTuple):
    parts: list[Lines]
    near: np.ndarray  # for each window, whether any row lies within 100 bases
    n_rows: int


def columns_of(
    file: CountsFile,
    text: bytes,
    types: Mapping[int, pa.DataType],
    line_of: Callable[[int], int],
    missing: Sequence[str] = (),
) -> dict[int, pa.Array]:
    """The numbered columns of some lines. `line_of` gives a row's line in the file, for the message."""
    try:
        table = csv.read_csv(
            pa.py_buffer(text),
            # Arrow's errors name the row only without threads of its own.
            csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(file.width)))
            ),
            csv.ParseOptions(delimiter=file.separator.replace(" ", "\t")),
            csv.ConvertOptions(
                include_columns=list(map(str, types)),
                column_types={str(number): kind for number, kind in types.items()},
                null_values=list(missing),
            ),
        )
    except pa.ArrowInvalid as error:
        fault = re.sub(r"Row #(\d+)", lambda row: f"line {line_of(int(row[1]) - 1):,}", str(error))
        raise InputError(
            f"{file.path} is truncated or has a bad row: {fault}. Copy it again, or remove that line."
        ) from error
    return {number: column.combine_chunks() for number, column in zip(types, table.columns, strict=True)}


def _line_ends(block: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1


def _has_notes(block: bytes, ends: np.ndarray) -> bool:
    """Whether a line may be a comment or a track line, as where files were joined."""
    firsts = np.frombuffer(block, np.uint8).take(ends[:-1])
    return block.startswith((b"#", b"t")) or bool(((firsts == ord("#")) | (firsts == ord("t"))).any())


def _blocks(file: CountsFile) -> Iterator[tuple[int, bytes, np.ndarray]]:
    """Whole lines, a few megabytes at a time, with the number of the first and where each ends."""
    number = file.first_line
    with compression.opened(file.path) as stream:
        for _ in range(number - 1):
            stream.readline()
        while block := stream.read(_BLOCK):
            block += (rest := stream.readline(LONGEST_ROW))
            block = block if block.endswith(b"\n") else block + b"\n"
            ends = _line_ends(block)
            if len(rest) == LONGEST_ROW:
                raise InputError(
                    f"{file.path}, line {number + len(ends) - 1:,} is longer than {LONGEST_ROW:,} bytes, so "
                    "it is no row of counts. Copy the file again."
                )
            yield number, block, ends
            number += len(ends)


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """All of range(low[0], high[0]), range(low[1], high[1]) and so on."""
    sizes = high - low
    return np.arange(sizes.sum()) + np.repeat(high - np.cumsum(sizes), sizes)


def _nearby(places: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows inside any window, and the windows that have a row near them."""
    order = None if (places[1:] >= places[:-1]).all() else np.argsort(places, kind="stable")
    ascending = places if order is None else places[order]
    first = np.searchsorted(ends, ascending[0] - _NEAR)
    close = slice(first, np.searchsorted(starts, ascending[-1] + _NEAR, "right"))

    def within(margin: int) -> tuple[np.ndarray, np.ndarray]:
        low = np.searchsorted(ascending, starts[close] - margin)
        return low, np.searchsorted(ascending, ends[close] + margin, "right")

    rows = _between(*within(0))
    return rows if order is None else order[rows], first + np.flatnonzero(np.less(*within(_NEAR)))


def _sift(
    file: CountsFile, library: Places, number: int, block: bytes, ends: np.ndarray
) -> tuple[Sequence[Lines], np.ndarray, int]:
    block = block.replace(b" ", b"\t") if file.separator == " " else block
    if _has_notes(block, ends):
        block = _NOTE.sub(b"", block)
        ends = _line_ends(block)
    offsets = np.concatenate([[0], ends])
    filled = np.flatnonzero(np.diff(offsets) > len(b"\r\n"))  # Arrow passes over blank lines.
    if not len(filled):
        return [], filled, 0
    roles = file.formats[0].roles
    name, place = roles["chromosome"], next(roles[r] for r in ("end", "position", "offset") if r in roles)
    columns = columns_of(
        file, block, {name: TEXT, place: pa.uint32()}, lambda row: number + filled[min(row, len(filled) - 1)]
    )
    if len(columns[name]) != len(filled):
        raise InputError(
            f"{file.path} has a stray quotation mark or line break after line {number:,}. Copy it again."
        )
    known = [library.chromosomes.get(chromosome_key(each), -1) for each in columns[name].dictionary.tolist()]
    chromosomes = np.array(known, np.int64).take(columns[name].indices.to_numpy())
    rows, near = _nearby((chromosomes << 32) + columns[place].to_numpy(), *library.windows)
    rows = np.union1d(rows, np.linspace(0, len(filled) - 1, _WITNESSES).astype(np.intp))
    lines = pa.Array.from_buffers(pa.large_binary(), len(ends), [None, *map(pa.py_buffer, (offsets, block))])
    kept = lines.take(filled[rows])
    text = kept.buffers()[2][: kept.total_values_length].to_pybytes()
    return [Lines(text, number + filled[rows], chromosomes[rows])], near, len(filled)


def scan(file: CountsFile, library: Places) -> Scan:
    """The lines that lie at the library, in any order of rows and chromosomes, and a sample of the others."""
    parts: list[Lines] = []
    near, n_rows = np.zeros(len(library.windows[0]), bool), 0
    room = _MOST_ROWS_A_BASE * int((library.windows[1] - library.windows[0] + 1).sum())
    for lines, reached, count in overlapped(lambda block: _sift(file, library, *block), _blocks(file)):
        room -= sum(len(each.numbers) - _WITNESSES for each in lines)
        if room < 0:
            raise InputError(
                f"{file.path} has over {_MOST_ROWS_A_BASE} rows for each base of the library, the limit. "
                "Give a file with the counts of each cytosine in one row, not one of single reads."
            )
        parts += lines
        near[reached] = True
        n_rows += count
    return Scan(parts, near, n_rows)
