"""The error that a sample's own residuals reveal: a sandwich (HC3) covariance for correlated CpGs."""

from functools import cached_property

import numpy as np

from methylod.core.estimators.projection import gram_without, list_missing, products, residuals_of
from methylod.core.estimators.solver import prepare
from methylod.core.jit import Floats, kernel


@kernel
def _inverses(means: Floats, gram: Floats, betas: Floats, out: Floats) -> None:
    """The inverse of each sample's own Gram matrix, where it has one."""
    n_cpgs, n = means.shape
    missing, own, dual = np.empty(n_cpgs, np.int64), np.empty((n, n)), np.empty((n + 1, n + 1))
    for i in range(len(betas)):
        gram_without(gram, means, missing[: list_missing(betas[i], missing)], own)
        if prepare(own, dual):
            for a in range(n):
                for b in range(n):
                    out[i, a, b] = dual[a, b]


@kernel
def _weights(profiles: Floats, betas: Floats, fractions: Floats, leverages: Floats, out: Floats) -> None:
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
        self._means, self._profiles = means, np.ascontiguousarray(means.T)
        self._gram, influence = products(self._profiles, self._profiles), np.linalg.pinv(means)
        self._first, self._second = np.tril_indices(len(influence))
        self._pairs = np.ascontiguousarray(influence[self._first] * influence[self._second])
        self._leverage = (influence * self._profiles).sum(axis=0, keepdims=True)
        effective_cpgs = np.abs(influence).sum(axis=1) ** 2 / (influence**2).sum(axis=1)
        self._coherence, self._inflation = coherence, np.sqrt(1 + coherence * effective_cpgs)

    @cached_property
    def _pairs_by_cpg(self) -> Floats:
        return np.ascontiguousarray(self._pairs.T * np.where(self._first == self._second, 1, 2))

    def _summed(self, betas: Floats, fractions: Floats, leverages: Floats) -> Floats:
        weights, out = np.empty(betas.shape), np.empty((len(betas), *self._gram.shape))
        _weights(self._profiles, betas, fractions, leverages, weights)
        out[:, self._first, self._second] = out[:, self._second, self._first] = products(self._pairs, weights)
        return out

    def _with_missing(self, betas: Floats, fractions: Floats) -> Floats:
        """With CpGs left out, the influences are change @ a_j and the leverages a_j' (G change) a_j."""
        inverses = np.full((len(betas), *self._gram.shape), np.nan)
        _inverses(self._means, self._gram, betas, inverses)
        change = inverses @ self._gram  # One small product a sample, whatever the batch.
        forms = np.ascontiguousarray((self._gram @ change)[:, self._first, self._second])
        return change @ self._summed(betas, fractions, products(self._pairs_by_cpg, forms)) @ change.mT

    def covariance(self, betas: Floats, fractions: Floats, weights: Floats | None = None) -> Floats:
        """Samples x types x types; NaN for a sample whose CpGs cannot tell the types apart."""
        if weights is not None:  # A weighted fit is a plain one of betas and means times the weights' roots.
            roots = zip(np.sqrt(np.nan_to_num(weights)), betas[:, None], fractions[:, None], strict=True)
            return np.vstack(
                [
                    Sandwich(self._means * root[:, None], self._coherence).covariance(root * y, w)
                    for root, y, w in roots
                ]
            )
        incomplete, out = np.isnan(betas).any(axis=1), np.empty((len(betas), *self._gram.shape))
        if incomplete.any():
            out[incomplete] = self._with_missing(betas[incomplete], fractions[incomplete])
        out[~incomplete] = self._summed(betas[~incomplete], fractions[~incomplete], self._leverage)
        return out * np.outer(self._inflation, self._inflation)
