"""The calibrated model: errors as large as those of real held-out donors.

Cov(error) = V + sum over types l of w_l^2 C_l. C_l is the error with which a pure sample of type l is
fitted (see `pure_errors`). V is what the sample itself reveals: the scatter of its residuals (see
`sandwich`), and how far its estimate moves once its betas may be shifted and scaled.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from methylod.core.errors import donor_errors
from methylod.core.errors.donor_errors import Constants
from methylod.core.errors.sandwich import Sandwich
from methylod.core.estimators.hierarchy import Uncertainty
from methylod.core.estimators.projection import project
from methylod.core.jit import Floats, Integers

normal_quantile = NormalDist().inv_cdf


class Variance(NamedTuple):
    """Each type's error variance at a true level x: own + (1 - x)^2 others + x^2 itself."""

    own: Floats
    others: Floats
    itself: Floats

    def at(self, level: Floats | float) -> Floats:
        return self.own + (1 - level) ** 2 * self.others + level**2 * self.itself

    def clearing(self, threshold: Floats | float, margin: float) -> Floats:
        """The least x that lies `margin` standard deviations above `threshold`; 1 if none does."""
        z2 = margin**2
        a, half_b = 1 - z2 * (self.others + self.itself), z2 * self.others - threshold
        c = threshold**2 - z2 * (self.own + self.others)
        with np.errstate(invalid="ignore", divide="ignore"):
            level = (np.sign(margin) * np.sqrt((half_b**2 - a * c).clip(min=0)) - half_b) / a
        reachable = 1 - threshold >= margin * np.sqrt(self.at(1.0))
        return np.where(reachable, level.clip(0, 1), 1.0)

    def limits(self, alpha: float, beta: float) -> tuple[Floats, Floats]:
        """The LoB and the LoD."""
        lob = (normal_quantile(1 - alpha) * np.sqrt(self.at(0.0))).clip(max=1)
        return lob, self.clearing(lob, normal_quantile(1 - beta))


class LibraryErrors:
    """A library's calibrated errors. `pure` is types x types x types: C_l for each l."""

    def __init__(self, means: Floats, constants: Constants) -> None:
        self.means, self.constants = means, constants
        self.pure = donor_errors.prior(means, constants)
        self.sandwich = Sandwich(means, constants.coherence)
        self._with_intercept = np.column_stack([means, np.ones(len(means))])

    def _disagreement(self, betas: Floats, fractions: Floats) -> Floats:
        """The fractions of a fit with a free intercept and scale, less the given ones.

        It shows a batch effect, a cell type that the library lacks, or a method that has gone astray.
        """
        # Adding 1 to the betas keeps the intercept clear of the constraint w >= 0.
        affine = project(self._with_intercept, betas + 1, "none")[:, :-1]
        total = affine.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):  # Betas that follow no type at all could hide any fraction.
            return np.where(total < 1e-6, 1.0, np.nan_to_num(affine / total - fractions))

    def _variance(self, own: Floats, fractions: Floats) -> Variance:
        # The other types are scaled up to fill the sample. A pure sample has none, so each gets a trace.
        shares, leaks = fractions.clip(min=0) + 1e-6, np.einsum("lkk->lk", self.pure)
        elsewhere = 1 - np.eye(len(leaks))
        leaked = np.einsum("il,lk->ik", shares**2, leaks * elsewhere)
        others = leaked / np.einsum("il,lk->ik", shares, elsewhere) ** 2
        return Variance(np.einsum("ikk->ik", own).copy(), others, np.diag(leaks))

    def revealed(self, betas: Floats, fractions: Floats, weights: Floats | None = None) -> Floats:
        """V for each sample."""
        moved = self.constants.distortion * self._disagreement(betas, fractions)
        return self.sandwich.covariance(betas, fractions, weights) + np.einsum("ia,ib->iab", moved, moved)

    def donor_errors(self, arrays: Floats, labels: Integers) -> tuple[Floats, Floats]:
        """Each purified array's squared error, and its V, both about its type's mean of all arrays."""
        n = np.bincount(labels)[labels, None]
        errors = donor_errors.held_out(arrays, labels) * (n - 1) / n
        return np.einsum("ia,ib->iab", errors, errors), self.revealed(arrays, project(self.means, arrays))

    def learn_from(self, arrays: Floats, labels: Integers) -> None:
        """Update C by the part of the purified arrays' errors that their own V did not reveal."""
        squares, revealed = self.donor_errors(arrays, labels)
        self.pure = donor_errors.with_donors(self.pure, squares - revealed, labels, self.constants)

    def uncertainty(
        self, betas: Floats, fractions: Floats, weights: Floats | None, alpha: float, beta: float
    ) -> Uncertainty:
        own = self.revealed(betas, fractions, weights)
        covariance, variance = (
            own + np.einsum("il,lab->iab", fractions**2, self.pure),
            self._variance(own, fractions),
        )
        half_width = normal_quantile(1 - alpha / 2) * np.sqrt(np.einsum("ikk->ik", covariance))
        lower = (fractions - half_width).clip(0, 1)
        upper = np.maximum((fractions + half_width).clip(max=1), fractions)
        return Uncertainty(lower, upper, *variance.limits(alpha, beta), covariance)

    def typical_variance(self, composition: Floats, measured: np.ndarray) -> Variance:
        """Of one sample of usual quality that has only the `measured` CpGs."""
        fitted = self.means @ composition
        spread = fitted.clip(0.02, 0.98) * (1 - fitted.clip(0.02, 0.98))
        betas = np.where(measured, fitted + np.sqrt(spread / (1 + self.constants.typical_precision)), np.nan)
        return self._variance(self.sandwich.covariance(betas[None], composition[None]), composition[None])
