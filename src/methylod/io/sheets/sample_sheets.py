"""Sample sheets: reading any small table, and joining one to the samples by name."""

import csv
import io
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import READER_QC
from methylod.datamodel.variables import label_of, storable
from methylod.errors import InputError, listed
from methylod.files import PathLike
from methylod.io import compression, dialect
from methylod.io.csv_output import unguarded
from methylod.io.sheets.sample_names import match_names

log = logging.getLogger("methylod")

Table: TypeAlias = PathLike | pd.DataFrame

LARGEST_SHEET = 1 << 28
_SAMPLE_COLUMNS = (
    "sample",
    "samplename",
    "sampleid",
    "samples",
    "geoaccession",
    "gsm",
    "basename",
    "id",
    "name",
)
_CHIP_COLUMNS = ("sentrixid", "sentrixbarcode", "sentrixbarcodea", "slide")
_POSITION_COLUMNS = ("sentrixposition", "sentrixpositiona", "array")
_IDENTIFIER = re.compile(
    r"(?i:(^|[^a-z])id$|name$|barcode|^(sample|donor|chip|slide|cell.?type)$)|[a-z]I[Dd]$"
)
# "-", "." and "none" can be real answers in a column of words.
_MISSING_WORDS = {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"}


def described(source: Table) -> str:
    return "The table" if isinstance(source, pd.DataFrame) else str(source)


def column_called(table: pd.DataFrame, *spellings: str) -> str | None:
    """The column with the first of these names, in any letter case and punctuation."""
    columns = {re.sub(r"[\W_]", "", str(name).lower()): name for name in reversed(table.columns)}
    return next((columns[spelling] for spelling in spellings if spelling in columns), None)


def sample_column(table: pd.DataFrame) -> str:
    return column_called(table, *_SAMPLE_COLUMNS) or table.columns[0]


def _column(cells: Sequence[str], keep_text: bool) -> pd.Series:
    """Numbers if every cell is plainly one. "007", a chip's barcode and the ambiguous "1,234" stay text."""
    present = {cell for cell in cells if cell not in dialect.MISSING}
    plain = r"[-+]?(0|[1-9]\d{0,8})?([.,]\d+)?(?<=\d)([eE][-+]?\d+)?"
    if present and not keep_text and all(re.fullmatch(plain, cell) for cell in present):
        commas = [cell for cell in present if "," in cell]
        if not commas or not all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
            values = pd.Series([float(c.replace(",", ".")) if c in present else np.nan for c in cells])
            return values.astype(np.int64) if all(cell.lstrip("+-").isdigit() for cell in cells) else values
    return pd.Series([None if cell in _MISSING_WORDS else unguarded(cell) for cell in cells])


def typed(columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """A frame from columns of text, in which identifiers stay text."""
    return pd.DataFrame(
        {name: _column(cells, bool(_IDENTIFIER.search(name))) for name, cells in columns.items()}
    )


def _rows(path: Path) -> dict[int, list[str]]:
    """The cells of each line that is not blank, by line number. Of an Illumina sheet, those under [Data]."""
    if compression.kind(path) != "text":
        raise InputError(f"{path} is not a text table. Save it as CSV.")
    with compression.opened(path) as stream:
        data = stream.read(LARGEST_SHEET + 1)
    if len(data) > LARGEST_SHEET:
        raise InputError(f"{path} is larger than {LARGEST_SHEET >> 20} MB, the limit for a sheet.")
    lines = io.StringIO(normalize("NFC", compression.decoded(data, path)), newline=None).readlines()
    marks = [n + 1 for n, line in enumerate(lines[:1000]) if line.strip(dialect.BLANK).lower() == "[data]"]
    skipped = marks[0] if marks else 0
    lines = [line.strip(" \n") + "\n" for line in lines[skipped:]]
    separator = dialect.separator_of([line for line in lines[:300] if line.strip(dialect.BLANK)])
    reader, rows, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), {}, skipped + 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\n") and reader.line_num == len(lines):
                raise csv.Error("a quoted cell never ends")
            if any(trimmed := [cell.strip() for cell in cells]):
                rows[start] = trimmed
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Check its quotation marks.") from error
    if len(rows) < 2:
        raise InputError(f"{path} has no rows of data under a header.")
    return rows


def _header_position(rows: list[list[str]]) -> int:
    """After any title. A title can hold a separator, so a row with a usual column name is preferred."""
    first = dialect.header_among(rows)
    known = {*_SAMPLE_COLUMNS[:3], *_CHIP_COLUMNS[:3], "celltype"}
    for position in range(first, min(first + 8, len(rows) - 1)):
        if known & {re.sub(r"[\W_]", "", cell.lower()) for cell in rows[position]}:
            return position
    return first


def _columns(path: Path) -> dict[str, list[str]]:
    """A text table's columns by name."""
    numbered = _rows(path)
    lines, rows = list(numbered), list(numbered.values())
    position = _header_position(rows[:300])
    header = [unguarded(name) for name in rows[position][: dialect.filled(rows[position])]]
    body = {
        line: row
        for line, row in zip(lines[position + 1 :], rows[position + 1 :], strict=True)
        if not (row[0].startswith("#") and sum(map(bool, row)) == 1 < len(header))
    }
    if not body:
        raise InputError(f"{path} has no rows of data under a header.")
    longer = [line for line, row in body.items() if dialect.filled(row) > len(header)]
    if longer and all(len(row) == len(header) + 1 for row in body.values()):
        # R's write.table gives the row names no header, and writes nothing after the header's last name.
        numbering = [row[0] for row in body.values()] == [str(n + 1) for n in range(len(body))]
        if numbering or header[0].lower() not in _SAMPLE_COLUMNS:
            header, longer = ["", *header], []
    shortest = min(len(header), max(map(len, body.values())))
    if ragged := longer or [line for line, row in body.items() if len(row) < shortest]:
        raise InputError(
            f"{path}, line {ragged[0]} has {len(body[ragged[0]])} fields where the header has {len(header)}. "
            "Give every row one field per column, and quote cells that hold the separator."
        )
    columns: dict[str, list[str]] = {}
    for column, name in enumerate(header):
        cells = [row[column] if column < len(row) else "" for row in body.values()]
        if name and columns.get(name, cells) != cells:
            raise InputError(f"{path} has two different columns called '{name}'. Rename one.")
        if name or any(cells):
            columns[name or f"Unnamed: {column}"] = cells
    return _with_row_names(columns)


def _with_row_names(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """A first column without a header is `sample`, unless it only numbers rows that another column names."""
    first, *others = columns
    if not first.startswith("Unnamed: "):
        return columns
    cells, rest = columns[first], {name: columns[name] for name in others}
    numbered = all(map(str.isdigit, cells))
    if column_called(pd.DataFrame(columns=others), "sample"):
        return rest if numbered else columns
    counted = numbered and [int(cell) - int(cells[0]) for cell in cells] == list(range(len(cells)))
    named_next = bool(others and _IDENTIFIER.search(others[0]) and "type" not in others[0].lower())
    return rest if counted and named_next else {"sample": cells} | rest


def read_sheet(source: Table) -> pd.DataFrame:
    """Read a small table as people save it: any usual separator, titles, empty rows, padding, decimal commas.

    An Illumina sample sheet is read from its `[Data]` line. The first column and identifiers (names, IDs,
    barcodes, anything with leading zeros) stay text. The result has a plain index; row names without a
    header, or a DataFrame's own index, become the column `sample`.
    """
    if isinstance(source, pd.DataFrame):
        table = source.rename(columns=lambda name: str(name).strip())
        numbered = pd.api.types.is_integer_dtype(table.index) and table.index.name is None
        if not numbered or column_called(table, *_SAMPLE_COLUMNS, *_CHIP_COLUMNS) is None:
            name = str(table.index.name or "sample")
            if not isinstance(table.index, pd.RangeIndex) and name not in table:
                table.insert(0, name, table.index.map(str))
        return table.reset_index(drop=True)
    columns = _columns(Path(source))
    first = next(iter(columns))
    return typed(columns).assign(**{first: _column(columns[first], keep_text=True)})


def _names(column: pd.Series) -> list[str]:
    return ["" if pd.isna(cell) else label_of(cell) for cell in column]


def sentrix_keys(table: pd.DataFrame) -> list[str] | None:
    """Each row's `Sentrix_ID`_`Sentrix_Position`, if the sheet has both."""
    chip, position = column_called(table, *_CHIP_COLUMNS), column_called(table, *_POSITION_COLUMNS)
    if chip is None or position is None:
        return None
    return [f"{a}_{b}" for a, b in zip(_names(table[chip]), _names(table[position]), strict=True)]


def rows_for(samples: Sequence[str], table: pd.DataFrame, source: str) -> tuple[np.ndarray, str | None]:
    """Each sample's row, or -1, by the column that names the most of them; and that column."""
    keys: dict[str | None, list[str] | None] = {sample_column(table): None, None: sentrix_keys(table)}
    keys |= dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]))
    best: tuple[np.ndarray, str | None] = (np.full(len(samples), -1), None)
    repeats = None
    for column, names in keys.items():
        try:
            rows = match_names(samples, names or [] if column is None else _names(table[column]))
        except InputError as error:
            repeats = repeats or InputError(f"{source}: {error}")
            continue
        if (rows >= 0).sum() > (best[0] >= 0).sum():
            best = rows, column
        if (rows >= 0).all():
            return best
    if repeats:
        raise repeats
    if (best[0] < 0).all():
        rounded = [key for key in keys[None] or [] if re.search(r"\d[eE]\+\d", key)]
        cause = (
            f"A spreadsheet has rounded its Sentrix IDs ({rounded[0]}); enter them again as text."
            if rounded
            else f"Its column '{sample_column(table)}' has {listed(_names(table[sample_column(table)]), 3)}."
        )
        raise InputError(f"{source} names none of the samples ({listed(samples, 3)}). {cause}")
    return best


