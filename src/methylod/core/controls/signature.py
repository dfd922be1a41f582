"""What the controls' residuals have in common, and whether another sample has it too.

A laboratory's arrays and its controls' donors leave a pattern in the residuals that is linear in the
fractions. A sample from other donors or another process departs from that pattern, and needs no truth to
show it.
"""

from typing import NamedTuple

import numpy as np

from methylod.core.controls.fits import combined
from methylod.core.jit import Floats

_CLEANEST = 0.003**2  # No array has less noise, so smaller departures mean nothing.
# How much controls are assumed to differ in the log of their noise variance and in `_absence`, and how many
# controls that assumption is worth.
_USUAL_SPREAD, _USUAL_ABSENCE, _SPREAD_CONTROLS = 0.25, 0.15, 4
_TOLERATED_NOISE, _TOLERATED_ABSENCE = 2.0, 3.0  # Standard deviations.
_SPANNING_CONTROLS = 60
# Controls span the differences in composition that pass 10 points. They count for a sample from the first
# share of its composition that they span, and wholly from the second.
_SPANNED_DIFFERENCE, _SPANNED = 0.1, (0.15, 0.75)


class Resemblance(NamedTuple):
    """Of residuals to the controls'. The first two are 1 within the controls' own range, and fall to 0."""

    has_pattern: Floats
    likeness: Floats  # Whether it has the pattern, and no more besides than the controls do.
    novelty: Floats  # What no combination of controls explains, as a multiple of the usual amount.


def _quadratic(vectors: Floats, matrix: np.ndarray) -> Floats:
    return (combined(vectors, matrix) * vectors).sum(axis=1)


def _ridge(fractions: Floats, residuals: Floats) -> Floats:
    """The penalty with the greatest marginal likelihood. The CpGs are its replicates."""
    (n, n_types), total = fractions.shape, (residuals**2).mean(axis=1).sum()
    ratios, candidates = np.geomspace(0.1, 1e4, 31)[:, None], []
    for common in (0.0, 0.5, 2.0, 8.0):  # The part of the pattern that all types share.
        prior = np.eye(n_types) + common
        left, singular, _ = np.linalg.svd(fractions @ np.linalg.cholesky(prior), full_matrices=False)
        along, growth = ((left.T @ residuals) ** 2).mean(axis=1), 1 + ratios * singular**2
        noise = (along / growth).sum(axis=1) + max(total - along.sum(), 0) + n * _CLEANEST
        loss = n * np.log(noise) + np.log(growth).sum(axis=1)
        candidates.append((loss.min(), prior * ratios[loss.argmin()]))
    return np.linalg.inv(min(candidates, key=lambda each: each[0])[1])


def _spread(values: Floats, usual: float, by_chance: float) -> float:
    """A robust standard deviation about 0, drawn toward the usual one and the variance that few CpGs add."""
    own, freedom = 1.4826 * np.median(np.abs(values)), len(values) - 1
    assumed = usual**2 + by_chance
    return float(np.sqrt((_SPREAD_CONTROLS * assumed + freedom * own**2) / (_SPREAD_CONTROLS + freedom)))


def _absence(expected: Floats, departures: Floats, size: Floats) -> Floats:
    """The cosine between the pattern's opposite and a departure whose mean square is `size`."""
    sizes = ((expected**2).mean(axis=1) + _CLEANEST) * (size + _CLEANEST)
    return -(expected * departures).mean(axis=1) / np.sqrt(sizes)


def _fading(deviations: Floats, tolerated: float) -> Floats:
    return np.exp((tolerated**2 - deviations.clip(min=tolerated) ** 2) / 2)


class _Span:
    """All combinations of some controls' residuals. Mixtures of the same few donors lie within it."""

    def __init__(self, residuals: Floats) -> None:
        most = max(3, min(_SPANNING_CONTROLS, residuals.shape[1] // 4))
        self._rows = residuals[:: -(-len(residuals) // most)] / np.sqrt(residuals.shape[1])
        self._inverse = np.linalg.inv(self._rows @ self._rows.T + _CLEANEST * np.eye(len(self._rows)))
        distances = 1 / np.diag(self._inverse)  # Of each control from the others' span, squared.
        self._usual = np.median(distances)
        self.spread = _spread(np.log(distances / self._usual), _USUAL_SPREAD, 2 / residuals.shape[1])

    def novelty(self, residuals: Floats, share: Floats) -> Floats:
        """`share` is that of the CpGs that were observed. The others have residuals within the span."""
        along = combined(residuals, self._rows.T) / np.sqrt(residuals.shape[1])
        outside = (residuals**2).mean(axis=1) - _quadratic(along, self._inverse)
        return (outside.clip(min=0) / share + _CLEANEST) / self._usual


class Signature:
    def __init__(self, fractions: Floats, residuals: Floats) -> None:
        n, n_types = fractions.shape
        scale = np.ones((n, 1))
        for _ in range(2):  # The second pass gives less weight to a control that is far from the rest.
            design, scaled = scale * fractions, scale * residuals
            self._inverse = np.linalg.inv(design.T @ design + _ridge(design, scaled))
            self._pattern = self._inverse @ design.T @ scaled
            left = ((residuals - self.expected(fractions)) ** 2).mean(axis=1)
            noise = left / (1 - _quadratic(design, self._inverse)) + _CLEANEST
            scale = np.sqrt((2 * np.median(noise) / noise).clip(max=1))[:, None]
        self.noise = float(np.median(noise))
        self._spread = _spread(np.log(noise / self.noise), _USUAL_SPREAD, 2 / residuals.shape[1])
        departures = (residuals - self.expected(fractions)) / (1 - _quadratic(design, self._inverse))[:, None]
        absence = _absence(residuals - departures, departures, (departures**2).mean(axis=1))
        self._absence_spread = _spread(absence, _USUAL_ABSENCE, 1 / residuals.shape[1])
        self._span = _Span(residuals)
        self._unspanned = np.linalg.inv(np.eye(n_types) + fractions.T @ fractions / _SPANNED_DIFFERENCE**2)

    def expected(self, fractions: Floats) -> Floats:
        """The residuals of samples with these fractions, if they are like the controls."""
        return combined(fractions, self._pattern)

    def like_in_composition(self, fractions: Floats) -> Floats:
        """1 where the controls' compositions can be combined into most of the sample's, falling to 0."""
        spanned = 1 - _quadratic(fractions, self._unspanned) / (fractions**2).sum(axis=1).clip(min=1e-12)
        return np.interp(spanned, _SPANNED, [0, 1]) ** 2

    def resemblance(self, fractions: Floats, residuals: Floats, observed: np.ndarray) -> Resemblance:
        expected, share = observed * self.expected(fractions), observed.mean(axis=1).clip(min=1e-6)
        departures, doubt = observed * residuals - expected, 1 + _quadratic(fractions, self._inverse)
        left = (departures**2).mean(axis=1) / share
        larger = _fading(np.log((left / doubt + _CLEANEST) / self.noise) / self._spread, _TOLERATED_NOISE)
        # Added noise must not hide that the pattern is absent, so the departure counts as of usual size.
        size = share * np.minimum(left, self.noise * doubt)
        absence = np.abs(_absence(expected, departures, size))  # Too much of it is no match either.
        present = _fading(absence / self._absence_spread, _TOLERATED_ABSENCE)
        novelty = self._span.novelty(residuals, share)
        spanned = _fading(np.log(novelty) / self._span.spread, _TOLERATED_NOISE)
        return Resemblance(present, np.minimum.reduce([present, larger, spanned]), novelty)
