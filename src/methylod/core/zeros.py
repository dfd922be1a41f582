"""Telling zeros that stand for missing betas from zeros that were measured."""

import numpy as np

from methylod.core.estimators.projection import project
from methylod.core.jit import Floats

# An array reads above 0.1 where a quarter of the DNA is methylated, and never exactly 0.
_METHYLATED, _NEAR_ZERO = 0.25, 0.1


def _outnumber(betas: Floats, expected: Floats, axis: int) -> np.ndarray:
    """Whether there are more zeros at methylated CpGs than measurement explains.

    Rounding, a variant or a poor reference gives small values too. Few reads give exact ones too, and more of
    them than zeros wherever most of the DNA is methylated.
    """
    ones = betas == 1
    methylated = expected > np.where(ones.any(axis=axis, keepdims=True), 0.5, _METHYLATED)
    explained = ones | ((betas != 0) & (betas <= _NEAR_ZERO))
    return np.asarray(((betas == 0) & methylated).sum(axis) > (explained & methylated).sum(axis))


def stand_ins(means: Floats, betas: Floats) -> np.ndarray:
    """Which of samples x CpGs are zeros for missing values. Each sample is judged by its own fit."""
    zeros = (betas == 0) & (betas > 0).any(axis=1, keepdims=True)  # Nothing but zeros is flagged by its fit.
    rows = np.flatnonzero(zeros.any(axis=1))
    expected = project(means, betas[rows], "one") @ means.T
    zeros[rows] &= _outnumber(betas[rows], expected, axis=1)[:, None]
    return zeros


def cohort_stand_ins(betas: Floats) -> np.ndarray:
    """The same without a reference: each CpG is judged by the other samples, and each sample by its CpGs."""
    zeros = betas == 0
    if len(rows := np.flatnonzero(zeros.any(axis=1))):
        # Zeros count towards the mean, or single reads would make every CpG look methylated.
        expected = np.nansum(betas, axis=0) / np.maximum((~np.isnan(betas)).sum(axis=0), 1)
        zeros[rows] &= _outnumber(betas[rows], expected[None], axis=1)[:, None]
    return zeros
