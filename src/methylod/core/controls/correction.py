"""Corrected estimates: the controls' prediction as far as a sample is like them, and else the default."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from methylod.core.controls.fits import Fits, LeastSquares, as_shares, combined, fits_of
from methylod.core.controls.prediction import Predictor, Truth, diagonal
from methylod.core.controls.signature import Signature
from methylod.core.estimators.hierarchy import Uncertainty
from methylod.core.jit import Floats
from methylod.options import Constraint

_TRACE = 1e-4  # Lets a sum whose members are all 0 be shared out.
_MOST_NOVELTY = 3.0
_ENOUGH_CPGS = 0.4  # The share of the controls' CpGs that a sample needs to count as wholly like them.


class Cases(NamedTuple):
    """Samples, with what the estimator and the default model make of them."""

    betas: Floats
    weights: Floats | None
    read_noise: Floats | None  # The share of each sequenced sample's scatter that comes from its reads.
    fractions: Floats
    error: Uncertainty

    def take(self, rows: np.ndarray) -> "Cases":
        weights, reads = (None if part is None else part[rows] for part in (self.weights, self.read_noise))
        error = Uncertainty._make(part[rows] for part in self.error)
        return Cases(self.betas[rows], weights, reads, self.fractions[rows], error)


class Default(NamedTuple):
    """The model that a calibration starts from and falls back on."""

    means: Floats
    pure: Floats  # Types x types x types: the error of a new donor's pure sample of each type.
    # From betas, fractions, weights and the share of read noise.
    uncertainty: Callable[[Floats, Floats, Floats | None, Floats | None], Uncertainty]
    alpha: float
    constraint: Constraint


class Corrected(NamedTuple):
    fractions: Floats
    error: Uncertainty
    likeness: Floats

    @classmethod
    def unknown(cls, n: int, n_types: int) -> "Corrected":
        return cls(np.full((n, n_types), np.nan), Uncertainty.unknown(n, n_types), np.full(n, np.nan))

    def take(self, rows: np.ndarray) -> "Corrected":
        error = Uncertainty._make(part[rows] for part in self.error)
        return Corrected(self.fractions[rows], error, self.likeness[rows])

    def fill(self, rows: np.ndarray, found: "Corrected") -> None:
        self.fractions[rows], self.likeness[rows] = found.fractions, found.likeness
        self.error.fill(rows, **found.error._asdict())


def _weights(cases: Cases, cpgs: np.ndarray, observed: np.ndarray) -> Floats | None:
    """The estimator's weights, with the sample's mean weight where a beta is to be filled in."""
    if cases.weights is None:
        return None
    weights = np.where(observed, cases.weights[:, cpgs], 0)
    usual = (weights.sum(axis=1, keepdims=True) / observed.sum(axis=1, keepdims=True).clip(min=1)).clip(1e-12)
    return np.where(observed, (weights / usual).clip(min=1e-6), 1.0)


def shared_cpgs(betas: Floats) -> np.ndarray:
    """The CpGs that a calibration uses: those that half of the controls have."""
    return (~np.isnan(betas)).mean(axis=0) >= 0.5


class Controls(NamedTuple):
    cases: Cases
    truth: Truth
    cpgs: np.ndarray
    fits: Fits

    @classmethod
    def of(cls, means: Floats, cases: Cases, truth: Truth) -> "Controls":
        cpgs = shared_cpgs(cases.betas)
        betas, fitted = cases.betas[:, cpgs], combined(cases.fractions, means[cpgs].T)
        observed = ~np.isnan(betas)
        filled = np.where(observed, betas, fitted + np.nanmean(betas - fitted, axis=0))
        fits = fits_of(means[cpgs], filled, _weights(cases, cpgs, observed), cases.fractions)
        return cls(cases, truth, cpgs, fits)

    def take(self, rows: np.ndarray) -> "Controls":
        truth, fits = Truth(self.truth.sums, self.truth.values[rows]), Fits._make(p[rows] for p in self.fits)
        return Controls(self.cases.take(rows), truth, self.cpgs, fits)

    def predictor(self, default: Default) -> Predictor:
        return Predictor(self.fits, self.cases.error.covariance, default.pure, self.truth)


class Correction:
    def __init__(self, controls: Controls, default: Default) -> None:
        self._default, self._cpgs, self._sums = default, controls.cpgs, controls.truth.sums
        self._means = default.means[controls.cpgs]
        self._signature = Signature(controls.fits.fractions, controls.fits.residuals)
        self._predictor = controls.predictor(default)
        self._touched, single = self._sums.any(axis=0), self._sums.sum(axis=1) == 1
        self.measured_alone = self._sums[single].any(axis=0)
        self._blank_level = (self._sums * (single * self._predictor.blank_level)[:, None]).max(axis=0)

    def like_the_controls(self, fractions: Floats, rng: np.random.Generator) -> Floats:
        """Simulated betas of samples with these fractions, with the controls' pattern and noise."""
        betas = np.full((len(fractions), len(self._cpgs)), np.nan)
        expected = fractions @ self._means.T + self._signature.expected(fractions)
        betas[:, self._cpgs] = rng.normal(expected, np.sqrt(self._signature.noise))
        return betas

    def _fits(self, cases: Cases, observed: np.ndarray) -> Fits:
        """A missing beta takes the value that the controls lead one to expect, so their bias still holds."""
        betas, weights = cases.betas[:, self._cpgs], _weights(cases, self._cpgs, observed)
        if len(rows := np.flatnonzero(~observed.all(axis=1))):
            seen, fractions = observed[rows], cases.fractions[rows]
            pattern = self._signature.expected(as_shares(fractions))
            plain = np.where(seen, betas[rows] - pattern, combined(fractions, self._means.T))
            squares = LeastSquares(self._means, np.where(seen, 1 if weights is None else weights[rows], 1e-6))
            expected = combined(squares.coefficients(plain), self._means.T) + pattern
            betas[rows] = np.where(seen, betas[rows], expected)
        return fits_of(self._means, betas, weights, cases.fractions)

    def _kept(self, cases: Cases, fractions: Floats, step: Floats, has_pattern: Floats) -> Floats:
        """How much of its correction a sample keeps although it is unlike the controls.

        One that has their pattern has their bias, however noisy it is. Any other shares the error that comes
        from the laboratory's process: the part of the default variance that goes when the pattern is taken
        off its betas. Neither moves by more than two of the default model's standard deviations.
        """
        betas, variance = cases.betas.copy(), diagonal(cases.error.covariance)
        betas[:, self._cpgs] -= self._signature.expected(fractions)
        cleaned = self._default.uncertainty(
            betas, cases.fractions, cases.weights, cases.read_noise
        ).covariance
        shared = 1 - diagonal(cleaned).sum(axis=1) / variance.sum(axis=1)
        most = (2 * np.sqrt(variance) / np.abs(step).clip(min=1e-12)).min(axis=1)
        return np.minimum(np.fmax(has_pattern, shared), most)

    def _feasible(self, fractions: Floats, cases: Cases, moved: Floats) -> Floats:
        """No negative fractions, and the total that the constraint asks for. Other types are not moved."""
        fractions, before = fractions.clip(min=0), cases.fractions
        if self._default.constraint == "none":
            return fractions
        own, former = ((each * self._touched).sum(axis=1) for each in (fractions, before))
        room = np.maximum(1 - before.sum(axis=1), 0) + former
        target = room if self._default.constraint == "one" else np.minimum(own, room)
        scale = np.divide(target, own, out=np.ones_like(own), where=(own > 0) & (moved > 0))
        return np.where(self._touched, fractions * scale[:, None], before)

    def __call__(self, cases: Cases) -> Corrected:
        observed, sums = ~np.isnan(cases.betas[:, self._cpgs]), self._sums
        fits = self._fits(cases, observed)
        resemblance = self._signature.resemblance(fits.fractions, fits.residuals, observed)
        predicted = self._predictor.true_values(
            fits, cases.error.covariance, resemblance.novelty.clip(1, _MOST_NOVELTY)
        )
        # The members of a sum keep their proportions, and a type in no sum is not moved.
        spread = (cases.fractions + _TRACE)[:, :, None] * sums.T
        gain = spread @ np.linalg.pinv(sums @ spread, rcond=1e-10, hermitian=True)
        step = np.einsum("ikm,im->ik", gain, predicted.values - combined(cases.fractions, sums.T))
        rest = np.eye(sums.shape[1]) - gain @ sums
        covariance = rest @ cases.error.covariance @ rest.mT + gain @ predicted.covariance @ gain.mT

        reach = self._signature.like_in_composition(fits.fractions)
        reach *= (observed.mean(axis=1) / _ENOUGH_CPGS).clip(max=1) ** 2
        likeness = reach * resemblance.likeness
        shared = np.zeros(len(reach))
        if len(rows := np.flatnonzero(likeness < 1)):
            kept = self._kept(
                cases.take(rows), fits.fractions[rows], step[rows], resemblance.has_pattern[rows]
            )
            shared[rows] = reach[rows] * kept
        moved = likeness + (1 - likeness) * shared
        fractions = self._feasible(cases.fractions + moved[:, None] * step, cases, moved)
        between = np.sqrt(likeness * (1 - likeness))[:, None] * (1 - shared[:, None]) * step
        return Corrected(fractions, self._blend(cases, fractions, covariance, likeness, between), likeness)

    def _blend(
        self, cases: Cases, fractions: Floats, covariance: Floats, likeness: Floats, between: Floats
    ) -> Uncertainty:
        """The errors of a mixture of two accounts, whose means differ by enough to add `between` squared."""
        old, like = cases.error, likeness[:, None] * self._touched
        interval, blank = (NormalDist().inv_cdf(1 - self._default.alpha / sides) for sides in (2, 1))
        deviation = np.sqrt(diagonal(covariance).clip(min=0))
        ratio = deviation / np.sqrt(diagonal(old.covariance)).clip(min=1e-12)

        widest = np.sqrt((self._sums * self._predictor.most[:, None]).max(axis=0))

        def mixed(default: Floats, quantile: float, bias: Floats | float = 0.0) -> Floats:
            # The default model knows what a constraint or a blank takes off an error, so it sets the most.
            # A type that was only measured within a sum keeps that model's shape altogether.
            own = bias + np.minimum(quantile * deviation, ratio.clip(min=1) * default)
            new = np.where(self.measured_alone, own, ratio.clip(max=widest) * default)
            return np.sqrt(like * new**2 + (1 - like) * default**2 + (quantile * between) ** 2)

        down, up = cases.fractions - old.lower, old.upper - cases.fractions
        # A bound that stopped at 0 or 1 says too little about how far it would reach from another estimate.
        longer = np.maximum(down, up)
        down, up = np.where(old.lower > 0, down, longer), np.where(old.upper < 1, up, longer)
        lower = (fractions - mixed(down, interval)).clip(0, 1)
        upper = np.maximum((fractions + mixed(up, interval)).clip(max=1), fractions)
        lob = mixed(old.lob, blank, self._blank_level).clip(max=1)
        lod = np.maximum(old.lod * lob / old.lob.clip(min=1e-12), lob).clip(max=1)
        weight = likeness[:, None, None]
        covariance = (
            weight * covariance + (1 - weight) * old.covariance + between[:, :, None] * between[:, None]
        )
        parts = zip((lower, upper, lob, lod), old, strict=False)
        return Uncertainty._make([*(np.where(self._touched, new, kept) for new, kept in parts), covariance])
