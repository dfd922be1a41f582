"""Sums and ratios of fractions that may be 0. Arrays have one row per sample."""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from methylod.core.estimators.hierarchy import Uncertainty
from methylod.core.jit import Floats

# The precision of a good array. It gives limits of blank of the size that Bell-Glenn et al. 2023 report.
_GOOD_PRECISION = 1000.0
_LARGEST_STAND_IN = 0.005


class Sum(NamedTuple):
    estimate: Floats
    lower: Floats
    upper: Floats
    lob: Floats
    detected: np.ndarray


class Ratio(NamedTuple):
    estimate: Floats
    lower: Floats
    upper: Floats
    censored: np.ndarray


def stand_ins(means: Floats) -> Floats:
    """What each type's zeros count as in a logarithm: half its limit of blank under array noise alone.

    They depend on the library only. A sample's own limit would turn its quality into a difference.
    """
    typical = means.mean(axis=1).clip(0.02, 0.98)
    variances = np.linalg.pinv(means) ** 2 @ (typical * (1 - typical)) / (1 + _GOOD_PRECISION)
    return (1.645 * np.sqrt(variances) / 2).clip(max=_LARGEST_STAND_IN)


class JointError:
    """The errors of sums of types. `members` are a sum's positions among the types.

    Half-widths and LoBs add like standard deviations, through the correlations R of the joint error: a sum's
    is sqrt(h' R h). So sums and ratios have the level and the tails of whichever model made the intervals.
    """

    def __init__(self, fractions: Floats, error: Uncertainty) -> None:
        # With samples along the last axis in memory, each type's and each pair's values lie together.
        self.fractions = np.asfortranarray(fractions, float)
        self.error = Uncertainty._make(np.asfortranarray(part, float) for part in error)
        self.half_width = np.maximum(self.error.upper - self.fractions, self.fractions - self.error.lower)
        spread = np.sqrt(np.einsum("ikk->ik", self.error.covariance))
        self.inverse_spread = np.divide(1, spread, out=np.zeros_like(self.fractions), where=spread > 0)

    def _product(self, widths: Floats, first: list[int], second: list[int]) -> Floats:
        """h[first]' R h[second]. A type that never varies is correlated with itself alone."""
        scaled = {k: widths[:, k] * self.inverse_spread[:, k] for k in first + second}
        total = np.zeros(len(widths))
        for a, b in product(first, second):
            if a == b:
                total += widths[:, a] ** 2
            else:
                term = scaled[a] * scaled[b] * self.error.covariance[:, a, b]
                total += np.where(np.isnan(term), 0.0, term)
        return total

    def _combined(self, widths: Floats, members: list[int]) -> Floats:
        return np.sqrt(self._product(widths, members, members).clip(min=0))

    def sum(self, members: list[int]) -> Sum:
        """The interval never passes the sums of the members' own bounds."""
        # Column by column, since numpy's own order of addition depends on the number of samples.
        parts = self.fractions, self.error.lower, self.error.upper
        estimate, lowest, highest = (reduce(np.add, part.T[members]) for part in parts)
        half_width, lob = self._combined(self.half_width, members), self._combined(self.error.lob, members)
        upper = np.minimum(estimate + half_width, np.minimum(highest, np.maximum(estimate, 1)))
        return Sum(estimate, np.maximum(estimate - half_width, lowest), upper, lob, estimate > lob)

    def of_sums(self, groups: list[list[int]]) -> Uncertainty:
        """The uncertainty of sums that take the place of their members."""
        sums = [self.sum(members) for members in groups]
        lower, upper, lob = (np.column_stack([each[at] for each in sums]) for at in (1, 2, 3))
        lod = np.column_stack([self._combined(self.error.lod, members) for members in groups])
        adding = np.array([np.isin(np.arange(self.fractions.shape[1]), members) for members in groups], float)
        covariance = np.einsum("ak,ikl,bl->iab", adding, self.error.covariance, adding)
        return Uncertainty(lower, upper, lob.clip(max=1), np.maximum(lod, lob).clip(max=1), covariance)

    def ratio(self, above: list[int], below: list[int], least: Floats) -> Ratio:
        """Fieller's interval: the r >= 0 for which the interval of numerator - r denominator holds 0.

        A side counts as no less than the smallest of its types' stand-ins, `least`. If both are less, the
        ratio is NaN.
        """
        top, bottom = self.sum(above), self.sum(below)
        a = bottom.estimate**2 - self._product(self.half_width, below, below)
        b = top.estimate * bottom.estimate - self._product(self.half_width, above, below)
        c = top.estimate**2 - self._product(self.half_width, above, above)
        root = b + np.sqrt((b**2 - a * c).clip(min=0))  # The bounds solve a r^2 - 2 b r + c = 0.
        lower = np.divide(c, root, out=np.zeros_like(c), where=(c > 0) & (root > 0))
        upper = np.divide(root, a, out=np.full_like(a, np.inf), where=a > 0)

        least_top, least_bottom = least[above].min(), least[below].min()
        estimate = np.maximum(top.estimate, least_top) / np.maximum(bottom.estimate, least_bottom)
        no_top, no_bottom = top.estimate < least_top, bottom.estimate < least_bottom
        censored = ~(top.detected & bottom.detected) & ~np.isnan(estimate) | no_top | no_bottom
        estimate[no_top & no_bottom] = np.nan
        return Ratio(estimate, np.minimum(lower, estimate), np.maximum(upper, estimate), censored)
