"""Fitting each purified array to a library that was made without it."""

import numpy as np

from methylod.core.jit import Floats, Integers


def held_out_equations(arrays: Floats, labels: Integers, trusted: np.ndarray) -> tuple[Floats, Floats]:
    """Each array's M'M and M'y, where M holds the means of the other `trusted` arrays.

    Both are NaN for an array that leaves its type without any. `arrays` has no missing values.
    """
    own = np.eye(labels.max() + 1)[labels]
    counts = own[trusted].sum(axis=0)
    profiles = own[trusted].T @ arrays[trusted] / counts[:, None]
    others = counts[labels] - trusted
    moves = (profiles[labels] - arrays) * (trusted / np.where(others > 0, others, np.nan))[:, None]
    crossed = (
        own[:, :, None] * (moves @ profiles.T + own * (moves**2).sum(axis=1, keepdims=True) / 2)[:, None]
    )
    projections = arrays @ profiles.T + own * (moves * arrays).sum(axis=1, keepdims=True)
    return profiles @ profiles.T + crossed + crossed.mT, projections
