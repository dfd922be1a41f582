"""Thresholds from a promise and its sampling error: a kept promise fails about one seed in a thousand."""

import numpy as np
import pytest
from scipy import stats

CHANCE = 0.001
Z = stats.norm.isf(CHANCE / 2)


def at_least(rate: float, n: int, chance: float = CHANCE) -> int:
    """The fewest successes to accept in `n` independent trials whose promised rate is `rate`.

    Real data are one fixed sample that no seed redraws, so their tests can afford `chance=0.05`.
    """
    return int(stats.binom.ppf(chance, n, rate))


def at_most(rate: float, n: int, chance: float = CHANCE) -> int:
    """The most successes to accept, likewise."""
    return int(stats.binom.isf(chance, n, rate))


def near(expected: float, standard_error: float):
    """Equal to any estimate within sampling error of `expected`."""
    return pytest.approx(expected, abs=Z * standard_error)


def near_rate(rate: float, *sizes: int):
    """Equal to a share within sampling error of `rate`. Give the size of each simulation that it rests on."""
    return near(rate, np.sqrt(sum(rate * (1 - rate) / n for n in sizes)))
