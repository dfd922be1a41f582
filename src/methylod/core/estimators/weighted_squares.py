"""Least squares with a weight for each beta."""

import numpy as np

from methylod.core.estimators.solver import CONSTRAINTS, prepare, solve, workspace
from methylod.core.jit import Floats, kernel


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
def load_sample(betas: Floats, precisions: Floats, i: int, filled: Floats, weights: Floats) -> int:
    """Copy sample i and its precisions, with zeros for its missing values, and count the others."""
    count, own = 0, precisions[min(i, len(precisions) - 1)]
    for j in range(betas.shape[1]):
        present = betas[i, j] == betas[i, j]
        filled[j], weights[j] = (betas[i, j], own[j]) if present else (0.0, 0.0)
        count += present
    return count


def stated_or_equal(precisions: Floats | None, betas: Floats) -> Floats:
    """For `load_sample`: a row for each sample, or one for all."""
    return np.ones((1, betas.shape[1])) if precisions is None else np.ascontiguousarray(precisions, float)


def stacked(means: Floats, spare: int) -> Floats:
    """M', and below it rows of ones: for an intercept, or as room for a sample."""
    return np.ascontiguousarray(np.vstack([means.T, np.ones((spare, len(means)))]))


@kernel
def _project(rows: Floats, betas: Floats, precisions: Floats, constraint: int, fractions: Floats) -> None:
    n = fractions.shape[1]
    dual, work, marks = workspace(n)
    gram, square, weights = np.empty((n + 1, n + 1)), np.empty((n, n)), np.empty(betas.shape[1])
    for i in range(len(betas)):
        count = load_sample(betas, precisions, i, rows[n], weights)
        if count >= n and prepare_weighted(rows, weights, gram, square, dual):
            solve(dual, gram[n, :n], constraint, fractions[i], work, marks)


def project_weighted(means: Floats, betas: Floats, precisions: Floats, constraint: str) -> Floats:
    """`project`, where each squared residual counts by its precision."""
    fractions = np.full((len(betas), means.shape[1]), np.nan)
    _project(stacked(means, 1), betas, stated_or_equal(precisions, betas), CONSTRAINTS[constraint], fractions)
    return fractions
