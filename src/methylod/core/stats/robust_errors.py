"""Sandwich variances, and degrees of freedom that suit the small p-values of a genome-wide scan.

A coefficient is the sum of a_i y_i. Its sandwich variance is the sum of a_i^2 e_i^2 / (1 - h_i), with
residuals e and leverages h (HC2). Outliers in a small group fool the classical test, and a small group that
happens to have none fools the sandwich, so a hit has to pass both.
"""

import math

import numpy as np

from methylod.core.jit import Floats, kernel

# Beyond a leverage of 2/3 a sample all but fits itself, and its weight grows as in the jackknife (HC3).
_LEAST_SPARE = 1 / 3
_EXACT_FIT = 1e-8
# A sandwich with this few degrees of freedom cannot show that variances are equal.
_FEW = 14.0


@kernel
def fill_inflation(leverage: Floats, inflation: Floats) -> None:
    """What each squared residual is multiplied by. It is -1 for a sample that is fitted exactly."""
    for i in range(len(leverage)):
        spare = 1 - leverage[i]
        inflation[i] = max(spare, _LEAST_SPARE) / (spare * spare) if spare > _EXACT_FIT else -1.0


@kernel
def _tail_freedom(t2: float, m1: float, m2: float, m3: float) -> float:
    """The degrees of freedom of a weighted sum of chi-squares, as a statistic of sqrt(t2) feels them.

    The weights sum to 1, and m1, m2 and m3 are the sums of their squares, cubes and fourth powers.
    Satterthwaite's 1 / m1 matches the variance, and is far too small in the tail when the weights are uneven.
    This matches the Laplace transform at t2 / 2, on which the tail depends, by two-point Gauss quadrature.
    """
    spread, u = m2 - m1 * m1, t2 * m1
    if not (spread > 1e-9 * m2 and u > 1e-4):
        return 1 / m1
    half_skew = (m3 - 3 * m1 * m2 + 2 * m1**3) / spread / 2
    root = math.sqrt(half_skew * half_skew + spread)
    low, high = t2 * max(m1 + half_skew - root, 1e-12), t2 * (m1 + half_skew + root)
    share = (half_skew + root) / (2 * root)
    slope = share * math.log1p(low) / low + (1 - share) * math.log1p(high) / high
    for _ in range(4):  # Newton's method on log(1 + u) = slope u, where u = t2 / freedom.
        u -= (math.log1p(u) - slope * u) / (1 / (1 + u) - slope)
    return t2 / u


@kernel
def variances(
    influence: Floats, squares: Floats, inflation: Floats, effect: float, pooled: float
) -> tuple[float, float, float]:
    """The classical variance, the sandwich, and the sandwich's degrees of freedom.

    `pooled` is the residual variance. The sandwich is NaN if the effect rests on a sample fitted exactly.
    """
    total = second = third = fourth = sandwich = unchecked = 0.0
    for i in range(len(influence)):
        weight = influence[i] * influence[i] if inflation[i] != 0 else 0.0
        squared = weight * weight
        total += weight
        second += squared
        third += squared * weight
        fourth += squared * squared
        sandwich += weight * squares[i] * inflation[i]
        unchecked += weight if inflation[i] < 0 else 0.0
    classical = pooled * total
    if unchecked > _EXACT_FIT * total:
        return classical, np.nan, np.nan
    sandwich = max(sandwich, 1e-12 * classical)
    freedom = _tail_freedom(effect**2 / sandwich, second / total**2, third / total**3, fourth / total**4)
    # Where the two variances agree, the classical one vouches for the sandwich, which is then less in doubt.
    doubt = min(2 * max(math.log(sandwich / classical), 0.0) + (_FEW / freedom) ** 2, 1.0)
    return classical, sandwich, freedom / doubt


@kernel
def carrier_freedom(count: float, powers: Floats) -> float:
    """3 n / kurtosis, from the sums of a fraction's first four powers: n if it is normal.

    Where a few samples hold most of a cell type's spread, any curvature in the betas gives their group a
    slope of its own. Residuals do not show that, so this caps the degrees of freedom.
    """
    mean = powers[0] / count
    second = powers[1] - mean * powers[0]
    fourth = powers[3] - 4 * mean * powers[2] + 6 * mean**2 * powers[1] - 3 * mean**3 * powers[0]
    return 3 * second * second / fourth if fourth > 0 else np.inf
