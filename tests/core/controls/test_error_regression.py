"""The regression against a Gaussian process that is written out in full."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from methylod.core.controls.regression import Design, Regression

N, FEATURES, TYPES, SHIFTS = 9, 3, 4, 2


def covariances(rng, n):
    roots = rng.normal(size=(n, TYPES, TYPES))
    return roots @ roots.mT


@pytest.fixture(params=range(3))
def case(request):
    """Two single types and a sum, each missing for some samples."""
    rng = np.random.default_rng(request.param)
    design = Design(rng.normal(size=(N + 1, FEATURES)), rng.normal(size=(N + 1, TYPES, SHIFTS)))
    known = rng.random((N, 3)) > 0.25
    sums = known[:, :, None] * np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]])
    priors, noise, observed = covariances(rng, FEATURES), covariances(rng, N), known * rng.normal(size=(N, 3))
    fitted = Regression(Design(*(part[:N] for part in design)), priors, sums, observed, noise)

    kernel = np.einsum("if,jf,fab->iajb", design.features, design.features, priors)
    kernel += 0.35**2 * np.einsum("ias,jbs->iajb", design.shifts, design.shifts)
    kernel = fitted.prior_factor * kernel.reshape((N + 1) * TYPES, -1)
    seen = block_diag(*sums, np.zeros((0, TYPES)))[known.ravel()]
    joint = seen @ (kernel + fitted.noise_factor * block_diag(*noise, np.zeros((TYPES, TYPES)))) @ seen.T
    return fitted, Design(*(part[N:] for part in design)), kernel, seen, joint, observed, known


def test_a_new_sample_gets_the_posterior(case):
    fitted, new, kernel, seen, joint, observed, known = case
    gain = kernel[-TYPES:] @ seen.T @ np.linalg.inv(joint)
    np.testing.assert_allclose(fitted.mean(new)[0], gain @ observed[known], atol=1e-8)
    expected = kernel[-TYPES:, -TYPES:] - gain @ seen @ kernel[:, -TYPES:]
    np.testing.assert_allclose(fitted.covariance(new)[0], expected, atol=1e-8)


def test_left_out_equals_conditioning_on_the_others(case):
    fitted, _, _, _, joint, observed, known = case
    (misses, variances), owners, values = fitted.left_out(), np.nonzero(known)[0], observed[known]
    for sample in np.unique(owners):
        own, others = owners == sample, owners != sample
        gain = joint[np.ix_(own, others)] @ np.linalg.inv(joint[np.ix_(others, others)])
        left = joint[np.ix_(own, own)] - gain @ joint[np.ix_(others, own)]
        np.testing.assert_allclose(
            misses[sample, known[sample]], values[own] - gain @ values[others], atol=1e-7
        )
        np.testing.assert_allclose(variances[sample, known[sample]], np.diag(left), atol=1e-7)
    assert not misses[~known].round(9).any()


@pytest.mark.parametrize("factor", [0.05, 1.0, 20.0])
def test_the_noise_factor_is_recovered(factor):
    rng, n = np.random.default_rng(1), 500
    design = Design(rng.normal(size=(n, FEATURES)), np.zeros((n, TYPES, 1)))
    observed = design.features @ rng.normal(size=(FEATURES, TYPES)) + rng.normal(0, factor**0.5, (n, TYPES))
    identities = np.tile(np.eye(TYPES), (n, 1, 1))
    fitted = Regression(design, identities[:FEATURES], identities, observed, identities)
    # The factors tried are 25% apart, and the sampling error is sqrt(2 / 2,000) = 3%.
    assert fitted.noise_factor == pytest.approx(factor, rel=0.125 + 3 * 0.03)