def join_sheet(adata: AnnData, sheet: Table) -> AnnData:
    """Add a sheet's columns to `adata.obs` in place, joined by name, and list what is left unmatched.

    The key is whichever column names the most samples, or `Sentrix_ID`_`Sentrix_Position`.
    """
    table = read_sheet(sheet).drop_duplicates(ignore_index=True)
    chips = adata.obsm.get(READER_QC, {}).get("sentrix_id")
    try:
        rows, key = rows_for(list(adata.obs_names), table, described(sheet))
    except InputError:
        if chips is None or sentrix_keys(table) is None:
            raise
        # GEO renames IDATs, but each still records its chip and position.
        rows, key = rows_for(_names(chips), table, described(sheet))
    if (rows < 0).any():
        absent = adata.obs_names[rows < 0]
        log.warning("%d of %d samples are not in the sheet: %s.", len(absent), len(rows), listed(absent))
    if len(spare := table[key or sample_column(table)].drop(index=rows, errors="ignore")):
        log.info("%d rows of the sheet match no sample: %s.", len(spare), listed(spare))
    if key is not None and key.lower() == "sample":
        table = table.drop(columns=key)
    joined = storable(table.reindex(rows).set_axis(adata.obs_names))
    adata.obs = pd.concat([adata.obs.drop(columns=joined.columns, errors="ignore"), joined], axis=1)
    return adata
