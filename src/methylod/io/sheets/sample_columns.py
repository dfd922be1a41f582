"""Which column of a table names its samples. A doubt that could change the pairing is refused."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylod.datamodel import variables
from methylod.errors import InputError, listed
from methylod.io import dialect
from methylod.io.sheets.cells import CHIP_HEADERS, ROW_NAMES, SAMPLE_HEADERS, Cells, column_called, plain
from methylod.io.sheets.sample_names import match_names

log = logging.getLogger("methylod")

SENTRIX = "Sentrix_ID and Sentrix_Position"
IDENTIFIER = re.compile(
    r"(?i:(^|[^a-z])id$|name$|barcode|^(sample|donor|chip|slide|cell.?type)$)|[a-z]I[Dd]$"
)
_POSITION_HEADERS = ("sentrixposition", "sentrixpositiona", "array")
_SAMPLE = re.compile(
    r"(sample|specimen|array|idat|sentrix)(id|name|code|label|identifier|barcode)s?|samples?|specimen|"
    r"geoaccession|gsm(id)?|basename|idat|filename"
)
_PERSON = re.compile(r"(patient|participant|subject|individual|person|donor|proband)(id|no|nr|number)?")
_ANOTHER_SAMPLE = re.compile(
    r"(?i)match|pair|partner|twin|sib(ling)?(\b|_)|mother|father|parent|spouse|relative|replicate|duplicate|"
    r"control|previous|[\W_](of|to|with|as)$"
)
# How to choose a column.
BY_OPTION = "name it with --sample-column (sample_column= in Python)"
BY_RENAMING = "call it 'sample', and delete any other column of sample names"
_ROW_NUMBERS = re.compile(r"Unnamed: \d+(\.\d+)?|X(\.\d+)?|\.\.\.\d+|V1|index|level_0|(?i:row)")


class Claim(IntEnum):
    """How strongly a column says that it names the sample."""

    ROW_NUMBER = 0
    NONE = 1
    WEAK = 2
    SAMPLE = 3


class Pairing(NamedTuple):
    """Each sample's row or -1, by one column's `names`. A sample that it lists twice gets the first row."""

    column: str
    names: list[str]
    rows: np.ndarray
    claim: Claim

    @property
    def matched(self) -> int:
        return int((self.rows >= 0).sum())

    @property
    def fits(self) -> bool:
        """Whether it names most of the samples, or most of its rows are samples."""
        return 2 * self.matched > min(len(self.rows), len(self.names))


def names_in(column: pd.Series) -> list[str]:
    return list(map(variables.label_of, column.astype(object).where(column.notna(), "").tolist()))


def sentrix_keys(table: pd.DataFrame) -> list[str] | None:
    """Each row's `Sentrix_ID`_`Sentrix_Position`, if the sheet has both."""
    chip, position = column_called(table, *CHIP_HEADERS), column_called(table, *_POSITION_HEADERS)
    if chip is None or position is None:
        return None
    pairs = zip(names_in(table[chip]), names_in(table[position]), strict=True)
    return [f"{re.sub(r'[.,]0+$', '', a)}_{b}" if a and b else "" for a, b in pairs]


def claim_of(column: str, names: Sequence[str]) -> Claim:
    if column == SENTRIX or _SAMPLE.fullmatch(plain(column)):
        return Claim.SAMPLE
    # Row numbers start at 0 or 1, and keep some of their gaps and order when rows are dropped or sorted.
    if all(name.isdecimal() and len(name) < 8 for name in names):
        numbers = list(map(int, names))
        if _ROW_NUMBERS.fullmatch(column) and min(numbers) <= 1:
            return Claim.ROW_NUMBER
        if column == ROW_NAMES or numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            return Claim.NONE
    return (
        Claim.SAMPLE if column == ROW_NAMES else Claim.WEAK if plain(column) in ("id", "name") else Claim.NONE
    )


