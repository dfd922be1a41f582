"""The default estimator: the plain projection."""

from methylod.core.estimators.interface import Estimator
from methylod.core.estimators.projection import project
from methylod.core.jit import Floats


class Projection(Estimator):
    title, citation = "constrained projection", "Houseman et al. 2012, BMC Bioinformatics 13:86"
    constrained = is_projection = True
    usual_mixtures, usual_draws = 20_000, 10_000

    def __call__(self, means: Floats, betas: Floats) -> Floats:
        return project(means, betas, self.constraint)


ESTIMATOR = Projection
