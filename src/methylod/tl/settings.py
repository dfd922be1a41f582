"""The checked settings of an error model, and the models that they make from a reference."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil

import numpy as np

from methylod.core.errors.beta_moments import donor_precisions
from methylod.core.errors.calibrated import ErrorModel
from methylod.core.errors.donor_errors import Constants
from methylod.core.errors.published import Experiment
from methylod.core.estimators.registry import Estimator, estimator
from methylod.datamodel.reference import Reference
from methylod.errors import InputError
from methylod.files import shipped
from methylod.options import (
    ALPHA,
    BETA,
    CONCENTRATION,
    SEED,
    Constraint,
    Method,
    Model,
    check_alpha,
    check_choice,
    check_range,
)

Rng = int | np.random.Generator | None

MOST_DRAWS = 1_000_000
# Mixtures and bootstrap draws. Only the projection has shortcuts, so slower methods get fewer.
_USUAL_DRAWS = {"cp": (20_000, 10_000), "cbs": (100, 200)}
_OTHER_DRAWS = (1_000, 1_000)


def seed_of(rng: Rng) -> int:
    """A seed that can be stored with the result."""
    if isinstance(rng, int | np.integer):
        if not 0 <= rng < 2**63:
            raise InputError(f"The seed must be between 0 and 2^63 - 1, not {rng}.")
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**63))


@dataclass(frozen=True)
class Settings:
    """The options that `run`, `limits` and `simulate` share."""

    method: Method | Estimator = "cp"
    constraint: Constraint = "at-most-one"
    model: Model = "calibrated"
    alpha: float = ALPHA
    beta: float = BETA
    concentration: float = CONCENTRATION
    n: int | None = None
    precision: float | None = None
    donor_precision: float | None = None
    seed: int = SEED

    def __post_init__(self) -> None:
        check_choice("model", self.model, Model)
        estimator(self.method, self.constraint)  # Refuses unknown names, even where nothing is fitted.
        check_alpha(self.alpha)
        check_range("beta", self.beta, 1e-6, 0.5)
        check_range("concentration", self.concentration, 0.01, 10**9)
        check_range("n", self.n, 20, MOST_DRAWS)
        check_range("precision", self.precision, 1, 10**9)
        check_range("donor precision", self.donor_precision, 1, 10**9)
        if self.model == "published" and self.n_mixtures < (needed := ceil(1 / self.alpha - 1e-9)):
            raise InputError(
                f"{self.n_mixtures:,} mixtures cannot show a limit that only {self.alpha:g} of blanks pass. "
                f"Pass --n {needed} or more, or raise --alpha."
            )

    @cached_property
    def estimate(self) -> Estimator:
        return estimator(self.method, self.constraint)

    @property
    def n_mixtures(self) -> int:
        return self.n or _USUAL_DRAWS.get(str(self.method), _OTHER_DRAWS)[0]

    @property
    def n_draws(self) -> int:
        return self.n or _USUAL_DRAWS.get(str(self.method), _OTHER_DRAWS)[1]

    def experiment(
        self, typical: np.ndarray | None = None, exact: bool = False, step: float | None = None
    ) -> Experiment:
        shortcut = self.constraint if self.method == "cp" and not exact else None
        return Experiment(
            self.estimate,
            shortcut,
            self.n_mixtures,
            self.alpha,
            self.beta,
            self.concentration,
            self.seed,
            typical,
            step,
        )

    def between_donors(self, reference: Reference) -> np.ndarray:
        """The published model's precision between donors, CpGs x types."""
        if self.donor_precision is not None:
            return np.full(reference.library.shape, float(self.donor_precision))
        if not reference.has_arrays:
            raise InputError(
                f"{reference.name} holds only means, and the published model needs the spread between "
                "donors. Pass --donor-precision (150 is typical), use a reference with purified arrays, or "
                "use the calibrated model."
            )
        return donor_precisions(reference.arrays, reference.labels)

    def measurement(self, reference: Reference) -> tuple[np.ndarray, np.ndarray | None] | None:
        """The stated precision of each CpG, or else the fitted one with any slopes, or else None."""
        if self.precision is not None:
            return np.full(len(reference.probes), float(self.precision)), None
        if "precision" not in reference.adata.var:
            return None
        return reference.adata.var["precision"].to_numpy(), reference.adata.varm.get("precision_slopes")


@cache
def fitted_constants() -> Constants:
    return Constants(**json.loads(shipped("calibration.json").read_text()))


def calibrated_model(reference: Reference) -> ErrorModel:
    model = ErrorModel(reference.library, fitted_constants())
    if reference.has_arrays:
        model.learn_from(reference.filled_arrays, reference.labels)
    return model
