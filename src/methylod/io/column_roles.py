"""What the columns of a matrix hold: betas, signals, detection p-values or annotation.

A name only proposes a role. A sample may be called "Early detection", "Pancreas beta" or "pos", so the values
and the other columns must agree.
"""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from methylod.datamodel.probes import Names, texts
from methylod.datamodel.scale import HIGHEST
from methylod.errors import InputError, listed
from methylod.io import dialect
from methylod.io.blocks import Block
from methylod.io.numbers import numbers
from methylod.io.sheets.sample_names import file_sample, match_names
from methylod.options import DETECTION_P

log = logging.getLogger("methylod")

_MEASURES = {
    # GEO has "Detection Pval", "DetPvalue", "detP" and misspellings such as "DectionPvalue".
    "p": r"de[ct][a-z]{0,7}[ ._-]?p(?:[ ._-]?val(?:ue)?s?)?|p[ ._-]?val(?:ue)?s?|detection|"
    r"poobah(?:[ ._]?p(?:val(?:ue)?s?)?)?",
    "u": r"un[ ._-]?meth(?:ylated)?(?:[ ._]?(?:signal|intensity)s?)?|signal[ ._]?a",
    "m": r"meth(?:ylated)?(?:[ ._]?(?:signal|intensity)s?)?|signal[ ._]?b",
    "beta": r"(?:avg|average)[ ._]?beta|beta(?:[ ._]?values?)?",
}
_ANY = "|".join(f"(?P<{role}>{pattern})" for role, pattern in _MEASURES.items())
# R and pandas number repeated headers: "Detection.Pval.1".
_AFTER = re.compile(rf"(?i)(?P<sample>.*?)(?:^|[ ._:-]+)(?:{_ANY})(?:\.+\d+)?")
_JOINED = re.compile(rf"(?i)(?P<sample>.*?)[ ._:-]*(?:{_ANY})(?:\.+\d+)?")
_BEFORE = re.compile(rf"(?i)(?:{_ANY})[ ._:-]+(?P<sample>.+)")
_HINT = re.compile(r"(?i)de[ct]|val|meth|signal|beta|poobah")
_LONGEST_NAME = 200
_CHROMOSOME = r"chr|chrom|chromosome|seqnames"
_EVERYDAY_WORDS = r"pos|position|start|end|gene|symbol"
_ANNOTATION = re.compile(
    rf"(?i){_CHROMOSOME}|{_EVERYDAY_WORDS}|strand|mapinfo|genomic.coordinate|genome.build|(start|end)cpg|"
    r"gene.(id|name|type|symbol)|position.to.tss|ucsc.\w+|probeid.[ab]|address[ab].id|infinium.design.type|"
    r"enhancer|dhs|mask.general|__index_level_\d+__|unnamed\.+\d+"
)
_ROW_NUMBERS = re.compile(r"X(\.\d+)?|V1|\.\.\.\d+")
# A probe is detected at a far smaller p-value than this, and an array has few betas below it.
_SMALL = 0.05
_FEWEST_TO_JUDGE = 10


@dataclass
class Roles:
    """Each sample's columns. There are betas or signals; the others are empty. In `p`, -1 stands for none."""

    samples: list[str]
    beta: np.ndarray
    m: np.ndarray
    u: np.ndarray
    p: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        """Those that must be read, in increasing order."""
        every = np.unique(np.concatenate([self.beta, self.m, self.u, self.p]))
        return every[every >= 0]

    def of(self, some: slice) -> "Roles":
        return Roles(self.samples[some], self.beta[some], self.m[some], self.u[some], self.p[some])

    def block(self, table: np.ndarray, source: str, probes: Names) -> Block:
        """From a table of probes x `columns`. From signals, beta = M / (M + U), with no offset."""
        columns = self.columns

        def take(chosen: np.ndarray) -> np.ndarray:
            return table.T if np.array_equal(chosen, columns) else table.T[np.searchsorted(columns, chosen)]

        if len(self.beta):
            found = Block(source, take(self.beta), self.samples, probes)
        else:
            signals = np.maximum([take(self.m), take(self.u)], 0)  # Background subtraction can go below zero.
            with np.errstate(invalid="ignore"):
                _refuse_thousands(signals, source)
                found = Block(source, signals[0] / signals.sum(axis=0), self.samples, probes, scale="beta")
        if len(self.p):
            failed = (take(np.maximum(self.p, 0)) > DETECTION_P) & (self.p >= 0)[:, None]
            found.masked = (failed & ~np.isnan(found.values)).sum(axis=1)
            found.values = np.where(failed, np.nan, found.values)
        return found


def _refuse_thousands(signals: np.ndarray, source: object) -> None:
    """Signals written as 928 and 5,432 would be read as 928 and 5.432."""
    broken = signals[signals % 1 > 0]
    if len(broken) and broken.max() < 66 and 100 <= np.nanmax(signals) < 1000:
        raise InputError(f"{source}: the signals seem to have thousands separators. Save them without.")


