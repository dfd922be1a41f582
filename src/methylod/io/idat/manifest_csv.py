"""Illumina's manifest CSV: a heading, then the [Assay] table of probes, then the [Controls] rows."""

import csv
import json
import logging
import re
import zipfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from methylod.errors import InputError, listed
from methylod.io import compression

log = logging.getLogger("methylod")

# The largest manifest, EPICv2's, has under a million probes.
MOST_PROBES, MOST_BYTES = 5_000_000, 5 * 10**9
DESIGNS = TYPE_II, TYPE_I_GREEN, TYPE_I_RED = 0, 1, 2

_CHUNK = 1 << 22
_REQUIRED = ("IlmnID", "Name", "AddressA_ID", "AddressB_ID", "Infinium_Design_Type", "Color_Channel")
# Our name for an optional column, and Illumina's names for it, of which the first present is taken.
ANNOTATIONS = {
    "island": ("Relation_to_UCSC_CpG_Island", "Relation_to_Island"),
    "genes": ("UCSC_RefGene_Name",),
    "regions": ("UCSC_RefGene_Group",),
    "gencode_genes": ("GencodeV41_Name",),
    "gencode_regions": ("GencodeV41_Group",),
    "enhancer": ("Phantom5_Enhancers", "Enhancer", "450k_Enhancer"),
    "dnase": ("DNase_Hypersensitivity_NAME", "DHS"),
}
# The first pair is hg19 on the 450K and EPIC, and hg38 on EPICv2 and MSA. Some add the other build.
COORDINATES = ("CHR", "MAPINFO", "Genome_Build", "CHR_hg38", "Start_hg38", "End_hg38", "CHR_37", "MAPINFO_37")
_CONTROLS = re.compile(rb'\n"?\[controls\]', re.IGNORECASE)


def _largest_csv(archive: zipfile.ZipFile) -> str:
    """Illumina's archives hold notes and lists of changes beside the manifest."""
    files = sorted(archive.infolist(), key=lambda one: (one.filename.lower().endswith(".csv"), one.file_size))
    if not files:
        raise zipfile.BadZipFile("the archive is empty")
    return files[-1].filename


def _header(stream: IO[bytes], path: Path) -> tuple[list[str], str]:
    """The column names in lower case, and the separator."""
    for line in islice(iter(lambda: stream.readline(1 << 16), b""), 100):
        text = line.decode("utf-8-sig", "replace").lower()
        if found := re.match(r'\s*"?ilmnid"? *([,;\t])', text):
            names = [name.strip(' "') for name in text.strip("\r\n").split(found[1])]
            if absent := [name for name in _REQUIRED if name.lower() not in names]:
                raise InputError(f"The manifest {path} lacks the columns {listed(absent)}.")
            return names, found[1]
    raise InputError(
        f"{path} is not an Illumina manifest: no line near its top starts with the column IlmnID. "
        "Pass the manifest as Illumina distributes it: the CSV file, not the .bpm file."
    )


def _columns(rows: bytes, names: list[str], separator: str, wanted: dict[str, str]) -> pa.Table:
    """The wanted columns as text. Spreadsheets drop empty cells from the ends of rows."""
    ragged: list[str] = []

    def pad(row: pyarrow.csv.InvalidRow) -> str:
        text, missing = row.text, row.expected_columns - row.actual_columns
        if missing < 0 and not text.endswith(separator * -missing):
            return "error"
        ragged.append(text + separator * missing if missing > 0 else text[:missing])
        return "skip"

    def read(data: bytes, mend: Callable[[pyarrow.csv.InvalidRow], str] | None) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=mend),
            pyarrow.csv.ConvertOptions(
                include_columns=list(wanted.values()),
                column_types=dict.fromkeys(wanted.values(), pa.string()),
                strings_can_be_null=True,
            ),
        ).rename_columns(list(wanted))

    table = read(rows, pad)
    return pa.concat_tables([table, read("\n".join(ragged).encode(), None)]) if ragged else table


