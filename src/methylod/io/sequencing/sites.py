"""A library's places in one genome build, and the stretches of the genome that cover them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

# Human chromosomes by their RefSeq and GenBank accessions, which are numbered 1 to 22, X and Y.
_ACCESSION = re.compile(r"\b(nc_0000|cm0006)(\d\d)\b")
_FIRST = {"nc_0000": 1, "cm0006": 63}
_HUMAN = dict(enumerate([*map(str, range(1, 23)), "x", "y"]))
_MITOCHONDRION = re.compile(r"mt|(nc_012920|j01415)(\.\d+)?")
# A row's place is at most this far from its CpG's, even with coordinates that are one base off.
_MARGIN = 2


@lru_cache(maxsize=1 << 12)
def chromosome_key(name: object) -> str:
    """One key for all names of a chromosome.

    >>> {chromosome_key(name) for name in ("chr1", 1.0, "NC_000001.11", "CM000663.2", "GRCh38_chr1")}
    {'1'}
    """
    key = re.sub(r"^((hg|grch)\d\d_+)?(chr)?0*(?=.)", "", str(name).strip().lower()).removesuffix(".0")
    if found := _ACCESSION.search(key):
        return _HUMAN.get(int(found[2]) - _FIRST[found[1]], key)
    return "m" if _MITOCHONDRION.fullmatch(key) else key


@dataclass(frozen=True)
class Sites:
    """Closed, 1-based intervals. That of a probe covers its CpG's two bases."""

    build: str  # empty if the coordinates do not say
    names: np.ndarray
    # With the chromosome's number in the upper 32 bits, so that one order covers the genome.
    starts: np.ndarray
    ends: np.ndarray
    is_cpg: np.ndarray


@dataclass(frozen=True)
class Places:
    """A library's sites in each genome build that is known for it."""

    builds: Sequence[Sites]
    chromosomes: Mapping[str, int]

    @cached_property
    def windows(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts and ends of disjoint intervals, in order, that cover the sites of every build."""
        starts = np.concatenate([sites.starts for sites in self.builds]) - _MARGIN
        order = np.argsort(starts)
        ends = np.maximum.accumulate(np.concatenate([sites.ends for sites in self.builds])[order]) + _MARGIN
        starts = starts[order]
        apart = starts[1:] > ends[:-1]
        return starts[np.r_[True, apart]], ends[np.r_[apart, True]]
