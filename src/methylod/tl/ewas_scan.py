"""One pass over all CpGs, in blocks and on threads, from memory or from a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import parallel
from methylod.core.stats.per_cpg import Fits, Model
from methylod.datamodel.matrix_columns import take_columns
from methylod.datamodel.probes import matrix_of
from methylod.datamodel.scale import check_betas
from methylod.errors import InputError, listed
from methylod.files import PathLike
from methylod.io.streaming import Stream, stream

LEAST_BETA = 0.001  # Keeps M-values finite.
_VALUES_A_READ = 1 << 24
_VALUES_A_TASK = 1 << 21


class Run(NamedTuple):
    """Some CpGs' betas in all `samples`, of which a study uses the `rows`."""

    betas: np.ndarray
    samples: pd.Index
    rows: np.ndarray

    def fit(self, model: Model) -> Fits:
        fits = model.fit(self.betas, self.rows)
        if fits.outside.any():
            check_betas(self.betas, self.samples)
        return fits

    def fit_m_values(self, model: Model) -> Fits:
        check_betas(self.betas, self.samples)
        inside = self.betas.clip(LEAST_BETA, 1 - LEAST_BETA, dtype=np.float64)
        return model.fit(np.log2(inside / (1 - inside)), self.rows)


# It gives named arrays, whose last axis is the run's CpGs.
Work = Callable[[Run], dict[str, np.ndarray]]


class Betas(NamedTuple):
    """Blocks of CpG names and their values, which have a row for each of the `samples`."""

    blocks: Iterable[tuple[pd.Index, np.ndarray]]
    samples: pd.Index


def betas_in(adata: AnnData, layer: str | None) -> Betas:
    """An AnnData's own values. Those in memory are not copied."""
    matrix = matrix_of(adata.layers, layer, lambda: adata.X)

    def blocks() -> Iterator[tuple[pd.Index, np.ndarray]]:
        is_plain = isinstance(matrix, np.ndarray) and not np.ma.isMaskedArray(matrix)
        if is_plain and matrix.dtype in (np.float32, np.float64):
            yield adata.var_names, np.asarray(matrix)
            return
        for part in parallel.blocks(adata.n_vars, max(1, _VALUES_A_READ // adata.n_obs)):
            yield adata.var_names[part], take_columns(matrix, np.arange(part.start, part.stop))

    return Betas(blocks(), adata.obs_names)


def betas_of(found: Stream) -> Betas:
    return Betas(((block.names, block.values) for block in found.blocks), found.obs.index)


def chosen_betas(adata: AnnData, path: PathLike | None, layer: str | None) -> Betas:
    """The file's values if there is one, or else the AnnData's."""
    if path is None:
        return betas_in(adata, layer)
    if (found := stream(path, layer=layer)).by_sample:
        raise InputError(
            f"{path} is stored sample by sample, so it cannot be read a few CpGs at a time. Make a store of "
            "it with ml.io.convert, and pass that."
        )
    return betas_of(found)


def _rows(available: pd.Index, samples: pd.Index) -> np.ndarray:
    if available.has_duplicates:
        repeated = listed(available[available.duplicated()].unique())
        raise InputError(f"Sample names are repeated: {repeated}. Give each sample its own name.")
    rows = available.get_indexer(samples).astype(np.int64)
    if (rows < 0).any():
        raise InputError(f"The betas lack these samples: {listed(samples[rows < 0])}. Leave them out first.")
    return rows


def scan(
    betas: Betas, samples: pd.Index, works: Sequence[Work]
) -> tuple[pd.Index, list[dict[str, np.ndarray]]]:
    """The CpGs, and what each work found at all of them in the `samples`."""
    rows, names, parts = _rows(betas.samples, samples), [], []

    def task(values: np.ndarray) -> list[dict[str, np.ndarray]]:
        return [work(Run(values, betas.samples, rows)) for work in works]

    for cpgs, values in betas.blocks:
        width = int(np.clip(_VALUES_A_TASK // len(values), 64, 4096))
        parts += parallel.each(task, [values[:, run] for run in parallel.blocks(len(cpgs), width)], "Fitting")
        names.append(cpgs)
    if not parts:
        raise InputError("The data hold no CpGs.")
    joined = [
        {name: np.concatenate([part.pop(name) for part in own], axis=-1) for name in list(own[0])}
        for own in zip(*parts, strict=True)
    ]
    return names[0].append(names[1:]), joined
