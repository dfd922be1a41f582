"""One linear model at every CpG. A missing value drops its sample from that CpG alone, exactly.

The design is factored once. CpGs without gaps share its projection, and the others update it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from methylod.core.jit import Floats, Integers, kernel
from methylod.core.stats.downdating import Basis, dot, multiply, refit
from methylod.core.stats.regression import within_levels
from methylod.core.stats.robust_errors import carrier_freedom, fill_inflation, variances

Values = NDArray[np.floating]

FEWEST_FREEDOM = 3
_TILE = 1 << 17  # Values at a time, so that they stay in the processor's cache.
_ROUNDING = 1e-24
_REACH = 0.59  # From 0.5. Counting the values beyond it here saves a pass over the data.


class Fits(NamedTuple):
    """CpGs x effects, but for the first three. The variances are NaN where there is no test."""

    n: Integers
    outside: Integers  # Values that lie well outside 0 to 1.
    df: Floats
    effect: Floats
    classical: Floats  # Variances.
    sandwich: Floats
    freedom: Floats  # The sandwich's.

    def tests(self, robust: bool) -> tuple[Floats, Floats]:
        """Standard errors and two-sided p-values; if robust, the larger of the two kinds."""
        se, df = np.sqrt(self.classical), np.broadcast_to(self.df[:, None], self.effect.shape)
        if not robust:
            return se, 2 * stdtr(df, -np.abs(self.effect) / se)
        other = np.sqrt(self.sandwich)
        tail = stdtr(self.freedom, -np.abs(self.effect) / other)
        may_win = se > other  # The classical test has no fewer degrees of freedom.
        classical = stdtr(df[may_win], -np.abs(self.effect[may_win]) / se[may_win])
        tail[may_win] = np.maximum(tail[may_win], classical)
        return np.maximum(se, other), 2 * tail


@kernel
def _load(values: Values, samples: Integers, tile: Floats) -> None:
    """Copy the samples' values, with CpGs in rows."""
    if values.strides[0] < values.strides[1]:
        for cpg in range(len(tile)):
            for i in range(len(samples)):
                tile[cpg, i] = values[np.uint64(samples[i]), cpg]
        return
    for start in range(0, len(samples), 8):  # Eight fill a cache line of the tile.
        rows = samples[start : start + 8]
        for cpg in range(len(tile)):
            line = tile[cpg, start : start + 8]
            for i in range(len(rows)):
                line[i] = values[np.uint64(rows[i]), cpg]


@kernel
def _prepare(tile: Floats, basis: Basis, absent: NDArray[np.bool_], scales: Floats, out: Fits) -> None:
    """Count the values, put 0 for missing ones, and take out the levels' means.

    `scales` is 0 for a constant CpG.
    """
    sums, sizes = np.empty(len(basis.sizes)), np.empty(len(basis.sizes))
    for cpg in range(len(out.n)):
        y, gaps, first = tile[cpg], absent[cpg], 0.0
        for value in y:
            if not np.isnan(value):
                first = value
                break
        count, outside, spread, scale = 0, 0, 0.0, 0.0
        for i in range(len(y)):
            gap = np.isnan(y[i])
            value = 0.0 if gap else y[i]
            gaps[i], y[i] = gap, value
            count += not gap
            outside += abs(value - 0.5) > _REACH
            spread += 0.0 if gap else abs(value - first)
            scale += value * value
        out.n[cpg], out.outside[cpg], scales[cpg] = count, outside, scale if spread > 0 else 0.0
        if len(sums):
            sums[:], sizes[:] = 0.0, 0.0
            for i in range(len(y)):
                sums[basis.levels[i]] += y[i]
                sizes[basis.levels[i]] += not gaps[i]
            for i in range(len(y)):
                y[i] -= 0.0 if gaps[i] else sums[basis.levels[i]] / sizes[basis.levels[i]]


@kernel
def _find(absent: NDArray[np.bool_], gaps: Integers) -> None:
    """Where the flags are set. They are few, so eight are tested at a time."""
    found, words = 0, absent.view(np.uint64)
    for word in range(len(words)):
        if words[word]:
            for i in range(8 * word, 8 * word + 8):
                if absent[i]:
                    gaps[found] = i
                    found += 1


@kernel
def _project(tile: Floats, columns: Floats, projections: Floats) -> None:
    """tile @ columns.T, four CpGs at a time: twice BLAS's speed for so few terms."""
    for cpg in range(0, len(tile), 4):
        w, x, y, z = tile[cpg], tile[cpg + 1], tile[cpg + 2], tile[cpg + 3]
        for a in range(len(columns)):
            column = columns[a]
            first = second = third = fourth = 0.0
            for i in range(len(column)):
                first += w[i] * column[i]
                second += x[i] * column[i]
                third += y[i] * column[i]
                fourth += z[i] * column[i]
            projections[cpg, a], projections[cpg + 1, a] = first, second
            projections[cpg + 2, a], projections[cpg + 3, a] = third, fourth


