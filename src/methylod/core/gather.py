"""Copying a block of samples at a library's CpGs out of a larger matrix.

numpy's indexing and range check take 2 to 5 times as long, which slows a large fit by a quarter or more.
"""

import numpy as np

from methylod.core.jit import Floats, Integers, kernel


@kernel
def gather(
    matrix: np.ndarray, rows: Integers, columns: Integers, low: float, high: float, out: Floats
) -> Integers:
    """out = matrix[rows][:, columns], NaN where a column is -1. Counts each row's outside [low, high]."""
    if abs(matrix.strides[1]) <= abs(matrix.strides[0]):
        for i in range(len(rows)):
            sample = matrix[rows[i]]
            for j in range(len(columns)):
                out[i, j] = sample[np.uint64(columns[j])] if columns[j] >= 0 else np.nan
    else:  # Eight CpGs at a time fill whole cache lines on both sides.
        for first in range(0, len(columns), 8):
            for i in range(len(rows)):
                row = np.uint64(rows[i])
                for j in range(first, min(first + 8, len(columns))):
                    out[i, j] = matrix[row, np.uint64(columns[j])] if columns[j] >= 0 else np.nan
    outside = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        count = 0
        for j in range(len(columns)):
            count += (out[i, j] < low) | (out[i, j] > high)
        outside[i] = count
    return outside
