"""What every estimator offers."""

from abc import ABC, abstractmethod

from methylod.core.jit import Floats
from methylod.options import Constraint


class Estimator(ABC):
    """To add one, list its name in `options.Method` and set `ESTIMATOR` in a file of that name here."""

    title: str
    citation = ""
    constrained = False  # Whether it obeys `constraint`.
    takes_precisions = False  # Whether it uses them.
    weighs_by_level = False  # Whether it takes a beta's variance to follow (mu (1 - mu))^2.
    is_projection = False  # Whether M'M and M'y decide the fit, which lets simulations skip the CpGs.
    usual_mixtures, usual_draws = 1_000, 1_000  # As many as the published model can afford.

    def __init__(self, name: str, constraint: Constraint) -> None:
        self.name, self.constraint = name, constraint

    @abstractmethod
    def __call__(self, means: Floats, betas: Floats, precisions: Floats | None = None) -> Floats:
        """The fractions: serial, each sample on its own, and NaN for a sample that it cannot fit.

        `precisions` are like `betas`, positive, and on any scale: how far each value can be trusted.
        """

    def weights(
        self, means: Floats, betas: Floats, fractions: Floats, precisions: Floats | None = None
    ) -> Floats | None:
        """The weight that each beta had in the fit, for the error model. None if all count alike."""
        return precisions if self.takes_precisions else None
