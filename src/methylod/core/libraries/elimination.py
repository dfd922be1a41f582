"""Backward elimination: drop the CpGs without which a new mixture's error is expected to be lowest.

That error is the mean squared error on the training mixtures plus the variance that the CpGs' noise gives an
estimate. The first term alone soon reaches zero, and then says nothing of which CpGs to keep.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from methylod.core.jit import Floats, Integers
from methylod.core.libraries.training import Training

_POOLED_NOISE = 0.5  # A few mixtures measure a CpG's noise poorly, so each gets this share of the average.


def _noise(training: Training) -> Floats:
    """Each CpG's mean squared distance from the beta that the true fractions predict."""
    squares = np.ma.masked_invalid(training.betas - training.truth @ training.means.T) ** 2
    return squares.mean(axis=0).filled(squares.mean()) + _POOLED_NOISE * squares.mean()


def variances_without(means: Floats, noise: Floats) -> Floats:
    """The mean over types of the variance of least squares, with each CpG left out (Sherman and Morrison)."""
    influence = means @ np.linalg.pinv(means.T @ means, hermitian=True)
    covariance = (influence.T * noise) @ influence
    through = means @ covariance
    room = np.maximum(1 - np.einsum("jk,jk->j", influence, means), 1e-12)
    spread = np.einsum("jk,jk->j", influence, influence) * (np.einsum("jk,jk->j", through, means) - noise)
    total = np.trace(covariance) + (2 * np.einsum("jk,jk->j", through, influence) + spread / room) / room
    return total / means.shape[1]


def _batch(size: int) -> int:
    """One CpG at a time from small libraries, and more from large ones, where each matters little."""
    return ceil(max(size / 200, (size - 1000) / 20))


def eliminate(training: Training, sizes: Sequence[int]) -> list[Integers]:
    """The nested libraries of these sizes. A library does not depend on which other sizes are asked for."""
    library, noise = np.arange(len(training.means)), _noise(training)
    found: dict[int, Integers] = {}
    while len(found) < len(set(sizes)):
        costs = training.scores(library).rmse[:-1] ** 2
        costs += variances_without(training.means[library], noise[library])
        ranked = library[np.argsort(costs, kind="stable")]  # NaN, for a CpG that is needed, comes last.
        library = np.sort(ranked[_batch(len(ranked)) :])
        found |= {size: np.sort(ranked[-size:]) for size in sizes if len(library) < size <= len(ranked)}
    return [found[size] for size in sizes]
