"""The per-CpG regression, against statsmodels on the samples that each CpG has."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sampling import at_most
from scipy import integrate, stats

from methylod.core.stats.per_cpg import Model, inflation_factor
from methylod.core.stats.robust_errors import _tail_freedom, carrier_freedom


def fit(design, values, effects=1, **options):
    return Model(design, np.eye(design.shape[1])[:effects], **options).fit(values, np.arange(len(values)))


def oracle(design, y):
    has_samples = design[~np.isnan(y)].any(axis=0)  # statsmodels is inexact with columns of zeros.
    return sm.OLS(y, design[:, has_samples], missing="drop").fit()


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 11), st.sampled_from([0, 0.01, 0.1, 0.5]), st.sampled_from("CF"))
def test_missing_values_drop_that_sample_only(seed, terms, missing, order):
    rng = np.random.default_rng(seed)
    design, values = rng.normal(size=(131, terms)), np.asarray(rng.random((131, 5)), order=order)
    values[rng.random(values.shape) < missing] = np.nan
    fits = fit(design, values, 2)
    for cpg, y in enumerate(values.T):
        expected = oracle(design, y)
        assert (fits.n[cpg], fits.df[cpg]) == (expected.nobs, expected.df_resid)
        np.testing.assert_allclose(fits.effect[cpg], expected.params[:2], rtol=1e-8)
        np.testing.assert_allclose(fits.sandwich[cpg], expected.HC2_se[:2] ** 2, rtol=1e-8)
        np.testing.assert_allclose(
            np.array(fits.tests(False))[:, cpg], [expected.bse[:2], expected.pvalues[:2]]
        )


def test_robust_tests_are_those_of_the_smaller_cohort():
    rng = np.random.default_rng(1)
    fractions, x = rng.dirichlet([0.2, 3, 9], 80), rng.lognormal(size=(80, 1))
    design, values = np.c_[fractions * x, fractions], rng.random((80, 6))
    values[rng.random(values.shape) < [0.02, 0.02, 0.05, 0.1, 0.3, 0.6]] = np.nan
    whole = np.array(fit(design, values, 3, carriers=fractions).tests(True))
    for cpg, seen in enumerate(~np.isnan(values.T)):
        alone = fit(design[seen], values[seen, cpg : cpg + 1], 3, carriers=fractions[seen]).tests(True)
        np.testing.assert_allclose(whole[:, cpg], np.array(alone)[:, 0], rtol=1e-7)


@pytest.mark.parametrize("size", [2, 5])
def test_an_absorbed_factor_is_a_column_a_level(size):
    rng, levels = np.random.default_rng(2), np.arange(120) // size
    design, values = rng.normal(size=(120, 3)), rng.random((120, 8))
    values[:, 1:][rng.random((120, 7)) < 0.15] = np.nan
    values[levels == 3, 1] = np.nan
    dense = np.c_[design, np.eye(levels.max() + 1)[levels]]
    absorbed, plain = fit(design, values, absorbed=levels), fit(dense, values)
    for ours, theirs in zip(absorbed, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
    np.testing.assert_allclose(
        absorbed.tests(False)[1][:, 0], [oracle(dense, y).pvalues[0] for y in values.T]
    )


def test_what_gets_no_p_value():
    x, plate = np.arange(40) % 2, np.arange(40) < 4
    design, values = np.c_[x, np.ones(40), plate], np.random.default_rng(3).random((40, 8))
    values[:, 0], values[3, 0] = 0.3, np.nan
    values[:, 1], values[5:, 2], values[x == 1, 3] = np.nan, np.nan, np.nan
    values[:, 4] = 0.2 + 0.1 * x
    values[(x == 1) & (np.arange(40) != 9), 5] = np.nan
    values[plate, 6] = np.nan
    fits = fit(design, values)
    assert np.isnan(fits.tests(True)[1][:, 0]).tolist() == [True] * 6 + [False] * 2
    assert fits.n.tolist() == [39, 0, 5, 20, 40, 21, 36, 40]
    # One case still allows a classical test, and a covariate's lost level takes nothing from the effect.
    for cpg in (5, 6):
        assert fits.tests(False)[1][cpg, 0] == pytest.approx(oracle(design, values[:, cpg]).pvalues[0])


def test_chosen_rows_of_single_precision():
    rng = np.random.default_rng(4)
    design, values, rows = (
        rng.normal(size=(30, 3)),
        rng.random((50, 3000), np.float32),
        rng.permutation(50)[:30],
    )
    found = Model(design, np.eye(3)).fit(values, rows).effect
    np.testing.assert_allclose(found.T, np.linalg.lstsq(design, values[rows].astype(float))[0], atol=1e-12)


@pytest.mark.parametrize("t", [3.0, 5.5])
def test_tail_freedom_is_close_to_the_exact_tail_and_on_its_safe_side(t):
    weights = np.random.default_rng(5).normal(size=60) ** 2
    weights /= weights.sum()

    def craig(angle):
        return np.prod(1 + t**2 * weights / np.sin(angle) ** 2) ** -0.5

    exact = 2 / np.pi * integrate.quad(craig, 0, np.pi / 2, epsabs=0)[0]
    moments = [(weights**power).sum() for power in (2, 3, 4)]
    ours, satterthwaite = 2 * stats.t.sf(t, [_tail_freedom(t**2, *moments), 1 / moments[0]])
    assert exact <= ours < satterthwaite
    assert ours < 1.5 * exact
    assert _tail_freedom(t**2, 1 / 20, 1 / 20**2, 1 / 20**3) == pytest.approx(20)


def test_carrier_freedom():
    values = np.random.default_rng(6).lognormal(size=200)
    powers = (values[:, None] ** np.arange(1, 5)).sum(axis=0)
    assert carrier_freedom(200, powers) == pytest.approx(600 / stats.kurtosis(values, fisher=False))


@pytest.mark.parametrize("kind", ["genotypes", "rare outliers", "skewed", "noisier cases"])
def test_the_far_tail_holds_in_an_unbalanced_study(kind):
    rng, n_cpgs = np.random.default_rng(7), 20_000
    x, noise = np.arange(200) < 40, rng.normal(size=(200, n_cpgs))
    values = {
        "genotypes": lambda: noise + 20 * rng.binomial(2, rng.uniform(0.02, 0.5, n_cpgs), noise.shape),
        "rare outliers": lambda: noise + 30 * (rng.random(noise.shape) < 0.01),
        "skewed": lambda: np.exp(noise),
        "noisier cases": lambda: noise * (1 + 2 * x[:, None]),
    }[kind]()
    p_values = fit(np.c_[x, np.ones(200)], values).tests(True)[1]
    assert (p_values < 0.001).sum() <= at_most(0.001, n_cpgs)


def test_inflation_factor():
    statistics = 1.7 * stats.chi2.ppf((np.arange(1001) + 0.5) / 1001, 1)
    assert inflation_factor(np.r_[stats.chi2.sf(statistics, 1), np.nan]) == pytest.approx(1.7)