def _probes(text: pa.Table) -> pa.Table:
    """Names, designs and addresses. The design is -1 where a row does not say how to read its probe."""

    def among(column: str, *values: str) -> np.ndarray:
        return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text[column])), pa.array(values)).to_numpy()

    def address(column: str) -> np.ndarray:
        numbers = pc.utf8_lpad(pc.utf8_trim_whitespace(text[column]), 1, "0").cast(pa.float64())
        return numbers.cast(pa.int32()).fill_null(0).to_numpy()

    text = text.filter(text["Name"].is_valid())
    a, b = address("AddressA_ID"), address("AddressB_ID")
    one = among("Infinium_Design_Type", "i", "1") & (a > 0) & (b > 0)
    two = among("Infinium_Design_Type", "ii", "2") & (a > 0)
    green, red = among("Color_Channel", "grn", "green"), among("Color_Channel", "red")
    names = {"id": text["IlmnID"].fill_null(""), "name": pc.utf8_trim_whitespace(text["Name"])}
    snp = pc.starts_with(names["name"], "rs", ignore_case=True)
    design = np.select([two, one & green, one & red], DESIGNS, -1).astype(np.int8)
    optional = (*ANNOTATIONS, *COORDINATES)
    annotations = {name: text[name].fill_null("") for name in optional if name in text.column_names}
    return pa.table({**names, "snp": snp, "design": design, "a": a, "b": b, **annotations})


def _controls(section: bytes, separator: str) -> list[tuple[int, str, str]]:
    """Each control's address, type and name."""
    rows = csv.reader(section.decode("utf-8", "replace").upper().splitlines(), delimiter=separator)
    cells = ([cell.strip() for cell in [*row, "", "", "", ""][:4]] for row in rows)
    return [(int(first), kind, name) for first, kind, _, name in cells if re.fullmatch(r"\d{1,10}", first)]


def _sections(stream: IO[bytes], path: Path) -> tuple[list[pa.Table], list[tuple[int, str, str]]]:
    names, separator = _header(stream, path)
    wanted = {name: name.lower() for name in _REQUIRED}
    wanted |= {name: name.lower() for name in COORDINATES if name.lower() in names}
    for ours, theirs in ANNOTATIONS.items():
        if present := [name.lower() for name in theirs if name.lower() in names]:
            wanted[ours] = present[0]
    parts: list[pa.Table] = []
    while chunk := stream.read(_CHUNK) + stream.readline(_CHUNK):
        end = _CONTROLS.search(b"\n" + chunk) if b"[" in chunk else None
        if (rows := chunk[: end.start()] if end else chunk).strip():
            parts.append(_probes(_columns(rows, names, separator, wanted)))
        if sum(map(len, parts)) > MOST_PROBES or stream.tell() > MOST_BYTES:
            raise InputError(f"{path} is too large for a manifest: over {MOST_PROBES:,} probes or 5 GB.")
        if end:
            return parts, _controls(chunk[end.start() :] + stream.read(_CHUNK), separator)
    return parts, []


def parse(path: Path) -> pa.Table:
    """One row per probe, with the controls as JSON in the metadata. Replicates share a name, not an id."""
    try:
        with compression.opened(path, _largest_csv) as stream:
            parts, controls = _sections(stream, path)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"The manifest {path} is damaged ({error}). Get it from Illumina again.") from error
    except OSError as error:
        raise InputError(f"The manifest {path} cannot be read: {error.strerror or error}.") from error
    if not sum(map(len, parts)):
        raise InputError(f"The manifest {path} lists no probes.")
    table = pa.concat_tables(parts)
    if unusable := table["name"].filter(pc.less(table["design"], 0)).to_pylist():
        found = f"{len(unusable):,} probes of {path} lack an address, a design type (I or II) or a colour"
        if len(unusable) > 0.01 * len(table):
            raise InputError(f"{found}: {listed(unusable, 3)}. Pass the manifest as Illumina distributes it.")
        log.info("%s, and are left out.", found)
        table = table.filter(pc.greater_equal(table["design"], 0))
    return table.replace_schema_metadata({"controls": json.dumps(controls)})
