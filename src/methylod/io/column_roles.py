"""What the columns of a matrix hold: betas, signals, detection p-values or annotation."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from methylod.datamodel.probes import Names
from methylod.errors import InputError, listed
from methylod.io.blocks import Block
from methylod.io.dialect import ID_HEADER, has_fractions
from methylod.io.sheets.sample_names import file_sample, match_names
from methylod.options import DETECTION_P

log = logging.getLogger("methylod")


_MEASURES = {
    "p": r"detection[ ._]?p[ ._-]?(?:val(?:ue)?s?)?|det[ ._]?p(?:val)?|p[ ._-]?val(?:ue)?s?|detection|"
    r"poobah(?:[ ._]?p(?:val(?:ue)?s?)?)?",
    "u": r"un[ ._]?meth(?:ylated)?(?:[ ._]?(?:signal|intensity)s?)?|signal[ ._]?a",
    "m": r"meth(?:ylated)?(?:[ ._]?(?:signal|intensity)s?)?|signal[ ._]?b",
    "beta": r"(?:avg|average)[ ._]?beta|beta(?:[ ._]?values?)?",
}
_ANY = "|".join(f"(?P<{role}>{pattern})" for role, pattern in _MEASURES.items())
# R and pandas number repeated headers: "Detection.Pval.1".
_AFTER = re.compile(rf"(?i)(?P<sample>.*?)(?:^|[ ._:-]+)(?:{_ANY})(?:\.+\d+)?")
_BEFORE = re.compile(rf"(?i)(?:{_ANY})[ ._:-]+(?P<sample>.+)")
_HINT = re.compile(r"(?i)det|val|meth|signal|beta|poobah")
_ANNOTATION = re.compile(
    r"(?i)chr|chrom|chromosome|seqnames|pos|position|start|end|strand|mapinfo|genomic.coordinate|genome.build|"
    r"gene|(gene.)?symbol|gene.(id|name|type)|ucsc.\w+|probeid.[ab]|address[ab].id|infinium.design.type|"
    r"__index_level_\d+__|unnamed\.+\d+"
)
_ROW_NUMBERS = re.compile(r"X(\.\d+)?|V1|\.\.\.\d+")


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

    def of(self, samples: slice) -> "Roles":
        return Roles(
            self.samples[samples], self.beta[samples], self.m[samples], self.u[samples], self.p[samples]
        )

    def block(self, table: np.ndarray, source: str, probes: Names) -> Block:
        """From a table of probes x `columns`. From signals, beta = M / (M + U), with no offset."""
        columns = self.columns

        def take(chosen: np.ndarray) -> np.ndarray:
            return table.T if np.array_equal(chosen, columns) else table.T[np.searchsorted(columns, chosen)]

        if len(self.beta):
            found = Block(source, take(self.beta), self.samples, probes)
        else:
            signals = np.maximum([take(self.m), take(self.u)], 0)  # Background subtraction can go below zero.
            _refuse_thousands(signals, source)
            with np.errstate(invalid="ignore"):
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


def is_annotation(name: str) -> bool:
    return bool(ID_HEADER.fullmatch(name) or _ANNOTATION.fullmatch(name))


def _parse(name: str) -> tuple[str, str, str]:
    """A column's sample, its role, and the words that gave the role."""
    found = _HINT.search(name) and (_AFTER.fullmatch(name) or _BEFORE.fullmatch(name))
    if not found:
        return name, "", ""
    role = next(role for role in _MEASURES if found[role])
    return found["sample"], role, found[role].lower()


def describing(names: Sequence[str], key: int, preview: Callable[[int], list[str]]) -> set[int]:
    """The columns of annotation and of row numbers. One with fractions is a sample, even if called "pos"."""
    return {
        column
        for column, name in enumerate(names)
        if column != key and (is_annotation(name) or (column < key and _ROW_NUMBERS.fullmatch(name)))
        if not has_fractions(preview(column))
    }


def assign(names: Sequence[str], key: int, skipped: set[int], mask: bool, source: str) -> Roles:
    """The roles of all columns but `key` and `skipped`. A sample with no name is named after the source."""
    having: dict[str, dict[int, str]] = {role: {} for role in ("", *_MEASURES)}  # Samples by role and column.
    words: dict[str, set[str]] = {role: set() for role in having}
    for column, name in enumerate(names):
        if column != key and column not in skipped:
            sample, role, word = _parse(name)
            having[role][column] = sample
            words[role].add(word)
    plain, beta, m, u = (having[role] for role in ("", "beta", "m", "u"))

    # A sample may be called "Pancreas beta" or "control_methylated", so one word alone gives no role.
    paired = set(m.values()) if sorted(m.values()) == sorted(u.values()) and any(m.values()) else set()
    signals = bool(re.search("signal|intensity", " ".join(words["m"] | words["u"])))
    signals |= len(paired) > len({*plain.values(), *beta.values()} - paired)
    absent = np.array([], np.intp)
    stated = re.search("av|value", " ".join(words["beta"])) and (all(beta.values()) or m or having["p"])
    if beta and (signals or stated or not (plain or m or u)):
        roles = Roles(list(beta.values()), np.array(list(beta)), absent, absent, absent)
    elif signals and not {*m.values(), *u.values()} <= set(plain.values()):
        partners = {sample: column for column, sample in u.items()}
        if unpaired := set(m.values()) ^ set(partners):
            raise InputError(f"{source} has only one of the two signals of {listed(sorted(unpaired))}.")
        unmethylated = np.array([partners[sample] for sample in m.values()])
        roles = Roles(list(m.values()), absent, np.array(list(m)), unmethylated, absent)
    else:
        columns = sorted(plain if signals else plain | beta | m | u)
        roles = Roles([names[column] for column in columns], np.array(columns), absent, absent, absent)
        _refuse_bare_p(roles.samples, source)
        if left_out := [
            names[column] for column in sorted(skipped) if not ID_HEADER.fullmatch(names[column])
        ]:
            log.info("Left out columns that hold no betas: %s.", listed(left_out))
    if not roles.samples:
        raise InputError(f"{source} has no column of betas or signals. Its columns are {listed(names)}.")
    roles.samples = [sample or file_sample(source) for sample in roles.samples]
    if mask and having["p"]:
        roles.p = _detection_columns(roles, list(having["p"]), list(having["p"].values()), names, source)
    return roles


def _refuse_bare_p(samples: Sequence[str], source: str) -> None:
    pairs = list(zip(samples[::2], samples[1::2], strict=False))
    if pairs and all(second[:-2] == first and second[-1] in "pP" for first, second in pairs):
        raise InputError(
            f"{source}: columns such as '{samples[1]}' may hold p-values or samples. End their names in "
            "'Detection Pval' if they are p-values, or else rename them."
        )


def _detection_columns(
    roles: Roles, columns: list[int], samples: list[str], names: Sequence[str], source: object
) -> np.ndarray:
    """A p-value column belongs to the sample that it names, or else to the one just before it."""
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
                f"{source}: column {column + 1} ({names[column]}) holds detection p-values, but of no sample "
                "that can be told. Name it 'SAMPLE Detection Pval', or pass --no-mask."
            )
    return found
