"""Unconstrained fits of complete samples. Their errors are linear, so controls can predict them."""

from typing import NamedTuple

import numpy as np

from methylod.core.estimators.projection import products
from methylod.core.jit import Floats

_EDGE = 0.02
_LARGE_ARTEFACT = 0.1  # Holds an artefact's size where the library can hardly tell it from a cell type.
_LEAST_TOTAL = 0.1


class Fits(NamedTuple):
    fractions: Floats  # They sum to 1, and may be negative.
    residuals: Floats
    shifts: Floats  # Samples x types x other ways to fit: how far each lies from `fractions`.


def as_shares(fractions: Floats) -> Floats:
    return fractions / fractions.sum(axis=1, keepdims=True).clip(min=_LEAST_TOTAL)


def combined(coefficients: Floats, rows: Floats) -> Floats:
    """coefficients @ rows, rounded alike whatever the batch."""
    return products(np.ascontiguousarray(rows.T), np.ascontiguousarray(coefficients))


class LeastSquares:
    """Regressions on the library, with a row of weights for each sample or none."""

    def __init__(self, means: Floats, weights: Floats | None) -> None:
        self._means, self._weights = means, 1.0 if weights is None else weights
        if weights is None:
            gram = means.T @ means
        else:
            pairs = (means[:, :, None] * means[:, None, :]).reshape(len(means), -1)
            gram = combined(weights, pairs).reshape(len(weights), means.shape[1], -1)
        self._inverse = np.linalg.inv(gram)

    def coefficients(self, values: Floats) -> Floats:
        return (self._inverse @ combined(self._weights * values, self._means)[:, :, None])[:, :, 0]

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        coefficients = self.coefficients(values)
        return coefficients, values - combined(coefficients, self._means.T)

    def inner(self, first: Floats, second: Floats) -> Floats:
        return (self._weights * first * second).mean(axis=1, keepdims=True)


def fits_of(means: Floats, betas: Floats, weights: Floats | None, estimates: Floats) -> Fits:
    """The fit with the estimator's own weights, and six other ways to fit that may suit a laboratory better.

    Three leave one artefact of an array free: its background, its dye balance or its contrast. The others
    weigh the CpGs differently, spread the missing total evenly, or are the estimator's own `estimates`.
    """
    squares = LeastSquares(means, weights)
    raw, residuals = squares.fit(betas)
    fitted = (betas - residuals).clip(_EDGE, 1 - _EDGE)
    spread = fitted * (1 - fitted)
    ridge = squares.inner(residuals, residuals) / (len(means) * _LARGE_ARTEFACT**2) + 1e-12
    others = []
    for artefact in (np.ones_like(fitted), spread, spread * np.log(fitted / (1 - fitted))):
        taken_for_cells, visible = squares.fit(artefact)
        size = squares.inner(visible, residuals) / (squares.inner(visible, visible) + ridge)
        others.append(raw - size * taken_for_cells)
    others.append(LeastSquares(means, spread**-2 if weights is None else weights**0.5).coefficients(betas))
    others += [raw + (1 - raw.sum(axis=1, keepdims=True)) / raw.shape[1], estimates]
    fractions = as_shares(raw)
    return Fits(fractions, residuals, np.stack([fractions - as_shares(each) for each in others], axis=2))
