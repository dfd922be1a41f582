"""How well a library recovers known mixtures, and how that changes with each of its CpGs left out."""

from typing import NamedTuple

import numpy as np

from methylod.core.estimators.projection import project
from methylod.core.estimators.registry import missing_alike
from methylod.core.estimators.solver import CONSTRAINTS, prepare, solve, workspace
from methylod.core.jit import Floats, Integers, kernel


@kernel
def _refit(means: Floats, betas: Floats, library: Integers, constraint: int, out: Floats) -> None:
    """out[i, :, j]: mixture i's fractions without the library's CpG j; the last j leaves none out.

    All the mixtures miss the same CpGs.
    """
    n_mixtures, size, n = betas.shape[0], len(library), means.shape[1]
    dual, work, marks = workspace(n)
    gram, reduced, projection = np.empty((n, n)), np.empty((n, n)), np.empty(n)
    totals, fractions = np.empty((n_mixtures, n)), np.empty(n)
    for i in range(n_mixtures):
        for k in range(n):
            totals[i, k] = 0.0
    for k in range(n):
        for m in range(k + 1):
            gram[k, m] = 0.0
    for j in library:
        if betas[0, j] == betas[0, j]:
            for k in range(n):
                for m in range(k + 1):
                    gram[k, m] += means[j, k] * means[j, m]
            for i in range(n_mixtures):
                for k in range(n):
                    totals[i, k] += means[j, k] * betas[i, j]
    for at in range(size + 1):
        j = library[min(at, size - 1)]
        present = at < size and betas[0, j] == betas[0, j]
        for k in range(n):
            for m in range(k + 1):
                reduced[k, m] = gram[k, m] - means[j, k] * means[j, m] if present else gram[k, m]
        usable = prepare(reduced, dual)
        for i in range(n_mixtures):
            beta = betas[i, j] if present else 0.0
            for k in range(n):
                projection[k] = totals[i, k] - means[j, k] * beta
            if usable:
                solve(dual, projection, constraint, fractions, work, marks)
            for k in range(n):
                out[i, k, at] = fractions[k] if usable else np.nan


@kernel
def _score(estimates: Floats, truth: Floats, out: Floats) -> None:
    """The rows of `out` are the `Scores` of each fit in `estimates` (mixtures x types x fits)."""
    n, n_types, n_fits = estimates.shape
    sums = np.empty((3, n_fits))
    for at in range(n_fits):
        out[0, at] = out[1, at] = 0.0
    varying = 0
    for k in range(n_types):
        centre = spread = 0.0
        for i in range(n):
            centre += truth[i, k] / n
        for at in range(n_fits):
            sums[0, at] = sums[1, at] = sums[2, at] = 0.0
        for i in range(n):
            deviation = truth[i, k] - centre
            spread += deviation**2
            for at in range(n_fits):
                shifted = estimates[i, k, at] - estimates[0, k, at]
                out[0, at] += (estimates[i, k, at] - truth[i, k]) ** 2
                sums[0, at] += shifted
                sums[1, at] += shifted**2
                sums[2, at] += shifted * deviation
        if spread > 1e-20:
            varying += 1
            for at in range(n_fits):  # A constant estimate explains nothing.
                out[1, at] += sums[2, at] ** 2 / (spread * (sums[1, at] - sums[0, at] ** 2 / n) + 1e-300)
    for at in range(n_fits):
        out[0, at], out[1, at] = np.sqrt(out[0, at] / (n * n_types)), out[1, at] / max(varying, 1)


class Scores(NamedTuple):
    """The RMSE over mixtures and types, and the mean R^2 of the types whose truth varies."""

    rmse: Floats
    r2: Floats


class Training:
    """Candidate CpGs (`means`), and mixtures (`betas`) whose `truth` is known."""

    def __init__(self, means: Floats, betas: Floats, truth: Floats, constraint: str) -> None:
        self.means, self.betas, self.truth, self.constraint = means, betas, truth, constraint
        groups = missing_alike(betas)  # Each shares a Gram matrix.
        self._groups, self._truth = [betas[rows] for rows in groups], truth[np.concatenate(groups)]

    def of(self, mixtures: np.ndarray) -> "Training":
        return Training(self.means, self.betas[mixtures], self.truth[mixtures], self.constraint)

    def errors(self, library: Integers) -> Floats:
        """Mixtures x types: the estimates minus the truth."""
        return project(self.means[library], self.betas.take(library, axis=1), self.constraint) - self.truth

    def scores(self, library: Integers) -> Scores:
        """With each CpG left out in turn, and last with none. NaN where the types cannot be told apart."""
        estimates, start = np.empty((*self.truth.shape, len(library) + 1)), 0
        for betas in self._groups:
            _refit(
                self.means,
                betas,
                library,
                CONSTRAINTS[self.constraint],
                estimates[start : start + len(betas)],
            )
            start += len(betas)
        scores = np.empty((2, len(library) + 1))
        _score(estimates, self._truth, scores)
        return Scores(*scores)
