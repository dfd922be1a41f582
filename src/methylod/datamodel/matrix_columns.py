"""Reading some columns of a matrix, wherever it is kept, without loading the rest."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from methylod.parallel import blocks

BLOCK_CELLS = 1 << 20
READ_AHEAD = 4  # How many blocks may be read at once, where the storage makes that cheaper.
# A dense, sparse, HDF5, zarr or Dask matrix. These share no type.
Matrix: TypeAlias = Any


def take_columns(matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    """A copy of increasing `columns`, as dense floats."""
    if not (len(columns) and matrix.shape[0]):
        return np.empty((matrix.shape[0], len(columns)))
    is_csr_on_disk = hasattr(matrix, "to_memory") and getattr(matrix, "format", None) == "csr"
    if is_csr_on_disk or (hasattr(matrix, "chunks") and not hasattr(matrix, "compute")):
        return _by_chunks(matrix, columns)
    if getattr(matrix, "format", None) == "coo":
        matrix = matrix.tocsc()
    return floats(matrix[:, columns])


def floats(matrix: Matrix) -> np.ndarray:
    """Dense float32 or float64. A sparse matrix's empty cells are zeros; masked cells are missing."""
    matrix = matrix.compute() if hasattr(matrix, "compute") else matrix
    dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    if dense.dtype not in (np.float32, np.float64):
        dense = dense.astype(np.float64)
    return np.asarray(np.ma.filled(dense, np.nan))


def runs(columns: np.ndarray, width: int) -> list[slice]:
    """Slices of increasing `columns` that each stay within one stretch of `width` columns."""
    edges = np.flatnonzero(np.diff(columns // width, prepend=-1, append=-1))
    return [slice(first, last) for first, last in pairwise(edges)]


def _chunk_shape(matrix: Matrix) -> tuple[int, int]:
    """The cells that are stored together, so that reading one costs as much as reading all."""
    by_format = {"csr": (1, matrix.shape[1]), "csc": (matrix.shape[0], 1)}
    stored = getattr(matrix, "chunksize", None) or getattr(matrix, "chunks", None)
    return stored or by_format.get(getattr(matrix, "format", ""), (1, 1))


def _by_chunks(matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    """Selecting scattered columns on disk is slow, so whole stretches are read and thinned in memory."""
    height, width = getattr(matrix, "chunks", None) or (1, matrix.shape[1])
    taken = np.empty(
        (matrix.shape[0], len(columns)), np.float32 if matrix.dtype == np.float32 else np.float64
    )
    for run in runs(columns, width * max(1, BLOCK_CELLS // (width * matrix.shape[0]))):
        low, high = columns[run][0], columns[run][-1] + 1
        for rows in blocks(len(taken), height * max(1, BLOCK_CELLS // (height * width))):
            stretch = matrix[rows][:, low:high] if hasattr(matrix, "format") else matrix[rows, low:high]
            taken[rows, run] = floats(
                stretch[:, columns[run] - low] if high - low > len(columns[run]) else stretch
            )
    return taken


def tiles(matrix: Matrix, n_cpgs: int, cells: int | None, is_transposed: bool) -> list[tuple[slice, slice]]:
    """The samples and CpGs of each read of about `cells` values: all samples, unless the chunks forbid it."""
    whole, order = slice(None), -1 if is_transposed else 1
    (n_samples, _), (height, width) = matrix.shape[::order], _chunk_shape(matrix)[::order]
    if cells is None or not n_samples * n_cpgs:
        return [(whole, whole)]
    most = READ_AHEAD * cells
    if width * n_samples > max(READ_AHEAD * most, height * n_cpgs):
        return [(rows, whole) for rows in blocks(n_samples, max(1, most // n_cpgs))]
    step = max(1, most // n_samples)
    return [(whole, cpgs) for cpgs in blocks(n_cpgs, step // width * width or step)]


def take_tile(matrix: Matrix, samples: slice, cpgs: np.ndarray, is_transposed: bool) -> np.ndarray:
    """Samples x CpGs, from a matrix that may have the CpGs in its rows."""
    if not is_transposed:
        return take_columns(matrix if samples == slice(None) else matrix[samples], cpgs)
    return floats(matrix[cpgs, samples]).T if len(cpgs) else np.empty((matrix.shape[1], 0))


def in_memory(table: pd.DataFrame) -> pd.DataFrame:
    """`anndata.experimental.read_lazy` leaves obs and var on disk."""
    return table.to_memory() if hasattr(table, "to_memory") else table
