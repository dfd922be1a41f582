"""Judging a library search by cross-validation, at each of several sizes."""

from collections.abc import Sequence

import numpy as np

from methylod.core.jit import Floats, Integers
from methylod.core.libraries.elimination import eliminate
from methylod.core.libraries.idol import idol
from methylod.core.libraries.training import Training
from methylod.parallel import each

FOLDS = 6
_PUBLISHED_LARGEST = 800


def usual_sizes(n_candidates: int, smallest: int, search: str) -> list[int]:
    """Salas's 50 to 800 by 50, in finer steps for few candidates, and then all of the candidates.

    Elimination passes through larger sizes anyway, so it is judged at some of those too.
    """
    step = next((step for step in (50, 25, 10) if n_candidates >= 8 * step), 5)
    larger = [] if search == "idol" else [1000, 1200, 1600, 2400, 3200, 6400]
    sizes = [*range(step, _PUBLISHED_LARGEST + 1, step), *larger]
    return [size for size in sizes if smallest <= size < n_candidates] + [n_candidates]


def searched(
    training: Training, sizes: Sequence[int], search: str, rounds: int, seed: int
) -> list[tuple[Integers, Floats | None]]:
    """A library of each size, with IDOL's trace. Each size has its own random numbers."""
    if search == "elimination":
        return [(library, None) for library in eliminate(training, sizes)]

    def of_size(size: int) -> tuple[Integers, Floats]:
        turns = rounds if size < len(training.means) else 1
        return idol(training, size, turns, np.random.default_rng([seed, size]))

    return list(each(of_size, sizes, "Searching"))


def held_out_errors(training: Training, sizes: Sequence[int], search: str, rounds: int, seed: int) -> Floats:
    """Sizes x mixtures x types: each mixture's errors under libraries from a search that never saw it."""
    folds = np.random.default_rng(seed).permutation(len(training.truth)) % FOLDS
    errors = np.empty((len(sizes), *training.truth.shape))

    def judge(fold: int) -> None:
        libraries = searched(training.of(folds != fold), sizes, search, rounds, seed)
        held = training.of(folds == fold)
        errors[:, folds == fold] = [held.errors(library) for library, _ in libraries]

    each(judge, range(folds.max() + 1), "Cross-validating")
    return errors
