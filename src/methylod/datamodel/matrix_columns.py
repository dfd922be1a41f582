"""Reading some columns of a matrix, wherever it is kept, without loading the rest."""

from itertools import pairwise
from typing import Any

import numpy as np

from methylod.parallel import blocks

BLOCK_CELLS = 1 << 21


def take_columns(matrix: Any, columns: np.ndarray) -> np.ndarray:
    """Increasing `columns` of a dense, sparse, HDF5, zarr or Dask matrix, as dense floats."""
    if not (len(columns) and matrix.shape[0]):
        return np.empty((matrix.shape[0], len(columns)))
    if hasattr(matrix, "compute"):
        return floats(matrix[:, columns].compute())
    if hasattr(matrix, "oindex"):
        return floats(matrix.oindex[:, columns])
    if hasattr(matrix, "read_direct"):
        return floats(_from_hdf5(matrix, columns))
    if hasattr(matrix, "to_memory") and matrix.format == "csr":
        return np.concatenate([floats(matrix[rows][:, columns]) for rows in _row_blocks(matrix)])
    if getattr(matrix, "format", None) == "coo":
        matrix = matrix.tocsc()
    return floats(matrix[:, columns])


def floats(matrix: Any) -> np.ndarray:
    """Dense float32 or float64. A sparse matrix's empty cells are zeros; masked cells are missing."""
    dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    if dense.dtype not in (np.float32, np.float64):
        dense = dense.astype(np.float64)
    return np.asarray(np.ma.filled(dense, np.nan))


def runs(columns: np.ndarray, width: int) -> list[slice]:
    """Slices of increasing `columns` that each stay within one stretch of `width` columns."""
    edges = np.flatnonzero(np.diff(columns // width, prepend=-1, append=-1))
    return [slice(first, last) for first, last in pairwise(edges)]


def _row_blocks(matrix: Any) -> list[slice]:
    return blocks(matrix.shape[0], max(1, BLOCK_CELLS // matrix.shape[1]))


def _from_hdf5(dataset: Any, columns: np.ndarray) -> np.ndarray:
    """HDF5's own selection of scattered columns is slow, so this goes by the way the cells are stored."""
    taken = np.empty((dataset.shape[0], len(columns)), dataset.dtype)
    offset = dataset.id.get_offset()
    if offset is not None and dataset.file.driver == "sec2" and dataset.file.mode == "r":
        for rows in _row_blocks(dataset):  # A map per block, or the pages touched would add up in memory.
            taken[rows] = np.memmap(dataset.file.filename, dataset.dtype, "r", offset, dataset.shape)[
                rows, columns
            ]
        return taken
    height, width = dataset.chunks or (1, dataset.shape[1])
    height *= max(1, BLOCK_CELLS // (height * width))
    for run in runs(columns, width):
        inside = columns[run]
        for rows in blocks(dataset.shape[0], height):
            taken[rows, run] = dataset[rows, inside[0] : inside[-1] + 1][:, inside - inside[0]]
    return taken


def in_memory(table: Any) -> Any:
    """`anndata.experimental.read_lazy` leaves obs and var on disk."""
    return table.to_memory() if hasattr(table, "to_memory") else table