def _parse(name: str) -> tuple[str, str, str]:
    """A column's sample, the role that its name proposes, and the words that propose it."""
    if len(name) > _LONGEST_NAME or not _HINT.search(name):
        return name, "", ""
    apart, joined = _AFTER.fullmatch(name) or _BEFORE.fullmatch(name), _JOINED.fullmatch(name)
    # "Jun Methylated" is not J's "un Methylated", but "S1Detection Pval" is S1's.
    found = joined if not apart or (apart["p"] and joined and joined["p"]) else apart
    if not found:
        return name, "", ""
    role = next(role for role in _MEASURES if found[role])
    return found["sample"], role, found[role].lower()


class _Header:
    """A table's columns, sorted by role as far as it is settled."""

    def __init__(self, names: Sequence[str], preview: Callable[[int], list[str]], source: str) -> None:
        self.names, self.preview, self.source = names, cache(preview), source
        self.having: dict[str, dict[int, str]] = {role: {} for role in ("", *_MEASURES)}  # column: sample
        self.words: dict[int, str] = {}

    def values(self, columns: Iterable[int]) -> np.ndarray:
        """The numbers in the previews of some columns."""
        cells = [
            cell for column in columns for cell in self.preview(column) if dialect.NUMBER.fullmatch(cell)
        ]
        return numbers(texts(cells), lambda _: self.source)

    def share_small(self, column: int, below: float = _SMALL) -> float:
        values = self.values([column])
        return float(np.mean((values >= 0) & (values < below))) if len(values) else np.nan

    def says(self, pattern: str, *roles: str) -> bool:
        return any(re.search(pattern, self.words[column]) for role in roles for column in self.having[role])

    def is_annotation(self, column: int, key: int, has_chromosome: bool) -> bool:
        name = self.names[column]
        is_known = dialect.ID_HEADER.fullmatch(name) or _ANNOTATION.fullmatch(name)
        if not (is_known or (column < key and _ROW_NUMBERS.fullmatch(name))):
            return False
        if re.fullmatch(f"(?i){_EVERYDAY_WORDS}", name) and not has_chromosome:
            values = self.values([column])
            if len(values) and np.abs(values).max() <= 100:  # Whole percentages, or betas of single reads.
                return False
        return not dialect.has_fractions(self.preview(column))

    def demote(self, role: str, column: int) -> None:
        del self.having[role][column]
        self.having[""][column] = self.names[column]

    def confirm_p_values(self) -> None:
        """P-values are small, unless the array failed. Then their name and place must leave no doubt."""
        proposed = dict(self.having["p"])
        samples = {sample for role in ("", "beta", "m") for sample in self.having[role].values()}
        # One column for each sample, of which some plainly hold p-values.
        are_regular = len(proposed) >= len(samples) > 0 and any(self.share_small(n) > 0.5 for n in proposed)
        for column, sample in proposed.items():
            is_placed = not sample or sample in samples
            says_p = "p" in self.words[column]
            if (is_placed and says_p) or (are_regular and (says_p or not self._neighbours_are_small(column))):
                continue
            if is_placed and np.median(self.values([column]).tolist() or [0]) > 1 - _SMALL:
                raise InputError(
                    f"{self.source}: the column '{self.names[column]}' is near 1, so it may hold detection "
                    "scores (1 - p) or a sample. Replace scores by p-values, or rename the sample."
                )
            if not self.share_small(column) > 0.5 or (not is_placed and self._neighbours_are_small(column)):
                self.demote("p", column)

    def _neighbours_are_small(self, column: int) -> bool:
        """Then the previewed CpGs are unmethylated, and small values say nothing."""
        plain = self.having[""]
        nearest = next((n for n in (column - 1, column + 1, *islice(plain, 1)) if n in plain), None)
        return nearest is not None and self.share_small(nearest) > 0.5

    def find_unnamed_p_values(self) -> None:
        """Every second column, or the second half, may hold p-values under a name that is not known here."""
        plain = sorted(self.having[""])
        half = len(plain) // 2
        if not plain or len(plain) % 2 or any(self.having[role] for role in _MEASURES):
            return
        for betas, others in ((plain[::2], plain[1::2]), (plain[:half], plain[half:])):
            pairs = [(self.names[a], self.names[b]) for a, b in zip(betas, others, strict=True)]
            is_named = all(sample in other for sample, other in pairs)
            says_p = all(
                re.fullmatch(r"(?i)[ ._-]p", other.replace(sample, "", 1)) for sample, other in pairs
            )
            if says_p:
                are_small = self.share_small(others[0]) > 0.5
            else:
                are_small = len(self.values(others[:1])) >= _FEWEST_TO_JUDGE and all(
                    self.share_small(b, DETECTION_P) >= 0.9 > 0.5 > self.share_small(a, DETECTION_P)
                    for a, b in zip(betas[:20], others, strict=False)
                )
            if are_small and is_named:
                log.info("Read columns such as '%s' as detection p-values.", pairs[0][1])
                for column, (sample, _) in zip(others, pairs, strict=True):
                    del self.having[""][column]
                    self.having["p"][column] = sample
                return
            if says_p or (are_small and half > 1):
                raise InputError(
                    f"{self.source}: columns such as '{pairs[0][1]}' may hold p-values or samples. Name each "
                    "'SAMPLE Detection Pval' if they are p-values; otherwise rename or reorder them."
                )

    def has_signals(self) -> bool:
        """Signals come in pairs, and pass 1. Controls called "x_methylated" and "x_unmethylated" do not."""
        plain, beta, m, u = (self.having[role] for role in ("", "beta", "m", "u"))
        if self.says("signal|intensity", "m", "u"):
            return True
        paired = set(m.values()) if sorted(m.values()) == sorted(u.values()) else set()
        if not paired:
            return False
        largest = self.values([*list(m)[:10], *list(u)[:10]]).max(initial=0)
        outnumber = any(paired) and len(paired) > len({*plain.values(), *beta.values()} - paired)
        return bool(largest > 100 * HIGHEST or (largest > HIGHEST and outnumber))

    def has_named_betas(self, signals: bool) -> bool:
        """Whether the columns that say "beta" are the samples, and the plain ones describe them."""
        plain, beta, m, u = (self.having[role] for role in ("", "beta", "m", "u"))
        if not beta or signals or not (plain or m or u):
            return bool(beta)
        owners = tuple(filter(None, beta.values()))
        strangers = (column for column, name in plain.items() if not name.startswith(owners))
        like_samples = sum(dialect.has_fractions(self.preview(column)) for column in strangers)
        return self.says("av|value", "beta") and like_samples < len(beta)

    def roles(self) -> Roles:
        plain, beta, m, u = (self.having[role] for role in ("", "beta", "m", "u"))
        absent, signals = np.array([], np.intp), self.has_signals()
        if self.has_named_betas(signals):
            return Roles(list(beta.values()), np.array(list(beta)), absent, absent, absent)
        if signals and not {*m.values(), *u.values()} <= set(plain.values()):
            partners = {sample: column for column, sample in u.items()}
            if unpaired := set(m.values()) ^ set(partners):
                raise InputError(
                    f"{self.source} has only one of the two signals of {listed(sorted(unpaired))}. Add the "
                    "other, or leave the sample out."
                )
            unmethylated = np.array([partners[sample] for sample in m.values()])
            return Roles(list(m.values()), absent, np.array(list(m)), unmethylated, absent)
        columns = sorted(plain if signals else plain | beta | m | u)
        return Roles([self.names[n] for n in columns], np.array(columns, np.intp), absent, absent, absent)

    def detection_columns(self, roles: Roles) -> np.ndarray:
        """A p-value column belongs to the sample that it names, or else to the one just before it."""
        columns, samples = list(self.having["p"]), list(self.having["p"].values())
        distinct = len(set(roles.samples)) == len(roles.samples)  # Repeats are refused later, by name.
        by_name = match_names(samples, roles.samples) if distinct else np.full(len(columns), -1)
        owners = {int(c): n for part in (roles.beta, roles.m, roles.u) for n, c in enumerate(part)}
        # In a table that opens with a bare p-value, each one precedes its sample.
        step = 1 if columns[0] < min(owners) else -1
        found = np.full(len(roles.samples), -1)
        for column, owner in zip(columns, by_name, strict=True):
            if owner >= 0:
                found[owner] = column
        for column, sample, owner in zip(columns, samples, by_name, strict=True):
            if owner >= 0:
                continue
            neighbour = owners.get(column + step, 0 if len(found) == len(columns) == 1 else -1)
            if neighbour >= 0 and found[neighbour] < 0:
                found[neighbour] = column
            elif not sample or (found < 0).any():
                raise InputError(
                    f"{self.source}: column {column + 1} ({self.names[column]}) holds detection p-values, "
                    "but of no sample that can be told. Name it 'SAMPLE Detection Pval', or pass --no-mask "
                    "(mask=False in Python)."
                )
        return found


