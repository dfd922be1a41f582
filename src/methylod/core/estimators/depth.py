"""How much each CpG of a sequenced sample counts, given its reads.

A beta from n reads has the variance of an array's plus mu (1 - mu) / n, for the fitted beta mu. A depth of
NaN is not known, and counts as an array.
"""

import numpy as np

from methylod.core.estimators.interface import Estimator
from methylod.core.estimators.projection import products
from methylod.core.estimators.weighted import EDGE
from methylod.core.estimators.weighted_squares import project_weighted
from methylod.core.jit import Floats

# What remains at any depth: an SD of 0.04, as in the residuals of real arrays.
ARRAY_VARIANCE = 0.04**2
USUAL_SPREAD = 0.15  # mu (1 - mu) at a blood library's CpGs
# Where CpGs cannot be weighted, those with fewer reads add more noise than they remove.
ENOUGH_READS = 5


def _spread(means: Floats, fractions: Floats) -> Floats:
    fitted = products(means, np.nan_to_num(fractions)).clip(EDGE, 1 - EDGE)
    return fitted * (1 - fitted)


def precisions(means: Floats, betas: Floats, depth: Floats, estimate: Estimator) -> Floats:
    """For each beta, the share of its variance that more reads would not remove. It is 1 for an array.

    Unless the estimator itself weighs by mu, every CpG is given a usual mu (1 - mu). Its own would favour the
    betas near 0 and 1, where reads differ most from the arrays of a reference.
    """
    per_read = np.nan_to_num(1 / depth)
    usual = ARRAY_VARIANCE / (ARRAY_VARIANCE + USUAL_SPREAD * per_read)
    if not estimate.weighs_by_level:
        return usual
    spread = _spread(means, project_weighted(means, betas, usual, "at-most-one"))
    lasting = ARRAY_VARIANCE * (spread / USUAL_SPREAD) ** 2
    return lasting / (lasting + spread * per_read)


def read_noise(
    means: Floats, betas: Floats, depth: Floats, fractions: Floats, weights: Floats | None
) -> Floats:
    """For each sample, the share of its weighted residuals' variance that comes from drawing reads."""
    # From two reads up, a beta gives its own variance without bias, however well the library fits.
    own = betas * (1 - betas) / np.maximum(depth - 1, 1)
    drawn = np.where(depth >= 2, own, _spread(means, fractions) / depth + 0 * betas)
    squares = 1.0 if weights is None else weights**2
    residual = np.nansum(squares * (betas - products(means, fractions)) ** 2, axis=1)
    return (np.nansum(squares * drawn, axis=1) / residual.clip(min=1e-300)).clip(max=1)


def added_variance(means: Floats, betas: Floats, depth: Floats, fractions: Floats) -> Floats:
    """What drawing reads adds to the variance of each type's estimate, for the sample of median depth."""
    per_read = np.nan_to_num(1 / depth)
    weights = ~np.isnan(betas) / (ARRAY_VARIANCE + USUAL_SPREAD * per_read)
    median = np.argsort(weights.sum(axis=1))[len(weights) // 2]
    weighted = means.T * weights[median]
    influence = np.linalg.pinv(weighted @ means) @ weighted
    return influence**2 @ (_spread(means, fractions[[median]])[0] * per_read[median])


def without_shallow(betas: Floats, depth: Floats) -> Floats:
    """The betas, missing where they have under ENOUGH_READS. Each sample keeps at least half of its own."""
    observed = np.ma.masked_invalid(np.where(np.isnan(betas), np.nan, depth))
    least = np.minimum(np.ma.median(observed, axis=1, keepdims=True).filled(0), ENOUGH_READS)
    return np.where(depth < least, np.nan, betas)
