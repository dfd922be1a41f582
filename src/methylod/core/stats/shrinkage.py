"""Empirical Bayes estimates of each CpG's effects in several cell types, after mash (Urbut et al. 2019).

A CpG's estimates, divided by its own scale, are normal around its true effects with one covariance. The
effects come from a mixture: none at all, or one of several patterns at one of several sizes. The mixture's
weights are fitted across CpGs.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from methylod.core.jit import Floats
from methylod.parallel import blocks, each

_STRATUM = 1500  # CpGs that stand for each band of evidence when the weights are fitted.
_BLOCK = 1024
# Pseudo-counts: "no effect" is favoured, and no pattern is ruled out just because few CpGs have effects.
_NULL_COUNT, _PATTERN_COUNT = 10.0, 0.025
_MOST_SIZES = 12


class Pattern:
    """A prior covariance of the effects, at a ladder of sizes, on axes with independent errors."""

    def __init__(self, prior: Floats, root: Floats, estimates: Floats) -> None:
        whiten = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(whiten @ prior @ whiten.T)
        rank = np.linalg.matrix_rank(prior)
        values, vectors = values[-rank:], vectors[:, -rank:]
        self.types = np.flatnonzero(np.diag(prior))
        self.scores, self.loadings = whiten.T @ vectors, (root @ vectors)[self.types]
        # From effects as large as the smallest error, which is all but none, up to the largest that is seen.
        largest = max((((estimates @ self.scores) ** 2 - 9) * (values[-1] / values)).max(initial=0.0), 16.0)
        sizes = np.geomspace(1, largest, min(int(np.log(largest) / np.log(3)) + 2, _MOST_SIZES))
        signal = sizes[:, None] * values / values[-1]
        self.kept = signal / (1 + signal)  # Sizes x scores: the share of a score that is believed.

    def evidence(self, estimates: Floats) -> Floats:
        """CpGs x sizes: the log-likelihood ratio against no effect."""
        return ((estimates @ self.scores) ** 2 @ self.kept.T + np.log1p(-self.kept).sum(axis=1)) / 2

    def posterior(self, estimates: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Its part of the posterior mean and of the chance of a positive effect, CpGs x its types."""
        scores = estimates @ self.scores
        mean = (weights @ self.kept * scores) @ self.loadings.T
        # With one score, all of the pattern's types have the same effect.
        loadings = self.loadings[:1] if scores.shape[1] == 1 else self.loadings
        to_z = self.kept[:, None] * loadings / np.sqrt(self.kept @ loadings.T**2)[:, :, None]
        z = (scores @ to_z.reshape(-1, scores.shape[1]).T).reshape(len(scores), len(self.kept), -1)
        return mean, np.einsum("gs,gsk->gk", weights, ndtr(z))


def _priors(n_types: int, lineages: Sequence[Sequence[int]]) -> list[Floats]:
    """One effect in all types, in a lineage or in one type; and effects that differ between all types."""
    sets = dict.fromkeys([tuple(range(n_types)), *map(tuple, lineages), *((k,) for k in range(n_types))])
    members = [np.isin(np.arange(n_types), chosen).astype(float) for chosen in sets]
    return [np.outer(member, member) for member in members] + [np.eye(n_types)] * (n_types > 1)


def _representatives(strength: Floats) -> tuple[np.ndarray, Floats]:
    """All of the strongest CpGs and ever fewer of the weaker, with the number that each stands for."""
    order, chosen, counts, start, step = np.argsort(-strength, kind="stable"), [], [], 0, 1
    while start < len(order):
        band = order[start : start + _STRATUM * step]
        chosen.append(band[min(step, len(band)) // 2 :: step])
        counts.append(np.full(len(chosen[-1]), len(band) / len(chosen[-1])))
        start, step = start + len(band), step * 8
    return np.concatenate(chosen), np.concatenate(counts)


def _likelihoods(patterns: Sequence[Pattern], estimates: Floats) -> Floats:
    """CpGs x components, "no effect" first, relative to each CpG's best."""
    logs = np.column_stack([np.zeros(len(estimates)), *(pattern.evidence(estimates) for pattern in patterns)])
    return np.exp((logs - logs.max(axis=1, keepdims=True)).clip(min=-200))


def _mixture(likelihoods: Floats, counts: Floats, pseudo: Floats) -> Floats:
    """The weights that maximise the penalised likelihood, by Newton's method, since EM is slow.

    The function is concave, and with the total count as the price of weight its peak sums to 1 by itself.
    """
    total, weights = counts.sum() + pseudo.sum(), pseudo / pseudo.sum()
    for _ in range(200):
        shares = likelihoods * weights / (likelihoods @ weights)[:, None]
        expected = counts @ shares + pseudo
        gradient = expected - total * weights
        curvature = shares.T * counts @ shares + np.diag(np.maximum(pseudo, pseudo - gradient))
        step = np.linalg.solve(curvature, gradient)
        weights = weights * (1 + step / max(1, -step.min() / 0.9))
        if gradient @ step < 1e-6:
            break
    return weights / weights.sum()


def shrink(
    effects: Floats, scales: Floats, covariance: Floats, lineages: Sequence[Sequence[int]] = ()
) -> tuple[Floats, Floats]:
    """Posterior means and local false sign rates, CpGs x types; NaN for a CpG with any NaN.

    A CpG's errors have the covariance `scale**2 * covariance`. `lineages` are sets of types that may share
    an effect. The local false sign rate is the chance that an effect is 0 or has the other sign.
    """
    means, rates = np.full_like(effects, np.nan), np.full_like(effects, np.nan)
    known = np.flatnonzero(np.isfinite(effects.sum(axis=1) + scales))
    if not len(known):
        return means, rates
    estimates, root = effects[known] / scales[known, None], np.linalg.cholesky(covariance).astype(float)
    chosen, counts = _representatives(((estimates @ np.linalg.inv(root).T) ** 2).sum(axis=1))
    patterns = [Pattern(prior, root, estimates[chosen]) for prior in _priors(len(root), lineages)]
    widths = np.array([len(pattern.kept) for pattern in patterns])
    pseudo = np.r_[_NULL_COUNT, np.repeat(_PATTERN_COUNT / widths, widths)]
    mixture = _mixture(_likelihoods(patterns, estimates[chosen]), counts, pseudo)

    def finish(block: slice) -> None:
        weights = _likelihoods(patterns, estimates[block]) * mixture
        weights /= weights.sum(axis=1, keepdims=True)
        mean, positive, nonzero = np.zeros((3, *estimates[block].shape))
        for pattern, own in zip(
            patterns, np.split(weights[:, 1:], widths.cumsum()[:-1], axis=1), strict=True
        ):
            own_mean, own_positive = pattern.posterior(estimates[block], own)
            mean[:, pattern.types] += own_mean
            positive[:, pattern.types] += own_positive
            nonzero[:, pattern.types] += own.sum(axis=1, keepdims=True)
        means[known[block]] = mean * scales[known[block], None]
        rates[known[block]] = (1 - np.maximum(positive, nonzero - positive)).clip(0, 1)

    each(finish, blocks(len(known), _BLOCK), "Shrinking")
    return means, rates
