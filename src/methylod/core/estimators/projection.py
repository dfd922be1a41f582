"""Constrained projection (Houseman et al. 2012) of samples on a library, and the fit score."""

import numpy as np

from methylod.core.estimators.solver import CONSTRAINTS, prepare, solve, workspace
from methylod.core.jit import Floats, Integers, kernel


@kernel
def dot_rows(rows: Floats, vectors: Floats, out: Floats) -> None:
    """out = vectors @ rows', with NaN in `vectors` counting as 0.

    BLAS rounds a row differently by its place in the batch; this does not. Tiles of 2 x 4 match its speed.
    """
    n, last = rows.shape[0], vectors.shape[0] - 1
    for i in range(0, last + 1, 2):
        h = min(i + 1, last)
        for a in range(0, n, 4):
            b, c, d = min(a + 1, n - 1), min(a + 2, n - 1), min(a + 3, n - 1)
            xa = xb = xc = xd = ya = yb = yc = yd = 0.0
            for j in range(rows.shape[1]):
                x, y = vectors[i, j], vectors[h, j]
                x, y = (x if x == x else 0.0), (y if y == y else 0.0)
                xa, xb, xc, xd = (
                    xa + rows[a, j] * x,
                    xb + rows[b, j] * x,
                    xc + rows[c, j] * x,
                    xd + rows[d, j] * x,
                )
                ya, yb, yc, yd = (
                    ya + rows[a, j] * y,
                    yb + rows[b, j] * y,
                    yc + rows[c, j] * y,
                    yd + rows[d, j] * y,
                )
            out[i, d], out[i, c], out[i, b], out[i, a] = xd, xc, xb, xa
            out[h, d], out[h, c], out[h, b], out[h, a] = yd, yc, yb, ya


def products(rows: Floats, vectors: Floats) -> Floats:
    """`dot_rows` into a new array."""
    out = np.empty((len(vectors), len(rows)))
    dot_rows(rows, vectors, out)
    return out


@kernel
def list_missing(sample: Floats, missing: Integers) -> int:
    """List a sample's missing values at the start of `missing`, and count them."""
    count = 0
    for j in range(sample.shape[0]):
        count += sample[j] != sample[j]
    if count:
        count = 0
        for j in range(sample.shape[0]):
            missing[count] = j
            count += sample[j] != sample[j]
    return count


@kernel
def gram_without(gram: Floats, means: Floats, left_out: Integers, out: Floats) -> None:
    """The Gram matrix with some CpGs left out, each a rank-one change."""
    n = gram.shape[0]
    lost = np.empty((n, len(left_out)))
    for place, j in enumerate(left_out):
        for k in range(n):
            lost[k, place] = means[j, k]
    dot_rows(lost, lost, out)
    for k in range(n):
        for m in range(n):
            out[k, m] = gram[k, m] - out[k, m]
    for k in range(n):
        if out[k, k] < 1e-10 * gram[k, k]:  # Only rounding error is left.
            out[k, k] = 0.0


@kernel
def _project(
    means: Floats, gram: Floats, betas: Floats, projections: Floats, constraint: int, fractions: Floats
) -> None:
    n_cpgs, n_types = means.shape
    shared_dual, work, marks = workspace(n_types)
    own_gram, own_dual = np.empty((n_types, n_types)), np.empty((n_types + 1, n_types + 1))
    missing = np.empty(n_cpgs, np.int64)
    if not prepare(gram, shared_dual):
        return
    for i in range(betas.shape[0]):
        n_missing = list_missing(betas[i], missing)
        if n_missing:
            gram_without(gram, means, missing[:n_missing], own_gram)
            if n_cpgs - n_missing < n_types or not prepare(own_gram, own_dual):
                continue
        solve(own_dual if n_missing else shared_dual, projections[i], constraint, fractions[i], work, marks)


def project(means: Floats, betas: Floats, constraint: str = "at-most-one") -> Floats:
    """The fractions w that minimise |y - Mw|^2 over each sample's observed CpGs.

    A sample whose CpGs cannot tell the types apart gets NaN.
    """
    fractions = np.full((len(betas), means.shape[1]), np.nan)
    profiles = np.ascontiguousarray(means.T)
    _project(
        means,
        products(profiles, profiles),
        betas,
        products(profiles, betas),
        CONSTRAINTS[constraint],
        fractions,
    )
    return fractions


@kernel
def residuals_of(profiles: Floats, sample: Floats, fractions: Floats, out: Floats) -> None:
    """out = y - Mw, NaN where y is missing."""
    for j in range(sample.shape[0]):
        out[j] = sample[j]
    n = profiles.shape[0]
    for k in range(0, n - 3, 4):
        a, b, c, d = fractions[k], fractions[k + 1], fractions[k + 2], fractions[k + 3]
        for j in range(sample.shape[0]):
            out[j] -= (
                a * profiles[k, j] + b * profiles[k + 1, j] + c * profiles[k + 2, j] + d * profiles[k + 3, j]
            )
    for k in range(n - n % 4, n):
        a = fractions[k]
        for j in range(sample.shape[0]):
            out[j] -= a * profiles[k, j]


def aliased_types(means: Floats) -> Integers:
    """The types involved in a (nearly) exact linear dependence among the library's columns."""
    _, singular, directions = np.linalg.svd(np.linalg.qr(means, mode="r"))
    rank = np.count_nonzero(singular > 1e-5 * singular[0])
    return np.flatnonzero((np.abs(directions[rank:]) > 1e-3).any(axis=0))


def widening(means: Floats, betas: Floats) -> Floats:
    """Samples x types: the factor by which each sample's missing CpGs widen an independent-CpG error."""
    gram, absent = means.T @ means, np.isnan(betas)
    factors, complete = np.ones((len(betas), len(gram))), np.diag(np.linalg.inv(gram))
    for i in np.flatnonzero(absent.any(axis=1)):
        factors[i] = np.sqrt(np.diag(np.linalg.inv(gram - means[absent[i]].T @ means[absent[i]])) / complete)
    return factors
