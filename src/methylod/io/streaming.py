"""All CpGs of an input, a block at a time, for work that must not hold the matrix."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from methylod.core.zeros import cohort_stand_ins
from methylod.datamodel.probes import Names, canonical, could_be_replicates, texts
from methylod.datamodel.results import READER_QC, checked_findings
from methylod.io._read import Source, arrives_in_files, blocks_of
from methylod.io.blocks import Block, Request, as_betas, joined, sample_table
from methylod.io.sheets.sample_sheets import Table, join_sheet
from methylod.options import Scale, check_choice

log = logging.getLogger("methylod")

_MANY_REPEATS = 20


@dataclass
class Stream:
    """An input's samples, and its betas for one pass. One that arrives `by_sample` has neither."""

    obs: pd.DataFrame
    qc: pd.DataFrame  # as `obsm["array_qc"]`, but without `n_masked`, which is known only at the end
    blocks: Iterator[Block]
    by_sample: bool = False


def _replicates_together(blocks: Iterator[Block], every: pd.Index) -> Iterator[Block]:
    """The same values, with each replicate held back until the last one of its probe has come."""
    expected = every[every.duplicated(keep=False)].value_counts()
    held: list[Block] = []
    for block in blocks:
        block = joined([*held, block])
        keys = canonical(block.names)
        waits = np.asarray(keys.map(keys.value_counts()) < keys.map(expected))
        counted = None if block.masked is None else 0 * block.masked
        held = [replace(block.take(np.flatnonzero(waits)), masked=counted)] if waits.any() else []
        yield block.take(np.flatnonzero(~waits))


def _vouched(names: pa.Array, n_probes: int) -> bool:
    """Whether so many names, and so few, are repeated that a single block need not judge them."""
    counts = pc.value_counts(pc.utf8_lower(names))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if vouched := len(repeated) >= _MANY_REPEATS and could_be_replicates(repeated, n_probes):
        log.info("Averaging %d probes that are repeated, as EPICv2 replicates are.", len(repeated))
    return vouched


def beta_blocks(blocks: Iterator[Block], names: Names, request: Request) -> Iterator[Block]:
    """A reader's blocks of CpGs as betas. `names` are those of all the blocks."""
    every = canonical(names)
    request = replace(request, are_replicates=_vouched(texts(names), every.nunique()))
    for block in _replicates_together(blocks, every):
        yield as_betas(block, request)


def _for_analysis(
    blocks: Iterator[Block], names: Callable[[], Names], request: Request, cells: int
) -> Iterator[Block]:
    """With at most about `cells` values in each, and without zeros that stand for missing values."""
    dropped = 0
    for betas in beta_blocks(blocks, names(), request):
        if betas.depth is None and (zeros := cohort_stand_ins(betas.values)).any():
            betas.values, dropped = np.where(zeros, np.nan, betas.values), dropped + zeros.sum()
        width = max(1, cells // len(betas.samples))
        for start in range(0, len(betas.names), width):
            part = slice(start, start + width)
            depth = None if betas.depth is None else betas.depth[:, part]
            yield replace(betas, values=betas.values[:, part], names=betas.names[part], depth=depth, var=None)
    if dropped:
        log.warning(
            "Treated %d betas of exactly 0 as missing: an array cannot give 0 at a methylated CpG.", dropped
        )


def stream(
    source: Source,
    *,
    scale: Scale = "beta",
    samples: Table | None = None,
    sample_column: str | None = None,
    mask: bool = True,
    layer: str | None = None,
    cells: int = 1 << 22,
) -> Stream:
    """What `read` would give, as blocks of CpGs. A probe with replicates stands where its last one does."""
    check_choice("scale", scale, Scale)
    request = Request(scale=scale, mask=mask, layer=layer, cells=cells)
    if arrives_in_files(source) or (first := next(blocks := blocks_of(source, request))).by_sample:
        return Stream(pd.DataFrame(), pd.DataFrame(), iter(()), by_sample=True)
    adata = sample_table(replace(first, masked=None))
    adata = adata if samples is None else join_sheet(adata, samples, sample_column=sample_column)
    qc = checked_findings(adata.obsm.get(READER_QC), adata.obs_names)
    return Stream(adata.obs, qc, _for_analysis(chain([first], blocks), first.all_names, request, cells))
