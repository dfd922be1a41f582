"""The composition of a sample that is like the controls, and how far off that prediction may be."""

from typing import NamedTuple

import numpy as np

from methylod.core.controls.fits import Fits, as_shares, combined
from methylod.core.controls.regression import Design, Regression
from methylod.core.jit import Floats

_MOST_PATTERNS, _PATTERN_CONTROLS = 24, 400
# The error that is expected to go with a whole residual, as a share of the default model's variance.
_PATTERN_SHARE = 0.1
# What the pooled noise factor is worth, in controls, beside one measure's own held-out errors.
_POOLED_CONTROLS = 20
_FEWEST_COUNTED_CELLS = 100


class Truth(NamedTuple):
    sums: Floats  # Measures x types: 1 for each type that a measure counts.
    values: Floats  # Controls x measures, NaN where unknown.

    @property
    def is_count(self) -> bool:
        """Whether types were counted together, as in a differential count. No recipe does that."""
        return bool((self.sums.sum(axis=1) > 1).any())


class Prediction(NamedTuple):
    """Of the measures."""

    values: Floats
    covariance: Floats


def diagonal(matrices: Floats) -> Floats:
    return np.einsum("...kk->...k", matrices)


def _of_shares(covariance: Floats, fractions: Floats) -> Floats:
    """The covariance of errors once the fractions are rescaled to sum to 1."""
    rescale = np.eye(fractions.shape[1]) - fractions[:, :, None]
    return rescale @ covariance @ rescale.mT