@kernel
def _finish(
    basis: Basis,
    tile: Floats,
    absent: NDArray[np.bool_],
    scales: Floats,
    projections: Floats,
    fitted: Floats,
    out: Fits,
) -> None:
    """Fill in `out`, whose counts are known. `fitted` is right for the CpGs without gaps."""
    (n_effects, terms), n = basis.contrasts.shape, tile.shape[1]
    products, own_inflation, squares = np.empty((2 + n_effects + terms, n)), np.empty(n), np.empty(n)
    positions, effects, powers = np.empty(n, np.int64), np.empty(n_effects), np.empty(4)
    for cpg in range(len(out.n)):
        if scales[cpg] == 0:
            continue
        gaps = positions[: n - out.n[cpg]]
        if len(gaps):
            _find(absent[cpg], gaps)
            df = refit(basis, gaps, projections[cpg], products, own_inflation, effects)
            expected, influence, inflation = products[0], products[1:], own_inflation
        else:
            for k in range(n_effects):
                effects[k] = dot(basis.contrasts[k], projections[cpg])
            df, expected, influence, inflation = basis.df, fitted[cpg], basis.influence, basis.inflation
        total = 0.0
        for i in range(n):
            squares[i] = (tile[cpg, i] - expected[i]) ** 2
            total += squares[i]
        if df < min(FEWEST_FREEDOM, basis.df):
            continue
        out.df[cpg] = df
        for k in range(n_effects):
            out.effect[cpg, k] = effects[k]
            if np.isnan(effects[k]) or total <= _ROUNDING * scales[cpg]:
                continue
            classical, sandwich, freedom = variances(influence[k], squares, inflation, effects[k], total / df)
            for power in range(4):
                powers[power] = basis.carried[k, power]
                for i in gaps:
                    powers[power] -= basis.carriers[i, k, power]
            out.classical[cpg, k], out.sandwich[cpg, k] = classical, sandwich
            out.freedom[cpg, k] = min(freedom, df, carrier_freedom(out.n[cpg], powers))


@kernel
def _fit_tile(basis: Basis, tile: Floats, fitted: Floats, absent: NDArray[np.bool_], out: Fits) -> None:
    """The tile's rows are a multiple of four; `out` has those that are in use."""
    scales, projections = np.empty(len(tile)), np.zeros((len(tile), len(basis.columns) + 3))
    _prepare(tile, basis, absent, scales, out)
    _project(tile[: (len(out.n) + 3) // 4 * 4], basis.columns, projections)
    for cpg in range(0, len(out.n), 2):
        if max(out.n[cpg], out.n[min(cpg + 1, len(out.n) - 1)]) == tile.shape[1]:
            multiply(projections[cpg:], basis.columns, fitted[cpg:], 2)
    _finish(basis, tile, absent, scales, projections, fitted, out)


class Model:
    """Least squares on a design of full rank, which need not have an intercept.

    `contrasts` has a row for each effect, of weights on the design's columns. `absorbed` numbers the levels
    of one more factor from 0. `carriers` (samples x effects) are the fractions whose effects these are.
    """

    def __init__(
        self,
        design: Floats,
        contrasts: Floats,
        absorbed: Integers | None = None,
        carriers: Floats | None = None,
    ) -> None:
        levels = np.empty(0, np.int64) if absorbed is None else absorbed.astype(np.int64)
        sizes, within = np.bincount(levels).astype(float), within_levels(design, absorbed)
        norms = np.linalg.norm(within, axis=0)
        q, r = np.linalg.qr(within / norms)
        leverage = (q**2).sum(axis=1) + (0 if absorbed is None else 1 / sizes[levels])
        inflation = np.empty(len(q))
        fill_inflation(leverage, inflation)
        rotated = np.ascontiguousarray(np.linalg.solve(r.T, (contrasts / norms).T).T)
        centred = np.zeros((len(q), len(rotated))) if carriers is None else carriers - carriers.mean(axis=0)
        powers = np.ascontiguousarray(centred[:, :, None] ** np.arange(1, 5))
        self.basis = Basis(
            columns=np.ascontiguousarray(q.T),
            rows=np.ascontiguousarray(q),
            levels=levels,
            sizes=sizes,
            leverage=leverage,
            inflation=inflation,
            contrasts=rotated,
            influence=rotated @ q.T,
            carriers=powers,
            carried=powers.sum(axis=0),
            df=len(q) - q.shape[1] - len(sizes),
        )

    @property
    def covariance(self) -> Floats:
        """Of the effects at a CpG without gaps, for a residual variance of 1."""
        return self.basis.contrasts @ self.basis.contrasts.T

    def fit(self, values: Values, samples: Integers) -> Fits:
        """`values` is samples x CpGs, in any memory order. `samples` are the design's rows in it."""
        n_cpgs = values.shape[1]
        unknown = (np.full((n_cpgs, len(self.basis.contrasts)), np.nan) for _ in range(4))
        fits = Fits(np.empty(n_cpgs, np.int64), np.empty(n_cpgs, np.int64), np.full(n_cpgs, np.nan), *unknown)
        n, width = len(samples), 4 * max(_TILE // len(samples) // 4, 4)
        (tile, fitted), absent = np.zeros((2, width, n)), np.zeros((width, n // 8 * 8 + 8), bool)
        for start in range(0, n_cpgs, width):
            out = Fits._make(part[start : start + width] for part in fits)
            _load(values[:, start : start + width], samples, tile[: len(out.n)])
            _fit_tile(self.basis, tile, fitted, absent, out)
        return fits


def inflation_factor(p_values: Floats) -> float:
    """The genomic inflation factor: the median chi-square over its expected value. NaN is ignored."""
    tested = p_values[~np.isnan(p_values)]
    return float(ndtri(np.median(tested) / 2) / ndtri(0.25)) ** 2 if len(tested) else np.nan
