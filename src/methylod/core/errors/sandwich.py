"""The error that a sample's own residuals reveal: a sandwich (HC3) covariance for correlated CpGs."""

import numpy as np

from methylod.core.estimators.projection import products, residuals_of
from methylod.core.estimators.solver import prepare
from methylod.core.jit import Floats, kernel


@kernel
def _invert(matrices: Floats) -> None:
    """In place; NaN where singular."""
    n = matrices.shape[1]
    dual = np.empty((n + 1, n + 1))
    for matrix in matrices:
        usable = prepare(matrix, dual)
        for a in range(n):
            for b in range(n):
                matrix[a, b] = dual[a, b] if usable else np.nan


@kernel
def _squares(profiles: Floats, betas: Floats, fractions: Floats, leverages: Floats, out: Floats) -> None:
    """(r / (1 - h))^2. `leverages` has a row for each sample, or one for all."""
    for i in range(len(betas)):
        residuals_of(profiles, betas[i], fractions[i], out[i])
        leverage = leverages[min(i, len(leverages) - 1)]
        for j in range(betas.shape[1]):
            out[i, j] = (out[i, j] / max(1 - leverage[j], 0.01)) ** 2


class Sandwich:
    """sum_j a_j a_j' r_j^2 / (1 - h_j)^2, for CpG j's influence a_j on the fractions and its leverage h_j.

    Among n CpGs whose errors have correlation `coherence`, the variance is 1 + n coherence times that of
    independent ones, so more CpGs do not remove it. n counts the CpGs that carry a type's estimate.
    """

    def __init__(self, means: Floats, coherence: float) -> None:
        self._profiles, influence = np.ascontiguousarray(means.T), np.linalg.pinv(means)
        self._gram, self._lower = means.T @ means, np.tril_indices(len(influence))
        self._pairs = np.ascontiguousarray(influence[self._lower[0]] * influence[self._lower[1]])
        self._leverage = (influence * self._profiles).sum(axis=0, keepdims=True)
        effective_cpgs = np.abs(influence).sum(axis=1) ** 2 / (influence**2).sum(axis=1)
        self._inflation = np.sqrt(1 + coherence * effective_cpgs)

    def _summed(self, weights: Floats) -> Floats:
        """sum_j weight_j a_j a_j' for each sample, where NaN counts as 0."""
        out = np.empty((len(weights), *self._gram.shape))
        out[:, *self._lower] = out[:, *self._lower[::-1]] = products(self._pairs, weights)
        return out

    def _squares(self, betas: Floats, fractions: Floats, leverages: Floats) -> Floats:
        _squares(self._profiles, betas, fractions, leverages, out := np.empty(betas.shape))
        return out

    def _weighted(self, betas: Floats, fractions: Floats, weights: Floats) -> Floats:
        """With S = sum_j u_j a_j a_j' for weights u, the influences are u_j inv(S G) a_j."""
        _invert(inverses := self._summed(weights))
        forms = np.ascontiguousarray((inverses * (2 - np.eye(len(self._gram))))[:, *self._lower])
        leverages = weights * products(np.ascontiguousarray(self._pairs.T), forms)
        change = np.linalg.inv(self._gram) @ inverses  # One small product a sample, whatever the batch.
        return change @ self._summed(weights**2 * self._squares(betas, fractions, leverages)) @ change.mT

    def covariance(self, betas: Floats, fractions: Floats, weights: Floats | None = None) -> Floats:
        """Samples x types x types; NaN for a sample whose CpGs cannot tell the types apart."""
        weights = np.where(np.isnan(betas), 0.0, 1.0 if weights is None else weights)
        uneven, out = (weights != 1).any(axis=1), np.empty((len(betas), *self._gram.shape))
        if uneven.any():
            out[uneven] = self._weighted(betas[uneven], fractions[uneven], weights[uneven])
        out[~uneven] = self._summed(self._squares(betas[~uneven], fractions[~uneven], self._leverage))
        return out * np.outer(self._inflation, self._inflation)