def assign(
    names: Sequence[str],
    skipped: set[int],
    key: int,
    preview: Callable[[int], list[str]],
    mask: bool,
    source: str,
) -> tuple[Roles, list[str]]:
    """The roles of all columns but `key` and `skipped`, and the names of the columns that are left out.

    `preview` gives some cells of a column. A sample with no name is named after the source.
    """
    header = _Header(names, preview, source)
    has_chromosome = any(re.fullmatch(f"(?i){_CHROMOSOME}", name) for name in [*names[:50], *names[-50:]])
    for column, name in enumerate(names):
        if not (column == key or column in skipped or header.is_annotation(column, key, has_chromosome)):
            sample, role, header.words[column] = _parse(name)
            header.having[role][column] = sample
    header.confirm_p_values()
    header.find_unnamed_p_values()
    roles = header.roles()
    if not roles.samples:
        raise InputError(f"{source} has no column of betas or signals. Its columns are {listed(names)}.")
    used = {key, *roles.columns.tolist(), *(header.having["p"] if mask else ())}
    left_out = [name for n, name in enumerate(names) if n not in used and not dialect.UNNAMED.fullmatch(name)]
    roles.samples = [sample or file_sample(source) for sample in roles.samples]
    if mask and header.having["p"]:
        roles.p = header.detection_columns(roles)
    return roles, left_out