def usual_column(table: pd.DataFrame) -> str:
    """The column of names, as far as that can be told without the samples."""
    if called := column_called(table, *SAMPLE_HEADERS):
        return called
    first, *others = table.columns
    if first == ROW_NAMES and not all(map(str.isdigit, names_in(table[first]))):
        return first
    if called := column_called(table, "id", "name"):
        return called
    if others and claim_of(first, names_in(table[first])) == Claim.ROW_NUMBER:
        names = names_in(table[others[0]])
        is_text = not any(map(dialect.is_value, names)) and len(set(names)) == len(names)
        if is_text or IDENTIFIER.search(others[0]) or _PERSON.fullmatch(plain(others[0])):
            return others[0]
    return first


def header(table: pd.DataFrame, column: str | None) -> str:
    """The table's own spelling of the column that the user names, or else the usual one."""
    return usual_column(table) if column is None else variables.own_spelling(table, column)


def _pairing(samples: Sequence[str], column: str, names: list[str]) -> Pairing:
    firsts = {name: row for row, name in reversed(list(enumerate(names))) if name}
    rows = np.array([*firsts.values(), -1])[match_names(samples, firsts)]
    return Pairing(column, names, rows, claim_of(column, names))


def _candidates(samples: Sequence[str], table: pd.DataFrame, columns: Sequence[str]) -> list[Pairing]:
    """The columns that name some samples, and not by chance as ages or plates do where names are numbers."""
    found = []
    for column in columns:
        names = sentrix_keys(table) or [] if column == SENTRIX else names_in(table[column])
        is_likely = column in (SENTRIX, table.columns[0]) or is_meant(column) or IDENTIFIER.search(column)
        filled = [name for name in names if name]
        are_numbers = not is_likely and all(map(dialect.is_value, filled))
        if not filled or (are_numbers and 4 * len(set(filled)) < 3 * len(filled)):
            continue
        pairing = _pairing(samples, column, names)
        if pairing.fits or (pairing.matched and not are_numbers):
            found.append(pairing)
    return found


def _disagreement(one: Pairing, other: Pairing) -> int | None:
    """A sample to which the two give different rows, or whose row the other gives to another sample."""
    is_taken = (other.rows >= 0) | np.isin(one.rows, other.rows)
    return next(iter(np.flatnonzero((one.rows >= 0) & (one.rows != other.rows) & is_taken).tolist()), None)


def _near_misses(samples: Sequence[str], table: pd.DataFrame, columns: Sequence[str]) -> list[Pairing]:
    """What columns that say they name the sample would give but for spaces and punctuation."""
    squeezed = list(map(plain, samples))
    found = (
        _pairing(squeezed, name, list(map(plain, names_in(table[name])))) for name in columns if name in table
    )
    return [pairing for pairing in found if pairing.matched]


def _holders(samples: Sequence[str], table: pd.DataFrame, columns: Sequence[str]) -> list[Pairing]:
    """What columns would give whose cells hold the names, as P3 holds 3, and blood_A holds A."""
    wanted = set(samples)

    def held(name: str) -> str:
        parts = [*re.split(r"[\W_]+", name), *re.findall(r"[1-9]\d*$", name)]
        return "" if dialect.is_value(name) else next(filter(wanted.__contains__, parts), "")

    found = (_pairing(samples, name, list(map(held, names_in(table[name])))) for name in columns)
    return [each for each in found if each.fits and each.matched == sum(map(bool, each.names))]


def is_meant(column: str) -> bool:
    return bool(_SAMPLE.fullmatch(plain(column)) or _PERSON.fullmatch(plain(column)))


