"""The weighted projection: each CpG counts by the precision that its fitted beta implies."""

import numpy as np

from methylod.core.estimators.cp import Projection
from methylod.core.estimators.interface import Estimator
from methylod.core.estimators.projection import residuals_of
from methylod.core.estimators.solver import CONSTRAINTS, prepare, solve, workspace
from methylod.core.jit import Floats, kernel

EDGE = 0.02
_TOLERANCE = 1e-8
_MOST_ROUNDS = 200


@kernel
def weighted_gram(rows: Floats, weights: Floats, out: Floats) -> None:
    """The lower triangle of rows diag(weights) rows', in 3 x 3 tiles that stay in registers."""
    last = rows.shape[0] - 1
    for a in range(0, last + 1, 3):
        b, c = min(a + 1, last), min(a + 2, last)
        for x in range(0, a + 1, 3):
            y, z = min(x + 1, last), min(x + 2, last)
            ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
            for j in range(weights.shape[0]):
                first, second, third = (
                    weights[j] * rows[a, j],
                    weights[j] * rows[b, j],
                    weights[j] * rows[c, j],
                )
                ax, ay, az = ax + first * rows[x, j], ay + first * rows[y, j], az + first * rows[z, j]
                bx, by, bz = bx + second * rows[x, j], by + second * rows[y, j], bz + second * rows[z, j]
                cx, cy, cz = cx + third * rows[x, j], cy + third * rows[y, j], cz + third * rows[z, j]
            out[a, x], out[a, y], out[a, z] = ax, ay, az
            out[b, x], out[b, y], out[b, z] = bx, by, bz
            out[c, x], out[c, y], out[c, z] = cx, cy, cz


@kernel
def prepare_weighted(rows: Floats, weights: Floats, gram: Floats, square: Floats, dual: Floats) -> bool:
    """For rows that hold M' and then y: put M'WM and then M'Wy in `gram`, and `prepare` the first."""
    weighted_gram(rows, weights, gram)
    for k in range(len(square)):
        for m in range(k + 1):
            square[k, m] = gram[k, m]
    return prepare(square, dual)


@kernel
def load_sample(sample: Floats, filled: Floats, observed: Floats) -> int:
    """Copy a sample with zeros for its missing values, mark the others with 1, and count them."""
    count = 0
    for j in range(sample.shape[0]):
        present = sample[j] == sample[j]
        filled[j], observed[j] = (sample[j], 1.0) if present else (0.0, 0.0)
        count += present
    return count


@kernel
def _fit(rows: Floats, betas: Floats, constraint: int, fractions: Floats) -> None:
    """`rows` holds the profiles and then the sample."""
    n, n_cpgs = fractions.shape[1], betas.shape[1]
    dual, work, marks = workspace(n)
    gram, square, proposed, moves = np.empty((n + 1, n + 1)), np.empty((n, n)), np.empty(n), np.empty(n)
    observed, weights, residuals = np.empty(n_cpgs), np.empty(n_cpgs), np.empty(n_cpgs)
    for i in range(betas.shape[0]):
        if load_sample(betas[i], rows[n], observed) < n:
            continue
        step = 1.0
        for turn in range(_MOST_ROUNDS):
            if not prepare_weighted(rows, weights if turn else observed, gram, square, dual):
                break
            solve(dual, gram[n, :n], constraint, proposed, work, marks)
            change = swing = 0.0
            for k in range(n):
                move = proposed[k] - fractions[i, k] if turn else 0.0
                change, swing = max(change, abs(move)), swing + moves[k] * (move + moves[k] / 2)
                moves[k] = move
            if turn > 1 and swing < 0:  # A sample that fits badly can swing between two fits.
                step /= 2
            done = turn > 0 and (change < _TOLERANCE or turn == _MOST_ROUNDS - 1)
            for k in range(n):
                fractions[i, k] = proposed[k] if done else proposed[k] - (1 - step) * moves[k]
            if done:
                break
            residuals_of(rows[:n], rows[n], fractions[i], residuals)
            for j in range(n_cpgs):
                fitted = min(max(rows[n, j] - residuals[j], EDGE), 1 - EDGE)
                weights[j] = observed[j] / (fitted * (1 - fitted)) ** 2


class Weighted(Estimator):
    """The projection, repeated with weights 1 / (mu (1 - mu))^2 until it settles.

    mu is the fitted beta Mw, clipped to [0.02, 0.98].
    """

    title, citation = "iteratively weighted constrained projection", Projection.citation
    constrained = True

    def __call__(self, means: Floats, betas: Floats) -> Floats:
        fractions = np.full((len(betas), means.shape[1]), np.nan)
        rows = np.ascontiguousarray(np.vstack([means.T, np.zeros(len(means))]))
        _fit(rows, betas, CONSTRAINTS[self.constraint], fractions)
        return fractions


ESTIMATOR = Weighted
