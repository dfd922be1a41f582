"""A fit without some of its samples, from the whole design's factors.

Each missing sample is taken out of the inverse cross-product by a rank-one update, which is exact.
"""

from typing import NamedTuple

import numpy as np

from methylod.core.jit import Floats, Integers, kernel
from methylod.core.stats.robust_errors import fill_inflation

_SINGULAR = 1e-9


class Basis(NamedTuple):
    """A design as the kernels see it."""

    columns: Floats  # Orthonormal, terms x samples; each sums to 0 within a level.
    rows: Floats  # The same, transposed.
    levels: Integers  # Of the absorbed factor; empty without one.
    sizes: Floats
    leverage: Floats
    inflation: Floats
    contrasts: Floats  # Effects x terms.
    influence: Floats  # Effects x samples.
    carriers: Floats  # Samples x effects x the four powers of the fraction that an effect belongs to.
    carried: Floats  # Their sums over the samples.
    df: int


@kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def multiply(factors: Floats, columns: Floats, products: Floats, n_rows: int) -> None:
    """The first rows of a matrix product, two by four terms at a time: twice BLAS's speed for so few terms.

    `factors` has a spare row, and zeros up to a multiple of four columns.
    """
    last = len(columns) - 1
    for row in range(0, n_rows, 2):
        f, g, u, v = factors[row], factors[row + 1], products[row], products[row + 1]
        for a in range(0, len(columns), 4):
            f0, f1, f2, f3, g0, g1, g2, g3 = (
                f[a],
                f[a + 1],
                f[a + 2],
                f[a + 3],
                g[a],
                g[a + 1],
                g[a + 2],
                g[a + 3],
            )
            c0, c1 = columns[a], columns[min(a + 1, last)]
            c2, c3 = columns[min(a + 2, last)], columns[min(a + 3, last)]
            for i in range(len(u)):
                x0, x1, x2, x3 = c0[i], c1[i], c2[i], c3[i]
                u[i] = f0 * x0 + f1 * x1 + f2 * x2 + f3 * x3 + (u[i] if a else 0.0)
                v[i] = g0 * x0 + g1 * x1 + g2 * x2 + g3 * x3 + (v[i] if a else 0.0)


@kernel
def _drop(
    basis: Basis, gaps: Integers, inverse: Floats, steps: Floats, lost: Floats, means: Floats, sizes: Floats
) -> tuple[int, int]:
    """Take samples out of the design. Returns the number of updates, and the rank that went with them.

    `inverse` becomes the identity plus the outer products of the updates, the first few of which are kept in
    `steps`. `lost` is NaN for an effect that can no longer be estimated, and else 0. `means` and `sizes`
    are those of the absorbed levels.
    """
    terms, updates, ranks = len(inverse), 0, 0
    row, step = np.empty(terms), np.empty(terms)
    inverse[:], lost[:], means[:] = 0.0, 0.0, 0.0
    for a in range(terms):
        inverse[a, a] = 1.0
    for level in range(len(sizes)):
        sizes[level] = basis.sizes[level]
    for i in gaps:
        for a in range(terms):
            row[a] = basis.rows[i, a]
        if len(sizes):
            level = basis.levels[i]
            sizes[level] -= 1
            if sizes[level] == 0:
                ranks += 1
                continue
            for a in range(terms):
                row[a] -= means[level, a]
                means[level, a] -= row[a] / sizes[level]
                row[a] *= np.sqrt(1 + 1 / sizes[level])
        for a in range(terms):
            step[a] = dot(inverse[a], row)
        spare, length = 1 - dot(row, step), dot(step, step)
        if spare < _SINGULAR * length:
            # The last sample to inform some term. Leaving it in the cross-product changes no other term.
            ranks += 1
            for k, contrast in enumerate(basis.contrasts):
                if dot(contrast, step) ** 2 > 1e-12 * dot(contrast, contrast) * length:
                    lost[k] = np.nan
            continue
        scale = 1 / np.sqrt(spare)
        for a in range(terms):
            step[a] *= scale
            steps[min(updates, terms - 1), a] = step[a]
        for a in range(terms):
            for b in range(terms):
                inverse[a, b] += step[a] * step[b]
        updates += 1
    return updates, ranks


@kernel
def refit(
    basis: Basis,
    gaps: Integers,
    projection: Floats,
    products: Floats,
    inflation: Floats,
    effects: Floats,
) -> int:
    """Fit a CpG without its `gaps`, and return the residual degrees of freedom.

    The first row of `products` becomes the fitted values, and the next ones each effect's influence.
    """
    (n_effects, terms), n = basis.contrasts.shape, len(inflation)
    inverse, factors = np.empty((terms, terms)), np.zeros((len(products), terms + 3))
    means, sizes = np.empty((len(basis.sizes), terms)), np.empty(len(basis.sizes))
    steps = factors[1 + n_effects :]
    updates, ranks = _drop(basis, gaps, inverse, steps, effects, means, sizes)
    for a in range(terms):
        factors[0, a] = dot(inverse[a], projection)
        for k in range(n_effects):
            factors[1 + k, a] = dot(inverse[a], basis.contrasts[k])
    for k in range(n_effects):
        effects[k] += dot(basis.contrasts[k], factors[0])

    columns, leverage, parts = basis.columns, np.empty(n), products[1 + n_effects :]
    if updates < terms and not len(sizes):  # Each update adds a square to the leverages.
        multiply(factors, columns, products, 1 + n_effects + updates)
        for i in range(n):
            leverage[i] = basis.leverage[i]
        for a in range(updates):
            for i in range(n):
                leverage[i] += parts[a, i] * parts[a, i]
    else:
        leverage[:] = 0.0
        if len(sizes):
            columns = np.empty((terms, n))
            for i in range(n):
                leverage[i] = 1 / max(sizes[basis.levels[i]], 1.0)
                for a in range(terms):
                    columns[a, i] = basis.rows[i, a] - means[basis.levels[i], a]
        for a in range(terms):
            for b in range(terms):
                steps[a, b] = inverse[a, b]
        multiply(factors, columns, products, 1 + n_effects + terms)
        for a in range(terms):
            for i in range(n):
                leverage[i] += parts[a, i] * columns[a, i]
    fill_inflation(leverage, inflation)
    for i in gaps:
        inflation[i] = products[0, i] = 0.0
    return basis.df - len(gaps) + ranks