def _patterns(residuals: Floats) -> Floats:
    """The residuals' leading directions, as orthonormal rows."""
    some = residuals[:: -(-len(residuals) // _PATTERN_CONTROLS)]
    values, vectors = np.linalg.eigh(some @ some.T)
    kept = np.flatnonzero(values > 1e-10 * max(values[-1], 1e-6))[-_MOST_PATTERNS:]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ some


def _totals(sums: Floats, values: Floats) -> Floats:
    """The sum of all types, for the controls whose measures give it; NaN for the others."""
    recipe = np.linalg.pinv(sums.mT, rcond=1e-8).sum(axis=2)
    complete = np.isclose(np.einsum("im,imk->ik", recipe, sums), 1).all(axis=1)
    totals = (recipe * values).sum(axis=1)
    return np.where(complete & (totals > 0), totals, np.nan)


class Predictor:
    """A regression of the controls' errors on their fractions, residuals and other ways to fit.

    `default` is the default model's covariance of each control, and `pure` that of each pure type. They give
    the shapes of the noise and of the prior.
    """

    def __init__(self, fits: Fits, default: Floats, pure: Floats, truth: Truth) -> None:
        self._sums, known = truth.sums, ~np.isnan(truth.values)
        sums, values = known[:, :, None] * truth.sums, np.nan_to_num(truth.values)
        n_types = sums.shape[2]
        # A count may leave out cells that the library lacks, so its total need not be 1.
        totals = _totals(sums, values)
        found = totals[~np.isnan(totals)] if not np.isnan(totals).all() else np.ones(1)
        self._total = float(np.median(found))
        self._total_variance = float(np.mean((found / self._total - 1) ** 2))
        values = values / np.nan_to_num(totals, nan=self._total)[:, None]

        self._size = max(float((fits.residuals**2).sum(axis=1).mean()), 1e-12)
        self._patterns = _patterns(fits.residuals) / np.sqrt(self._size)
        design = self._design(fits)
        self._usually_unseen = float(self._unseen(fits, design).mean())
        self._typical = _of_shares(default, design.features[:, :n_types]).mean(axis=0)
        of_patterns = np.repeat(_PATTERN_SHARE * self._typical[None], len(self._patterns), axis=0)
        priors = np.concatenate([_of_shares(pure, np.eye(n_types)), of_patterns])
        noise, errors = self._noise(design, default), known * (fits.fractions @ truth.sums.T - values)
        self._regression = Regression(design, priors, sums, errors, noise)

        misses, variances = self._regression.left_out()
        self.surprise = np.divide(misses**2, variances, out=np.zeros_like(errors), where=variances > 1e-12)
        counts = known.sum(axis=0)
        self._factors = (_POOLED_CONTROLS + self.surprise.sum(axis=0)) / (_POOLED_CONTROLS + counts)
        self._noise_factors = self._regression.noise_factor * self._factors
        usual, level = diagonal(self._sums @ noise.mean(axis=0) @ self._sums.T), values.sum(axis=0)
        level = (level / counts.clip(min=1)).clip(0, 1)
        if truth.is_count:
            # Scatter beyond the default model's is put down to the counts, as far as counting can cause it.
            counting = level * (1 - level) / _FEWEST_COUNTED_CELLS / usual.clip(min=1e-12)
            self._noise_factors = np.minimum(
                self._noise_factors, (self._noise_factors - counting).clip(min=1)
            )
        # Unless the controls' errors are larger, the default variance grows by no more than that of a mean.
        self.most = self._noise_factors.clip(min=1)
        if not truth.is_count:
            squares = errors**2 / diagonal(truth.sums @ default @ truth.sums.T).clip(min=1e-12)
            self.most = np.maximum(self.most, squares.sum(axis=0) / counts.clip(min=1))
        self.most *= 1 + 1 / counts.clip(min=1)
        self.blank_level = self._pull(fits, priors, usual, counts) * level

    def _pull(self, fits: Fits, priors: Floats, usual: Floats, counts: np.ndarray) -> Floats:
        """How far a prediction is drawn toward the controls' mean, as a regression on noisy values is."""
        slope = (
            self._regression.prior_factor * self._sums @ np.einsum("kkk->k", priors[: self._sums.shape[1]])
        )
        noise = self._noise_factors * usual
        spread = (fits.fractions @ self._sums.T).var(axis=0) + noise / (counts * slope).clip(min=1e-12)
        return (noise / spread.clip(min=1e-12)).clip(max=1)

    def _design(self, fits: Fits) -> Design:
        shares = as_shares(fits.fractions.clip(min=0))
        return Design(np.hstack([shares, combined(fits.residuals, self._patterns.T)]), fits.shifts)

    def _unseen(self, fits: Fits, design: Design) -> Floats:
        """The size of each residual outside the patterns, where the controls' whole residuals have 1."""
        seen = design.features[:, fits.fractions.shape[1] :]
        return (fits.residuals**2).sum(axis=1) / self._size - (seen**2).sum(axis=1)

    def _noise(self, design: Design, default: Floats) -> Floats:
        """Half of it has the default model's shape. The other half, as pipetting and counting, has none."""
        n_types = default.shape[1]
        even = (np.eye(n_types) - 1 / n_types) * np.trace(self._typical) / (n_types - 1)
        return (_of_shares(default, design.features[:, :n_types]) + even) / 2

    def _predicted(self, fits: Fits, default: Floats, noise_factors: Floats) -> Prediction:
        design, regression, sums = self._design(fits), self._regression, self._sums
        values = combined(fits.fractions - regression.mean(design), sums.T)
        unseen = (self._unseen(fits, design) - self._usually_unseen).clip(min=0)[:, None, None]
        own = (
            regression.covariance(design) + unseen * regression.prior_factor * _PATTERN_SHARE * self._typical
        )
        covariance = self._total_variance * values[:, :, None] * values[:, None, :]
        for part, factors in ((own, self._factors), (self._noise(design, default), noise_factors)):
            covariance += sums @ part @ sums.T * np.sqrt(np.outer(factors, factors))
        return Prediction(self._total * values, self._total**2 * covariance)

    def stated_truths(self, fits: Fits, default: Floats) -> Prediction:
        """What further controls would show, with the error of their counts."""
        return self._predicted(fits, default, self._regression.noise_factor * self._factors)

    def true_values(self, fits: Fits, default: Floats, novelty: Floats) -> Prediction:
        """The variance grows by each sample's `novelty`, which is 1 for one that is as the controls are."""
        values, covariance = self._predicted(fits, default, self._noise_factors)
        most = (
            self.most * diagonal(self._sums @ default @ self._sums.T) / diagonal(covariance).clip(min=1e-12)
        )
        scale = np.sqrt(np.minimum(novelty[:, None], most))
        return Prediction(values, covariance * scale[:, :, None] * scale[:, None, :])
