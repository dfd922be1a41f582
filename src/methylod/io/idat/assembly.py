"""Choosing each array's manifest, and gathering the arrays' values into one matrix."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from methylod import __version__
from methylod.core.arrays import array_qc
from methylod.errors import InputError
from methylod.io.idat.layout import NEEDED_CONTROLS, Plan, control_addresses
from methylod.io.idat.manifests import Manifest
from methylod.io.idat.preprocess import Job, Outcome
from methylod.io.sample_rows import SampleRows


@dataclass(eq=False)
class Source:
    """A manifest with the probes wanted of it. Arrays of one type share one."""

    manifest: Manifest
    probes: tuple[str, ...] | None
    noob: bool
    mask: bool

    def __post_init__(self) -> None:
        table, controls = self.manifest.table, control_addresses(self.manifest.controls)
        for group in NEEDED_CONTROLS:
            if not len(controls[group]):
                raise InputError(
                    f"The manifest {self.manifest.source} lists no {group} controls. They are under "
                    "[Controls] at its end, so it may be cut short. Pass it as Illumina distributes it."
                )
        self.cpgs, self.snps = self.manifest.cpgs(self.probes), self.manifest.snps()
        design, a, b = (table[column].to_numpy() for column in ("design", "a", "b"))
        self.plan = Plan(
            design, a, b, controls, self.cpgs.positions, self.snps.positions, self.noob, self.mask
        )
        self.groups: slice | np.ndarray
        if self.probes is None:
            self.names, self.groups = self.cpgs.group_names, slice(None)
        else:
            is_there = self.cpgs.library >= 0
            self.names, self.groups = pd.Index(self.probes)[is_there], self.cpgs.library[is_there]
        pa.default_memory_pool().release_unused()  # Matching leaves over 100 MB that numpy cannot reuse.

    @cached_property
    def key(self) -> str:
        """Covers all that decides an outcome besides the array's own files."""
        settings = json.dumps([__version__, self.manifest.key, self.noob, self.mask]).encode()
        return hashlib.sha256(settings + self.plan.wanted.tobytes()).hexdigest()


# Callers go through a cohort plate by plate, and setting up again would add 60% to a call on four arrays.
source_for = lru_cache(maxsize=2)(Source)


def _union(
    names: Sequence[pd.Index], order: Sequence[str] | None = None
) -> tuple[pd.Index, list[slice | np.ndarray]]:
    """All the names, and where each list's stand among them."""
    if len(names) == 1:
        return names[0], [slice(None)]
    union = reduce(lambda left, right: left.union(right, sort=False), names)
    union = union if order is None else pd.Index(order).intersection(union, sort=False)
    return union, [union.get_indexer(own) for own in names]


class Assembly:
    """The cohort's matrices, which `add` fills one row at a time from any thread."""

    def __init__(self, size: int, sources: Sequence[Source], into: SampleRows | None = None) -> None:
        self.sources = sources
        self.names, self.columns = _union([source.names for source in sources], sources[0].probes)
        snps, self.snp_columns = _union([source.snps.group_names for source in sources])
        shape = size, len(self.names)
        if into is not None:
            into.reserve(size * len(self.names))
            into.names = self.names
        self.betas = np.full(shape, np.nan) if into is None else into
        self.detection_p = None if sources[0].mask or into is not None else np.full(shape, np.nan)
        self.genotypes = np.full((size, len(snps)), array_qc.NO_CALL, np.int8)

    def add(self, job: Job, outcome: Outcome) -> None:
        source, columns = self.sources[job.plan], self.columns[job.plan]
        for matrix, values in ((self.betas, outcome.betas), (self.detection_p, outcome.detection_p)):
            if matrix is not None and values.size:
                matrix[job.row, columns] = source.manifest.averaged(values, source.cpgs)[source.groups]
        if outcome.snp_betas.size:
            snp_betas = source.manifest.averaged(outcome.snp_betas, source.snps)
            self.genotypes[job.row, self.snp_columns[job.plan]] = array_qc.genotypes(snp_betas)
