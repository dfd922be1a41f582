"""Shrinkage, on effects drawn from a known prior."""

import numpy as np
from sampling import near_rate
from scipy import optimize

from methylod.core.stats import shrinkage

COVARIANCE = np.array([[4.0, -1.5, -0.4], [-1.5, 3.0, -0.3], [-0.4, -0.3, 0.5]])


def test_false_sign_rates_are_calibrated_and_errors_smaller():
    rng, n = np.random.default_rng(0), 30_000
    patterns = np.array([[0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 1, 0]])[
        rng.choice(4, n, p=[0.7, 0.1, 0.1, 0.1])
    ]
    scales = rng.lognormal(size=n)
    truth = patterns * (3 * scales * rng.normal(size=n))[:, None]
    effects = truth + scales[:, None] * rng.multivariate_normal(np.zeros(3), COVARIANCE, n)
    effects[0, 1] = np.nan
    means, rates = shrinkage.shrink(effects, scales, COVARIANCE, [[0, 1]])
    assert np.isnan(means[0]).all()
    for k in range(3):
        called = rates[:, k] < 0.3
        assert np.mean(means[called, k] * truth[called, k] <= 0) == near_rate(
            rates[called, k].mean(), called.sum() / 2
        )
    assert np.nanmean((means - truth) ** 2) < 0.4 * np.nanmean((effects - truth) ** 2)


def test_noise_alone_is_shrunk_to_nothing():
    effects = np.random.default_rng(1).multivariate_normal(np.zeros(3), COVARIANCE, 5000)
    means, rates = shrinkage.shrink(effects, np.ones(5000), COVARIANCE)
    assert rates.min() > 0.05
    assert means.std() < 0.05 * effects.std()


def test_the_weights_are_the_maximum():
    rng = np.random.default_rng(2)
    likelihoods, counts, pseudo = rng.random((200, 5)) ** 8, rng.uniform(1, 50, 200), np.r_[10, [0.01] * 4]

    def loss(logits):
        weights = np.exp(logits) / np.exp(logits).sum()
        return -counts @ np.log(likelihoods @ weights) - pseudo @ np.log(weights)

    ours = shrinkage._mixture(likelihoods, counts, pseudo)
    assert loss(np.log(ours)) <= optimize.minimize(loss, np.zeros(5)).fun + 1e-5
