"""How a ratio of two fractions differs between groups, from the groups' means, so zeros need no stand-in.

The log fold change is ln(N1 / N0) - ln(D1 / D0), for the adjusted means N of the numerator and D of the
denominator. For a numeric variable it is the slope of ln(N / D) at the cohort's mean. Errors are HC2, by the
delta method.
"""

import numpy as np
from scipy.special import ndtri

from methylod.core.jit import Floats
from methylod.core.stats.regression import Effect, Regression, t_test

# About half of an estimate's error variance is a bias that all samples share.
_SHARED = 0.5


def _allowing_for_bias(found: Effect, spread: Floats, alpha: float) -> Effect:
    """A shared bias cancels in a difference, but scales a fold change. It cannot make one, so p stays."""
    margin, extra = found.upper - found.effect, ndtri(1 - alpha / 2) * spread
    down = np.hypot(margin, np.where(found.effect > 0, np.minimum(extra, np.abs(found.lower)), extra))
    up = np.hypot(margin, np.where(found.effect < 0, np.minimum(extra, np.abs(found.upper)), extra))
    return found._replace(lower=found.effect - down, upper=found.effect + up)


def log_fold_changes(
    regression: Regression,
    shares: Floats | None,
    fractions: Floats,
    sides: Floats,
    covariance: Floats,
    alpha: float,
) -> list[Effect]:
    """One Effect for each column of the variable, which follow the intercept. It is NaN if a mean is 0.

    `shares` are the groups' shares of the samples, without the baseline, or None for a numeric variable.
    `sides` is 2 x types x ratios, with 1 where a type is in a numerator, or a denominator. `covariance` is
    the usual error of a sample's fractions.
    """
    signs, means = np.array([[1.0], [-1.0]]), fractions.mean(axis=0) @ sides
    residuals = regression.residuals(fractions) @ sides
    influences = [regression.influence(1 + at) for at in range(1 if shares is None else len(shares))]
    # Each adjusted mean is a weighted sum of the samples; these are the baseline's weights.
    base = 1 / len(fractions) - (0 if shares is None else shares @ np.array(influences))
    found = []
    for influence in influences:
        difference = influence @ fractions @ sides
        before = means if shares is None else base @ fractions @ sides
        after = before if shares is None else before + difference
        usable = np.minimum(before, after) > 1e-9
        before, after = np.where(usable, before, np.nan), np.where(usable, after, np.nan)
        # By side: the effect, and its gradient in the difference and in the level that both groups share.
        if shares is None:
            effect, by_level = difference / before, -difference / before**2
        else:
            effect, by_level = np.log(after / before), 1 / after - 1 / before
        scores = influence[:, None] * np.einsum("sir,sr->ir", residuals, signs / after)
        scores += np.reshape(base, (-1, 1)) * np.einsum("sir,sr->ir", residuals, signs * by_level)
        se = np.sqrt(regression.hc2_weights(np.ones(len(fractions))) @ scores**2)
        df = regression.freedom(regression.hc2_weights(influence))
        tested = t_test(effect[0] - effect[1], se, influence, df, alpha)
        gradient = np.einsum("skr,sr->kr", sides, signs * by_level)
        bias = np.sqrt((_SHARED * gradient * (covariance @ gradient)).sum(axis=0).clip(min=0))
        found.append(_allowing_for_bias(tested, bias, alpha))
    return found
