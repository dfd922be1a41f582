"""CIBERSORT (Newman et al. 2015) as EpiDISH runs it: linear nu-support-vector regression with C = 1.

With offsets u and v for the two edges of the tube, the regression of y on X over J CpGs minimises

    |w|^2 / 2 + (u + v) nu J / 2 + sum max(0, y - Xw - u) + sum max(0, Xw - y - v).

libsvm works on the 2J multipliers and stops early. Mehrotra's interior-point method needs only a system
in (w, u, v) at each step, and reaches the optimum.
"""

import numpy as np

from methylod.core.estimators.interface import Estimator
from methylod.core.estimators.projection import dot_rows, project, residuals_of
from methylod.core.estimators.rpc import as_fractions
from methylod.core.estimators.solver import prepare
from methylod.core.estimators.weighted_squares import weighted_gram
from methylod.core.jit import Floats, kernel

NUS = (0.25, 0.5, 0.75)
_GAP = 1e-11
_MOST_STEPS = 100


@kernel
def _regress(rows: Floats, target: Floats, nu: float, theta: Floats) -> None:
    """Minimise over theta = (w, u, v), from zeros. The hinges are max(0, target - rows' theta).

    A hinge's argument is excess - slack, and its multiplier z lies in [0, 1]. At the optimum
    excess (1 - z) = slack z = 0.
    """
    n, m = rows.shape
    gram, inverse, gradients = np.empty((n, n)), np.empty((n + 1, n + 1)), np.empty((1, n))
    gradient, move = gradients[0], np.empty(n)
    state = np.empty((10, m))
    z, excess, slack, residuals, weights = state[0], state[1], state[2], state[3], state[4]
    dz, d_excess, d_slack, pull, work = state[5], state[6], state[7], state[8], state[9]
    for i in range(m):
        z[i], excess[i], slack[i] = nu / 2, max(target[i], 0.0) + 0.5, max(-target[i], 0.0) + 0.5
    for _ in range(_MOST_STEPS):
        gap = 0.0
        for i in range(m):
            gap += excess[i] * (1 - z[i]) + slack[i] * z[i]
            weights[i] = z[i] * (1 - z[i]) / (excess[i] * z[i] + slack[i] * (1 - z[i]))
            dz[i] = d_excess[i] = d_slack[i] = 0.0
        weighted_gram(rows, weights, gram)
        for k in range(n - 2):
            gram[k, k] += 1.0
        if not (gap > _GAP * m and prepare(gram, inverse)):
            return
        residuals_of(rows, target, theta, residuals)

        centre = step = 0.0
        for _ in range(2):  # Predict, then correct.
            for i in range(m):
                d_excess[i] = (centre + d_excess[i] * dz[i]) / (1 - z[i])
                d_slack[i] = (centre - d_slack[i] * dz[i]) / z[i]
                pull[i] = residuals[i] - d_excess[i] + d_slack[i]
                work[i] = z[i] + weights[i] * pull[i]
            dot_rows(rows, state[9:10], gradients)  # That row is `work`.
            for k in range(n):
                gradient[k] -= theta[k] if k < n - 2 else nu * m / 4
            for k in range(n):
                move[k] = 0.0
                for other in range(n):
                    move[k] += inverse[k, other] * gradient[other]
            residuals_of(rows, pull, move, work)
            for i in range(m):
                dz[i] = weights[i] * work[i]
                d_excess[i] += excess[i] * (dz[i] / (1 - z[i]) - 1)
                d_slack[i] -= slack[i] * (dz[i] / z[i] + 1)
                bound = dz[i] / (1 - z[i] if dz[i] > 0 else -z[i])
                work[i] = max(bound, -d_excess[i] / excess[i], -d_slack[i] / slack[i])
            reach = 0.995
            for i in range(m):
                if work[i] > reach:
                    reach = work[i]
            step, left = 0.995 / reach, 0.0
            for i in range(m):
                ahead = z[i] + step * dz[i]
                left += (excess[i] + step * d_excess[i]) * (1 - ahead) + (
                    slack[i] + step * d_slack[i]
                ) * ahead
            centre = (left / gap) ** 3 * gap / (2 * m)
        for k in range(n):
            theta[k] += step * move[k]
        for i in range(m):
            z[i] += step * dz[i]
            excess[i] += step * d_excess[i]
            slack[i] += step * d_slack[i]


def support_vector_slopes(profiles: Floats, sample: Floats) -> Floats:
    """NUS x types: the slopes after standardising the sample and each profile. NaN if one is constant."""
    both = np.vstack([profiles, sample])
    spread = both.std(axis=1, ddof=1, keepdims=True)
    if spread.min() < 1e-12:
        return np.full((len(NUS), len(profiles)), np.nan)
    both = (both - both.mean(axis=1, keepdims=True)) / spread
    signed = np.hstack([both, -both])
    rows = np.ascontiguousarray(np.vstack([signed[:-1], np.eye(2).repeat(len(sample), axis=1)]))
    thetas = np.zeros((len(NUS), len(rows)))
    for nu, theta in zip(NUS, thetas, strict=True):
        _regress(rows, np.ascontiguousarray(signed[-1]), nu, theta)
    return thetas[:, :-2]


class Cibersort(Estimator):
    """Of the fractions that nu = 0.25, 0.5 and 0.75 give, those with the lowest RMSE of y - Mw."""

    title, citation = "support vector regression as in CIBERSORT", "Newman et al. 2015, Nature Methods 12:453"
    usual_mixtures, usual_draws = 100, 200

    def __call__(self, means: Floats, betas: Floats, precisions: Floats | None = None) -> Floats:
        fractions = project(means, betas)  # NaN where a sample's CpGs cannot tell the types apart.
        for i in np.flatnonzero(~np.isnan(fractions[:, 0])):
            observed = ~np.isnan(betas[i])
            profiles, sample = np.ascontiguousarray(means[observed].T), betas[i, observed]
            tried = as_fractions(support_vector_slopes(profiles, sample))
            squares = ((np.einsum("nk,kj->nj", tried, profiles) - sample) ** 2).sum(axis=1)
            fractions[i] = tried[np.nan_to_num(squares, nan=np.inf).argmin()]
        return fractions


ESTIMATOR = Cibersort
