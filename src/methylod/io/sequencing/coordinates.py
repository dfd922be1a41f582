"""Where a library's probes and regions lie on the genome."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from methylod.datamodel.probe_names import REGION, holds_probes
from methylod.datamodel.probes import match
from methylod.errors import InputError, listed
from methylod.io import compression, dialect
from methylod.io.blocks import Request
from methylod.io.sheets.sample_sheets import Table, column_called, described, read_sheet
from methylod.io.text.matrix import rows_of
from methylod.io.text.sniffing import sniff

_BUILDS = ("", "hg38", "hg19", "grch38", "grch37")
_CHROMOSOMES = ("chr", "chrom", "chromosome", "chrm", "cpgchrm", "seqnames")
_POSITIONS = ("pos", "position", "mapinfo", "genomiccoordinate")
_STARTS = ("start", "chromstart", "cpgbeg", "beg")
_ENDS = ("end", "chromend", "cpgend", "stop")


def chromosome_key(name: object) -> str:
    """One key for "chr1" and "1", and for "chrM" and "MT"."""
    key = str(name).strip().lower().removeprefix("chr").removesuffix(".0")
    return "m" if key == "mt" else key


@dataclass
class Sites:
    """Closed, 1-based intervals. That of a probe covers its CpG's two bases."""

    names: list[str]
    chromosomes: dict[str, int]
    # With the chromosome's number in the upper 32 bits, so that one order covers the genome.
    starts: np.ndarray
    ends: np.ndarray
    is_cpg: np.ndarray


def _table(source: Table, request: Request) -> pd.DataFrame:
    """The library's rows, indexed by probe. A manifest is large, so it is scanned like a matrix."""
    if isinstance(source, pd.DataFrame):
        table = read_sheet(source)
        named = (name for name in table if holds_probes(table[name].iloc[:200], request.library))
        return table.set_index(next(named, table.columns[0]))
    if compression.kind(Path(source)) != "text":
        raise InputError(f"{source} is not a text table of coordinates. Save it as CSV.")
    layout = sniff(Path(source), request.library)
    header = layout.names or (
        ["chr", "chromStart", "end"] if layout.key == 3 else ["probe", "chr", "start", "end"]
    )
    header = header[: layout.width]
    wanted = {
        spelling + build for spelling in _CHROMOSOMES + _POSITIONS + _STARTS + _ENDS for build in _BUILDS
    }
    columns = [n for n, name in enumerate(header) if column_called(pd.DataFrame(columns=[name]), *wanted)]
    probes, rows = [], []
    for batch in rows_of(layout, request):
        for name, number, line in zip(*batch, strict=True):
            cells = dialect.split(line.decode(errors="replace"), layout.separator, f"{source}, line {number}")
            probes.append(name)
            rows.append([cells[column] if column < len(cells) else "" for column in columns])
    return pd.DataFrame(rows, index=probes, columns=[header[column] for column in columns])


def _cytosines(table: pd.DataFrame, source: Table) -> tuple[pd.Series, pd.Series]:
    """Each probe's chromosome, and the 1-based position of its C."""
    for build in _BUILDS:
        chromosome, position, start, end = (
            column_called(table, *(spelling + build for spelling in spellings))
            for spellings in (_CHROMOSOMES, _POSITIONS, _STARTS, _ENDS)
        )
        if chromosome and (position or start):
            break
    else:
        raise InputError(
            f"{described(source)} needs the columns probe, chr and pos (the 1-based position of the C)."
        )
    first = pd.to_numeric(table[position or start], errors="coerce")
    if not position:
        spans_two = end and (pd.to_numeric(table[end], errors="coerce") - first).median() == 2
        if spans_two or column_called(table, "chromstart", "cpgbeg"):  # BED counts from 0.
            first = first + 1
    return table[chromosome], first


def locate(request: Request) -> Sites:
    """Regions say where they are; probes are looked up in the coordinates. Those without any are left out."""
    places: dict[str, tuple[object, int, int, bool]] = {}
    for name in request.probes or ():
        if region := REGION.fullmatch(name.strip()):
            places[name] = (region[1], int(region[2]), int(region[3] or int(region[2]) + 1), not region[3])
    if (coordinates := request.coordinates) is not None:
        chromosomes, positions = _cytosines(table := _table(coordinates, request), coordinates)
        mapped = np.flatnonzero(positions.between(1, 1 << 31) & chromosomes.notna())
        found = match(table.index[mapped], request.probes)
        rows = mapped[found.positions[found.firsts]]
        for name, chromosome, position in zip(
            found.group_names,
            chromosomes.to_numpy()[rows],
            positions.to_numpy()[rows].astype(np.int64).tolist(),
            strict=True,
        ):
            places[name] = (chromosome, position, position + 1, True)
        if not places:
            raise InputError(
                f"{described(coordinates)} has no position for {listed(request.probes or ['any probe'], 3)}."
            )
    elif not places:
        raise InputError(
            "Sequencing files hold positions, not probes. Pass --coordinates (coordinates= to ml.io.read) "
            "with a table of probe, chr and pos in the reads' genome build, or use a reference of regions."
        )
    chromosome_names, starts, ends, is_cpg = zip(*places.values(), strict=True)
    codes, keys = pd.factorize(np.array([chromosome_key(name) for name in chromosome_names], dtype=object))
    offsets = codes.astype(np.int64) << 32
    return Sites(
        list(places),
        {key: n for n, key in enumerate(keys)},
        offsets + starts,
        offsets + ends,
        np.array(is_cpg),
    )
