"""Least squares for many outcomes on one design, with inference that allows unequal variances."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from methylod.core.jit import Floats

_NEGLIGIBLE = 1e-7


class Effect(NamedTuple):
    """One coefficient, for each outcome."""

    effect: Floats
    se: Floats
    lower: Floats
    upper: Floats
    df: float
    p_value: Floats


class Regression:
    """HC2 standard errors, and t tests with the degrees of freedom of Bell and McCaffrey.

    For two groups of one size this is Student's t test; for unequal ones it has Welch's standard error.
    The design has more rows than columns.
    """

    def __init__(self, design: Floats) -> None:
        self.norms = np.linalg.norm(design, axis=0).clip(min=1e-300)
        self.q, self.r = np.linalg.qr(design / self.norms)

    def collinear(self) -> list[int]:
        """The first column that earlier ones determine, followed by those; empty at full rank."""
        dependent = np.flatnonzero(np.abs(np.diag(self.r)) < _NEGLIGIBLE)
        if not len(dependent):
            return []
        first = int(dependent[0])
        weights = np.linalg.solve(self.r[:first, :first], self.r[:first, first])
        return [first, *np.flatnonzero(np.abs(weights) > 1e-6).tolist()]

    def effects(self, outcomes: Floats, columns: list[int], alpha: float) -> list[Effect]:
        """The coefficients of the design's `columns`, with 1 - alpha intervals."""
        squares = (outcomes - self.q @ (self.q.T @ outcomes)) ** 2
        leverage = (self.q**2).sum(axis=1)
        # A sample alone in its level of a covariate is fitted exactly, and says nothing of the variance.
        inflation = np.divide(1, 1 - leverage, out=np.zeros_like(leverage), where=1 - leverage > _NEGLIGIBLE)
        influences = self.q @ np.linalg.solve(self.r.T, np.eye(len(self.r))[:, columns]) / self.norms[columns]
        found = []
        for influence in influences.T:
            weights = influence**2 * inflation
            effect, se = influence @ outcomes, np.sqrt(weights @ squares)
            spread = weights**2 @ (1 - 2 * leverage) + ((self.q.T * weights @ self.q) ** 2).sum()
            df = float((weights @ (1 - leverage)) ** 2 / spread)
            margin = stdtrit(df, 1 - alpha / 2) * se
            p_value = 2 * stdtr(df, -np.abs(effect) / se.clip(min=1e-300))
            found.append(Effect(effect, se, effect - margin, effect + margin, df, p_value))
        return found
