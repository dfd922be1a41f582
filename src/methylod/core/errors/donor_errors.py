"""C_l: the second moments of the error when a new donor's pure sample of type l is fitted."""

from typing import NamedTuple

import numpy as np

from methylod.core.estimators.held_out import held_out_equations
from methylod.core.jit import Floats, Integers

# The donors behind a published library's means are not known; most have about this many a type.
USUAL_DONORS = 6
# Two types that are all but the same trade about half of their cells, and no more.
MOST_LEAK = 0.5


class Constants(NamedTuple):
    """Fitted on purified arrays by validation/fit_constants.py."""

    leak: float  # toward another type, per squared softness of the CpGs that separate the two
    contrast: float  # a stretch of the betas on the logit scale
    offset: float  # a shift of all betas
    coherence: float  # the correlation between CpGs' residuals
    distortion: float  # the weight of a sample's disagreement with an affine fit
    few_donors: float  # see `scarcity`
    prior_donors: float  # how many donors the prior is worth
    typical_precision: float  # of a real array's residuals


def prior(means: Floats, constants: Constants) -> Floats:
    """From the means alone, for a library of `USUAL_DONORS` donors a type.

    A half-methylated CpG marks a mixed population, whose make-up differs between donors. So a type leaks
    toward another by how soft their difference is: small gaps, at intermediate betas. Each donor's array is
    also stretched and shifted a little, which the library's geometry turns into errors.
    """
    n_types, influence = means.shape[1], np.linalg.pinv(means)
    # Betas count within the library's usual range, which is kept as wide as in the libraries fitted.
    low, high = min(np.quantile(means, 0.1), 0.3), max(np.quantile(means, 0.9), 0.85)
    level = ((means - low) / (high - low)).clip(0.02, 0.98)
    spread = level * (1 - level)
    stretch = constants.contrast * (high - low) * (influence @ (spread * np.log(level / (1 - level)))).T
    shift = constants.offset * influence.sum(axis=1)
    moments = np.einsum("la,lb->lab", stretch, stretch) + np.outer(shift, shift)
    for pure in range(n_types):
        gaps = np.abs(np.delete(means, pure, axis=1) - means[:, [pure]]) / (high - low)
        softness = spread[:, pure] @ gaps**2 / np.einsum("jk,jk,jk->k", gaps, gaps, gaps)
        moves = np.delete(np.eye(n_types), pure, axis=0) - np.eye(n_types)[pure]
        moves *= (constants.leak * softness[:, None] ** 2).clip(max=MOST_LEAK)
        moments[pure] += moves.T @ moves
    return moments


def held_out(arrays: Floats, labels: Integers) -> Floats:
    """Arrays x types: each array's unconstrained error against the others. 0 for a type's only array."""
    grams, projections = held_out_equations(arrays, labels, np.ones(len(arrays), bool))
    errors = projections - grams[np.arange(len(arrays)), labels]
    return np.einsum("iab,ib->ia", np.linalg.pinv(np.nan_to_num(grams)), np.nan_to_num(errors))


def scarcity(counts: Floats, constants: Constants) -> Floats:
    """The factor on C for types with so many donors, where `USUAL_DONORS` give 1.

    A mean of n donors is wrong by 1/n of a donor's variance. With fewer than usual, it also attenuates the
    estimates and flatters the markers chosen on it.
    """
    shortfall = (1 / counts - 1 / USUAL_DONORS).clip(min=0)
    return (1 + 1 / counts) / (1 + 1 / USUAL_DONORS) + constants.few_donors * shortfall


def with_donors(expected: Floats, unexplained: Floats, labels: Integers, constants: Constants) -> Floats:
    """Shrink the arrays' `unexplained` squared errors, about their types' means, toward the prior."""
    moments, counts = np.empty_like(expected), np.bincount(labels)
    for k, n in enumerate(counts):
        values, vectors = np.linalg.eigh(unexplained[labels == k].sum(axis=0) * (1 + 1 / USUAL_DONORS))
        seen = (vectors * values.clip(min=0)) @ vectors.T  # Sampling error can leave a negative variance.
        moments[k] = (constants.prior_donors * expected[k] + seen) / (constants.prior_donors + n - 1)
    return moments * scarcity(counts.astype(float), constants)[:, None, None]
