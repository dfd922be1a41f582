"""All CpGs of an input, a block at a time, for work that must not hold the matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from methylod.datamodel.probes import canonical
from methylod.datamodel.results import READER_QC, checked_findings
from methylod.io._read import Source, arrives_in_files, blocks_of
from methylod.io.blocks import Block, Request, as_betas, joined, sample_table
from methylod.io.sheets.sample_sheets import Table, join_sheet
from methylod.options import Scale, check_choice


@dataclass
class Stream:
    """An input's samples, and its betas for one pass. One that arrives `by_sample` has neither."""

    obs: pd.DataFrame
    qc: pd.DataFrame  # as `obsm["array_qc"]`, but without `n_masked`, which is known only at the end
    blocks: Iterator[Block]
    by_sample: bool = False


def _replicates_together(blocks: Iterator[Block]) -> Iterator[Block]:
    """The same values, with each replicate held back until the last one of its probe has come."""
    first = next(blocks)
    every = canonical(first.all_names())
    expected = every[every.duplicated(keep=False)].value_counts()
    held: list[Block] = []
    for block in chain([first], blocks):
        block = joined([*held, block])
        keys = canonical(block.names)
        waits = np.asarray(keys.map(keys.value_counts()) < keys.map(expected))
        counted = None if block.masked is None else 0 * block.masked
        held = [replace(block.take(np.flatnonzero(waits)), masked=counted)] if waits.any() else []
        yield block.take(np.flatnonzero(~waits))


def beta_blocks(blocks: Iterator[Block], request: Request, cells: int) -> Iterator[Block]:
    """A reader's blocks of CpGs as betas, with at most about `cells` values in each."""
    for block in _replicates_together(blocks):
        betas = as_betas(block, request)
        width = max(1, cells // len(betas.samples))
        for start in range(0, len(betas.names), width):
            part = slice(start, start + width)
            depth = None if betas.depth is None else betas.depth[:, part]
            yield replace(betas, values=betas.values[:, part], names=betas.names[part], depth=depth, var=None)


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
    adata = adata if samples is None else join_sheet(adata, samples, sample_column)
    qc = checked_findings(adata.obsm.get(READER_QC), adata.obs_names)
    return Stream(adata.obs, qc, beta_blocks(chain([first], blocks), request, cells))
