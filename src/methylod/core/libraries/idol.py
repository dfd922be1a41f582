"""IDOL (Koestler et al. 2016): a random search that learns which CpGs help on known mixtures."""

import numpy as np

from methylod.core.jit import Floats, Integers
from methylod.core.libraries.training import Scores, Training


def _standardised(changes: Floats) -> Floats:
    """Divided by their standard deviation. Zero if they do not vary, as R^2 cannot with two mixtures."""
    deviations = changes - changes.sum() / len(changes)
    spread = (deviations @ deviations / (len(changes) - 1)) ** 0.5
    return changes * (1 / spread if spread > 1e-14 else 0.0)


def multipliers(scores: Scores) -> Floats:
    """0.5 + logistic((a + b) / sqrt 2), for the rise a in error and the fall b in R^2 without each CpG."""
    rise, fall = scores.rmse[:-1] - scores.rmse[-1], scores.r2[-1] - scores.r2[:-1]
    return 1 + np.tanh((_standardised(rise) + _standardised(fall)) / 8**0.5) / 2


def idol(training: Training, size: int, rounds: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """The best library drawn, and the trace: each round's RMSE and R^2, and the best RMSE so far.

    A library becomes the best when its error is no higher and its R^2 no lower.
    """
    probabilities, trace = np.ones(len(training.means)), np.empty((rounds, 3))
    best, best_rmse, best_r2 = np.arange(0), np.inf, 0.0
    for turn in range(rounds):
        # The first to finish an exponential race are a weighted draw without replacement.
        library = (rng.standard_exponential(len(probabilities)) / probabilities).argpartition(size - 1)[:size]
        scores = training.scores(library)
        rmse, r2 = scores.rmse[-1], scores.r2[-1]
        if rmse <= best_rmse and r2 >= best_r2 - 1e-12:
            best, best_rmse, best_r2 = library, rmse, r2
        trace[turn] = rmse, r2, best_rmse
        if not np.isnan(scores.rmse.sum()):
            probabilities[library] *= multipliers(scores)
            probabilities = np.maximum(probabilities / probabilities.sum(), 1e-300)
    return np.sort(best), trace