def _refuse_guess(samples: Sequence[str], cells: Cells, best: Pairing | None, remedy: str) -> None:
    """The only column that fits may be one that is there for another purpose."""
    table = cells.table
    doubt = None
    if best is None:
        if others := _candidates(samples, table, list(filter(_ANOTHER_SAMPLE.search, table))):
            doubt = f"the samples are named only in '{others[0].column}', which seems to point to other ones"
    elif not is_meant(best.column):
        counts = [str(row) for row in range(len(table) + 1)]
        is_counter = best.claim == Claim.ROW_NUMBER or best.names in (counts[1:], counts[:-1])
        if is_counter and (meant := [name for name in table if is_meant(name) and table[name].is_unique]):
            doubt = f"the samples are not in '{meant[0]}', only in '{best.column}', like row numbers"
    if doubt:
        raise InputError(
            f"{cells.source}: {doubt}. Add a column of the samples' own names, or if this one has them, "
            f"{remedy}."
        )


def _chosen(samples: Sequence[str], cells: Cells, choosing: str) -> Pairing | None:
    table = cells.table
    named = [SENTRIX, *(name for name in table if _SAMPLE.fullmatch(plain(name)) or name == ROW_NAMES)]
    found = _candidates(samples, table, named)
    if not any(each.fits and each.claim == Claim.SAMPLE for each in found):
        others = [name for name in table if name not in named and not _ANOTHER_SAMPLE.search(name)]
        found += _candidates(samples, table, others)
    if not found:
        _refuse_guess(samples, cells, None, choosing)
        return None
    best = max(found, key=lambda each: (each.claim == Claim.SAMPLE, each.fits, each.claim, each.matched))
    rivals = [each for each in found if each.claim >= best.claim or not best.fits]
    inexact = []
    if best.claim < Claim.SAMPLE:
        inexact += [each for each in _near_misses(samples, table, named) if each.claim == Claim.SAMPLE]
    if best.claim < Claim.WEAK and not is_meant(best.column):
        inexact += _holders(samples, table, [name for name in table if not _ANOTHER_SAMPLE.search(name)])
    for at, rival in enumerate([*rivals, *inexact]):
        if (sample := _disagreement(best, rival)) is not None:
            remedy = (
                f"Delete the wrong column, or choose one and {choosing}."
                if at < len(rivals)
                else f"Spell the names in '{rival.column}' as the data do. Then choose one and {choosing}."
            )
            raise InputError(
                f"{cells.source}: the columns '{best.column}' and '{rival.column}' both name samples, "
                f"and pair them with different rows, as for {samples[sample]}. {remedy}"
            )
    _refuse_guess(samples, cells, best, choosing)
    return best


def no_match(samples: Sequence[str], cells: Cells, column: str | None) -> InputError:
    column = header(cells.table, column)
    rounded = [key for key in sentrix_keys(cells.table) or [] if re.search(r"\d[eE]\+\d", key)]
    cause = (
        f"A spreadsheet has rounded its Sentrix IDs ({rounded[0]}); enter them again as text."
        if rounded
        else f"Its column '{column}' has {listed(names_in(cells.table[column]), 3)}. Give it "
        "a column 'sample' with the names that the data have."
    )
    return InputError(f"{cells.source} names none of the samples ({listed(samples, 3)}). {cause}")


def pair(
    samples: Sequence[str], cells: Cells, column: str | None = None, choosing: str = BY_OPTION
) -> Pairing | None:
    """The samples' rows by `column`, or by the one that names them; None if there is none.

    A column that says it names the sample is preferred, and row numbers serve only if nothing else fits.
    """
    if column is not None:
        column = header(cells.table, column)
        found: Pairing | None = _pairing(samples, column, names_in(cells.table[column]))
    else:
        found = _chosen(samples, cells, choosing)
    if found is None or not found.matched:
        return None
    uses = Counter(found.names)
    if repeated := [found.names[row] for row in found.rows if row >= 0 and uses[found.names[row]] > 1]:
        raise InputError(
            f"{cells.source} lists these samples more than once in '{found.column}': {listed(repeated)}. "
            "Keep one row for each."
        )
    if cells.separator is not None or found.column != ROW_NAMES:  # A DataFrame's index needs no mention.
        by = "its first column" if found.column == ROW_NAMES else f"'{found.column}'"
        log.info("%s is matched to the samples by %s.", cells.source, by)
    return found
