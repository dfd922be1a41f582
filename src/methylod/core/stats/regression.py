"""Least squares for many outcomes on one design, with inference that allows unequal variances."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from methylod.core.jit import Floats, Integers

_NEGLIGIBLE = 1e-7
_ROUNDING = 1e-12


class Effect(NamedTuple):
    """One coefficient, for each outcome."""

    effect: Floats
    se: Floats
    lower: Floats
    upper: Floats
    df: float
    p_value: Floats


def t_test(effect: Floats, se: Floats, influence: Floats, df: float, alpha: float) -> Effect:
    """An outcome that is fitted exactly has no test and no interval: its errors would be rounding errors."""
    se = np.where(se > _ROUNDING * np.linalg.norm(influence), se, np.nan)
    margin = stdtrit(df, 1 - alpha / 2) * se
    return Effect(effect, se, effect - margin, effect + margin, df, 2 * stdtr(df, -np.abs(effect) / se))


def _level_sums(levels: Integers, values: Floats) -> Floats:
    return csr_array((np.ones(len(levels)), (levels, np.arange(len(levels))))) @ values


def within_levels(values: Floats, levels: Integers | None) -> Floats:
    """Samples x columns, less the means of the levels, if there are any."""
    if levels is None:
        return values
    return values - (_level_sums(levels, values) / np.bincount(levels)[:, None])[levels]


class Regression:
    """HC2 standard errors, and t tests with the degrees of freedom of Bell and McCaffrey.

    For two groups of one size this is Student's t test; for unequal ones it has Welch's standard error.
    The design starts with a column of ones, and has more rows than columns.

    `absorbed` numbers each sample's level of one more factor, such as the subject, from 0 without gaps. The
    results are those of a column for each level, at a cost that does not grow with their number.
    """

    def __init__(self, design: Floats, absorbed: Integers | None = None) -> None:
        self.absorbed, self.norms = absorbed, np.linalg.norm(design, axis=0).clip(min=1e-300)
        self.df_residual = len(design) - design.shape[1]
        if absorbed is not None:
            self._sizes = np.bincount(absorbed)
            design = np.column_stack([design[:, 0], self.within(design[:, 1:])])
        self.q, self.r = np.linalg.qr(design / self.norms)
        self.leverage = (self.q**2).sum(axis=1)
        if absorbed is not None:
            self.q[:, 0] = 0  # The levels hold the intercept.
            self.leverage += 1 / self._sizes[absorbed] - 1 / len(design)
            self.df_residual -= len(self._sizes) - 1

    def within(self, values: Floats) -> Floats:
        return within_levels(values, self.absorbed)

    def collinear(self) -> list[int]:
        """The first column that earlier ones determine, followed by those; empty at full rank."""
        dependent = np.flatnonzero(np.abs(np.diag(self.r)) < _NEGLIGIBLE)
        if not len(dependent):
            return []
        first = int(dependent[0])
        weights = np.linalg.solve(self.r[:first, :first], self.r[:first, first])
        return [first, *np.flatnonzero(np.abs(weights) > 1e-6).tolist()]

    def residuals(self, outcomes: Floats) -> Floats:
        fitted = ((outcomes.T @ self.q) @ self.q.T).T  # Each outcome is contiguous, as callers keep them.
        return np.subtract(self.within(outcomes), fitted, out=fitted)

    def influence(self, column: int) -> Floats:
        """The coefficient of a column is `influence @ outcomes`."""
        return self.q @ np.linalg.solve(self.r.T, np.eye(len(self.r))[column]) / self.norms[column]

    def hc2_weights(self, influence: Floats) -> Floats:
        """The coefficient's variance is `weights @ residuals**2`."""
        # A sample alone in its level of a covariate is fitted exactly, and says nothing of the variance.
        spare = 1 - self.leverage
        return np.divide(influence**2, spare, out=np.zeros_like(spare), where=spare > _NEGLIGIBLE)

    def freedom(self, weights: Floats) -> float:
        """Bell and McCaffrey's degrees of freedom of the variance with those weights."""
        spread = weights**2 @ (1 - 2 * self.leverage) + ((self.q.T * weights @ self.q) ** 2).sum()
        if self.absorbed is not None:
            spread += ((np.bincount(self.absorbed, weights) / self._sizes) ** 2).sum()
            sums = _level_sums(self.absorbed, self.q * weights[:, None])
            spread += 2 * (sums**2).sum(axis=1) @ (1 / self._sizes)
        return float((weights @ (1 - self.leverage)) ** 2 / spread) if spread > 0 else np.nan

    def effects(self, outcomes: Floats, columns: list[int], alpha: float) -> list[Effect]:
        """The coefficients of the design's `columns`, with 1 - alpha intervals."""
        squares, found = self.residuals(outcomes) ** 2, []
        for influence in map(self.influence, columns):
            weights = self.hc2_weights(influence)
            se = np.sqrt(weights @ squares)
            found.append(t_test(influence @ outcomes, se, influence, self.freedom(weights), alpha))
        return found


def independent_columns(design: Floats) -> Integers:
    """The columns that earlier ones do not determine."""
    kept = np.arange(design.shape[1])
    while aliased := Regression(design[:, kept]).collinear():
        kept = np.delete(kept, aliased[0])
    return kept[: len(design)]


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Adjusted p-values. NaN is not a test, and stays."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted, scaled = (
        np.full(len(p_values), np.nan),
        p_values[order] * len(order) / np.arange(1, len(order) + 1),
    )
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
