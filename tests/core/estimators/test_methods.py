"""The weighted projection, RPC, CBS and users' own methods."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from sampling import at_least
from scipy.optimize import minimize, nnls

import methylod as ml
from methylod.core.estimators.cbs import NUS, support_vector_slopes
from methylod.core.estimators.registry import estimator
from methylod.core.estimators.rpc import nth_smallest
from methylod.errors import InputError

METHODS = ["weighted", "rpc", "cbs"]


def fitted(betas, reference, **options):
    return ml.tl.deconvolve(AnnData(betas.T), reference, copy=True, **options).obsm["proportions"]


def simulated(seed, n=8, n_cpgs=90, n_types=4):
    rng = np.random.default_rng(seed)
    means, truth = rng.beta(0.5, 0.5, (n_cpgs, n_types)), rng.dirichlet(np.full(n_types, 0.4), n)
    return means, (truth @ means.T + rng.normal(0, 0.02, (n, n_cpgs))).clip(0, 1), truth


def by_nnls(means, betas):
    return [nnls(means, sample)[0] for sample in betas]


@pytest.mark.parametrize(("method", "tolerance"), [("rpc", 1e-9), ("cbs", 5e-3)])
def test_agrees_with_epidish(table, method, tolerance):
    ours = fitted(table("tables/liu2013/beta.csv.gz"), "epidish-blood7", method=method)
    pd.testing.assert_frame_equal(
        ours,
        table(f"expected/liu_blood7_{method}.csv").astype(float),
        atol=tolerance,
        rtol=0,
        check_names=False,
    )


def test_hierarchy_agrees_with_hepidish(table):
    expected = table("expected/idat_hierarchical_rpc.csv").astype(float)
    betas = table("expected/idat_noob_beta.csv.gz")[expected.index]
    ours = fitted(betas, "epidish-tissue3", method="rpc", refine={"IC": "epidish-immune-sub7"})
    pd.testing.assert_frame_equal(ours, expected, atol=1e-8, rtol=0, check_names=False)


def test_weighted_is_accurate_on_laboratory_mixtures(table, houseman):
    salas = table("tables/salas2018_mixtures/reference_means.csv.gz")
    for study, reference in [("salas2018_mixtures", salas), ("houseman2012", houseman)]:
        betas, truth = (table(f"tables/{study}/mixtures_{part}.csv.gz") for part in ("beta", "truth"))
        weighted, plain = (
            np.sqrt(np.mean((fitted(betas, reference, method=method) - truth).to_numpy() ** 2))
            for method in ("weighted", "cp")
        )
        # Better than the projection by over a standard error, which is 1 / sqrt(2 n) of an RMSE.
        assert weighted < plain * (1 - 1 / np.sqrt(2 * truth.size))


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_weighted_is_the_projection_under_its_own_weights(noise):
    means, betas, _ = simulated(0, n=200)
    betas = (betas + np.random.default_rng(1).normal(0, noise, betas.shape)).clip(0, 1)
    for sample, fractions in zip(betas, estimator("weighted", "none")(means, betas), strict=True):
        mu = (means @ fractions).clip(0.02, 0.98)
        scale = 1 / (mu * (1 - mu))
        # A very noisy sample can use up its rounds, a thousandth of a point short of settling.
        expected = nnls(means * scale[:, None], sample * scale)[0]
        np.testing.assert_allclose(fractions, expected, atol=1e-5 if noise else 1e-7)


@pytest.mark.parametrize(("constraint", "total"), [("one", 1), ("at-most-one", 0.8), ("none", 0.8)])
def test_weighted_obeys_the_constraint(constraint, total):
    means, _, truth = simulated(1)
    fractions = estimator("weighted", constraint)(means, 0.8 * truth @ means.T)
    np.testing.assert_allclose(fractions.sum(axis=1), total)


def test_support_vector_regression_reaches_the_optimum():
    means, betas, _ = simulated(2, n=1, n_cpgs=30, n_types=3)
    x, y = ((values - values.mean(axis=0)) / values.std(axis=0, ddof=1) for values in (means, betas[0]))
    signed, target, sides = np.vstack([x, -x]), np.r_[y, -y], np.eye(2).repeat(30, axis=1)
    for nu, ours in zip(NUS, support_vector_slopes(means.T, betas[0]), strict=True):
        dual = minimize(
            lambda z: (np.sum((z @ signed) ** 2) / 2 - z @ target, signed @ (z @ signed) - target),
            np.full(60, nu / 2), jac=True, method="SLSQP", bounds=[(0, 1)] * 60, tol=1e-14,
            constraints={"type": "eq", "fun": lambda z, nu=nu: sides @ z - nu * 15}, options={"maxiter": 999},
        )  # fmt: skip
        np.testing.assert_allclose(ours, dual.x @ signed, atol=1e-5)


@given(st.lists(st.sampled_from([0.0, 1.0, np.inf]) | st.floats(0, 2), min_size=1, max_size=50), st.data())
def test_selection_agrees_with_sorting(values, data):
    rank = data.draw(st.integers(0, len(values) - 1))
    assert nth_smallest(np.array(values), rank, np.empty((3, len(values)))) == sorted(values)[rank]


@pytest.mark.parametrize("method", [*METHODS, by_nnls])
@pytest.mark.parametrize("n_types", [2, 4, 7])
def test_each_sample_is_fitted_alone_on_its_own_cpgs(method, n_types):
    means, betas, truth = simulated(3, n_types=n_types)
    betas[np.random.default_rng(0).random(betas.shape) < np.arange(8)[:, None] / 20] = np.nan
    betas[5], betas[6, n_types - 1 :] = np.nan, np.nan
    estimate = estimator(method, "at-most-one")
    together = estimate(means, betas)
    assert np.isnan(together[5:7]).all()
    for i in (0, 1, 2, 3, 4, 7):
        observed = ~np.isnan(betas[i])
        assert estimate(means, betas[[i]]).tobytes() == together[i].tobytes()
        cut = estimate(means[observed], np.ascontiguousarray(betas[[i]][:, observed]))
        np.testing.assert_allclose(cut[0], together[i], atol=1e-7)
        np.testing.assert_allclose(together[i], truth[i], atol=0.06)
        assert not np.signbit(together[i]).any()


@pytest.mark.parametrize("method", METHODS)
def test_pure_and_flat_samples(method):
    means = simulated(4)[0]
    estimate = estimator(method, "at-most-one")
    np.testing.assert_array_equal(estimate(means, np.ascontiguousarray(means.T)).round(9), np.eye(4))
    assert np.count_nonzero(estimate(means, np.ascontiguousarray(means.T))) == 4
    assert np.isnan(estimate(means, np.full((1, 90), 0.5))).all() == (method != "weighted")
    assert np.isnan(estimate(means[:, [0, 1, 1]].copy(), simulated(4)[1])).all()


@pytest.mark.parametrize("method", [*METHODS, by_nnls])
def test_every_method_has_intervals_and_limits(method):
    reference = ml.references.load("blood-epic").subset(ml.references.load("blood-epic").probes[::6])
    adata = ml.tl.simulate(reference, n=10, rng=1)
    ml.run(adata, reference, method=method)
    assert ml.tl.evaluate(adata)["covered"].iloc[-1] >= at_least(0.95, 60, chance=0.05)
    stated = {"precision": 2000, "donor_precision": 150, "n": 20}
    limits = ml.tl.limits(reference, model="published", method=method, **stated)
    assert ((limits["lob"] < limits["lod"]) & (limits["lod"] < 0.1)).all()


def test_a_users_method_runs_alone_on_copies():
    busy = threading.Lock()

    def careless(means, betas):
        assert busy.acquire(blocking=False)
        fractions = by_nnls(means, betas)
        means[:], betas[:] = 0, 0
        time.sleep(0.005)
        busy.release()
        return pd.DataFrame(fractions)

    adata = ml.tl.simulate("blood-epic", n=16, rng=0)
    ml.tl.deconvolve(adata, "blood-epic", method=careless, threads=4)
    ml.tl.deconvolve(adata, "blood-epic", constraint="none", key_added="cp")
    for part in ("", "_qc"):
        pd.testing.assert_frame_equal(adata.obsm[f"proportions{part}"], adata.obsm[f"cp{part}"], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.transpose, r"shape \(4, 8\).*here \(8, 4\)"),
        (lambda fractions: None, "returned None"),
        (lambda fractions: {"w": fractions}, "a dict"),
        (lambda fractions: 100 * fractions, "between 0 and 1"),
        (lambda fractions: fractions + np.inf, "returned inf"),
    ],
)
def test_a_users_bad_output_is_refused(change, message):
    means, betas, truth = simulated(5)
    with pytest.raises(InputError, match=message):
        estimator(lambda means, betas: change(truth))(means, betas)


def test_a_users_negative_fractions_become_zero(caplog):
    means, betas, truth = simulated(5)
    fractions = estimator(lambda means, betas: truth - 0.1)(means, betas)
    np.testing.assert_array_equal(fractions, (truth - 0.1).clip(min=0))
    assert "negative" in caplog.text
