"""Counts of reads: Bismark coverage files and cytosine reports, and bedMethyl."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from methylod.datamodel.results import OK
from methylod.errors import InputError
from methylod.io import compression, dialect
from methylod.io.blocks import Block
from methylod.io.sequencing.coordinates import Sites, chromosome_key
from methylod.io.sheets.sample_names import file_sample
from methylod.io.text.line_filter import LONGEST_LINE, too_long
from methylod.io.text.prefetch import overlapped
from methylod.io.text.sniffing import Layout

OFF_TARGET = "few_cpgs_at_coordinates"
_BLOCK = 1 << 22
_NEAR = 100
_SHIFTS = (0, -1, 1)

# Each form's columns, by their count. Where there is an end, it is the position: it is the C's whether
# a file counts from 0 or 1, and the G's if the strands were merged.
_FORMS = {
    6: "chromosome - position - methylated unmethylated",  # Bismark coverage
    7: "chromosome position strand methylated unmethylated context -",  # Bismark cytosine report
    11: "chromosome - position - - strand - - - depth percent",  # ENCODE's bedMethyl
}
_MODKIT = "chromosome - position code - strand - - - depth - methylated"
_TEXT = pa.dictionary(pa.int32(), pa.string())
_TYPES = {"chromosome": _TEXT, "code": _TEXT, "strand": _TEXT, "context": _TEXT, "percent": pa.float64()}


def _blocks(layout: Layout) -> Iterator[tuple[int, bytes]]:
    """Whole lines, a few megabytes at a time, with the number of the first."""
    number = layout.first_line
    with compression.opened(layout.path) as stream:
        for _ in range(number - 1):
            stream.readline()
        while block := stream.read(_BLOCK):
            block += (rest := stream.readline(LONGEST_LINE))
            lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            if len(rest) == LONGEST_LINE:
                raise too_long(layout.path, number + int(lines))
            yield number, block
            number += int(lines)


def _parse(layout: Layout, number: int, block: bytes) -> pa.RecordBatch:
    cells = " ".join(layout.rows[0]).split()
    roles = {n: role for n, role in enumerate(_FORMS.get(len(cells), _MODKIT).split()) if role != "-"}
    if len(cells) > dialect.filled(layout.rows[0]):
        block = block.replace(b" ", b"\t")  # Earlier releases of modkit separate the last columns by spaces.
    names = [roles.get(n, str(n)) for n in range(max(len(cells), len(layout.rows[0])))]
    try:
        table = csv.read_csv(
            pa.py_buffer(block),
            # Arrow's errors name the line only without threads of its own.
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            csv.ParseOptions(delimiter=layout.separator, quote_char=False),
            csv.ConvertOptions(
                include_columns=list(roles.values()),
                column_types={role: _TYPES.get(role, pa.uint32()) for role in roles.values()},
                null_values=[],
            ),
        )
    except pa.ArrowInvalid as error:
        fault = re.sub(r"Row #(\d+)", lambda row: f"line {int(row[1]) + number - 1:,}", str(error))
        raise InputError(f"{layout.path} is truncated or has a bad row: {fault}") from error
    return pa.RecordBatch.from_arrays(
        [column.combine_chunks() for column in table.columns], table.column_names
    )


def _is(column: pa.DictionaryArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(column.dictionary, pattern).to_numpy(False)[column.indices.to_numpy()]


def _cytosines(batch: pa.RecordBatch, sites: Sites) -> list[np.ndarray]:
    """Sorted places, as in `Sites`, with their counts of methylated reads and of all reads."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    numbers = {role: column.to_numpy() for role, column in columns.items() if column.type != _TEXT}
    known = [
        sites.chromosomes.get(chromosome_key(name), -1)
        for name in columns["chromosome"].dictionary.to_pylist()
    ]
    places = (np.array(known, np.int64) << 32).take(columns["chromosome"].indices.to_numpy()) + numbers[
        "position"
    ]
    if "strand" in columns:
        places -= _is(columns["strand"], "-")
    depth = numbers["depth"] if "depth" in numbers else numbers["methylated"] + numbers["unmethylated"]
    methylated = np.rint(depth * numbers["percent"] / 100) if "percent" in numbers else numbers["methylated"]
    kept = depth > 0
    if "code" in columns:
        kept &= _is(columns["code"], "^(m|C|5mC)(,|$)")
    if "context" in columns:
        kept &= _is(columns["context"], "^CG$")
    if kept.all() and (places[1:] >= places[:-1]).all():
        return [places, methylated, depth]
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(places[rows], kind="stable")]
    return [places[rows], methylated[rows], depth[rows]]


def _inside(places: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.searchsorted(places, starts), np.searchsorted(places, ends, "right")


def _misplacement(reached: np.ndarray, near: np.ndarray, n_rows: int) -> str | None:
    """Why the coordinates cannot be those of this file, given which have reads at each of `_SHIFTS`."""
    exact, *shifted = reached.sum(axis=1)
    found = f"only {exact:,} of {reached.shape[1]:,} CpGs have reads at their coordinates"
    if max(shifted) > 1.5 * exact + 10:
        return f"{found}, but {max(shifted):,} do one base away. Give the 1-based position of the C"
    # In another build a CpG is hit only by chance, even where reads lie all around it.
    if exact < 0.1 * min(reached.shape[1], n_rows / 2) or exact < near.sum() / 3:
        return (
            f"{found}. The coordinates are probably of another genome build (hg19 or hg38) than the reads; "
            "if not, the sequencing covers too little of the library"
        )
    return None


def read_counts(layout: Layout, sites: Sites, min_depth: int) -> Block:
    """One sample, with both strands and all of a region's CpGs pooled."""
    methylated, depth, n_rows = np.zeros(len(sites.names)), np.zeros(len(sites.names)), 0
    reached, near = np.zeros((len(_SHIFTS), len(depth)), bool), np.zeros(len(depth), bool)
    for places, *counts in overlapped(
        lambda block: _cytosines(_parse(layout, *block), sites), _blocks(layout)
    ):
        if not len(places):
            continue
        n_rows += len(places)
        close = np.flatnonzero((sites.ends >= places[0] - _NEAR) & (sites.starts <= places[-1] + _NEAR))
        starts, ends = sites.starts[close], sites.ends[close]
        low, high = _inside(places, starts, ends)
        for total, count in zip((methylated, depth), counts, strict=True):
            running = np.zeros(len(count) + 1)
            np.cumsum(count, out=running[1:])
            total[close] += running[high] - running[low]
        for row, shift in enumerate(_SHIFTS):
            reached[row, close] |= np.less(*_inside(places, starts + shift, ends + shift))
        near[close] |= np.less(*_inside(places, starts - _NEAR, ends + _NEAR))
    fault = (
        _misplacement(reached[:, sites.is_cpg], near[sites.is_cpg], n_rows) if sites.is_cpg.any() else None
    )
    seen = np.flatnonzero(depth)
    betas = np.where(depth[seen] >= min_depth, methylated[seen] / depth[seen], np.nan)
    qc = {
        "status": [OFF_TARGET if fault else OK],
        "median_depth": [np.median(depth[seen]) if len(seen) else 0.0],
        "n_low_depth": [int(np.isnan(betas).sum())],
    }
    names = [sites.names[site] for site in seen]
    sample = file_sample(layout.path)
    return Block(
        str(layout.path), betas[None], [sample], names, scale="beta", qc=qc, fault=fault, by_sample=True
    )
