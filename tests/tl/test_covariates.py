"""Covariates for an EWAS, and draws for multiple imputation."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import methylod as ml


@pytest.fixture(scope="module")
def liu(shared):
    return ml.run(ml.datasets.liu2013(), "epidish-blood7", copy=True)


@pytest.mark.parametrize("transform", ["drop-one", "clr", "ilr"])
def test_liu_covariates_are_finite_and_of_full_rank(liu, transform, caplog):
    with caplog.at_level("INFO", "methylod"):
        table = ml.tl.covariates(liu, transform=transform)
    assert table.shape == (50, 5)
    assert np.linalg.matrix_rank(np.c_[np.ones(50), table]) == 6
    assert table.attrs == {"dropped": "Neutro", "left_out": ["Eosino"]}
    assert "never detected: Eosino" in caplog.text


def test_transforms_follow_their_definitions(liu):
    positive = np.maximum(liu.obsm["proportions"], liu.obsm["proportions_lob"] / 2).drop(columns="Eosino")
    centred = np.log(positive).sub(np.log(positive).mean(axis=1), axis=0)
    shares = positive.div(positive.sum(axis=1), axis=0)
    np.testing.assert_allclose(ml.tl.covariates(liu, drop="NK"), shares.drop(columns="NK"))
    np.testing.assert_allclose(ml.tl.covariates(liu, transform="clr")["clr_CD8T"], centred["CD8T"])
    ilr = ml.tl.covariates(liu, transform="ilr")
    np.testing.assert_allclose(pdist(ilr), pdist(centred))  # An isometry of the Aitchison distance.
    np.testing.assert_allclose(ilr["ilr_Mono"], np.log(positive["Mono"] / positive["Neutro"]) / np.sqrt(2))


def test_bad_requests_are_named(liu):
    with pytest.raises(ml.InputError, match="Did you mean 'Neutro'"):
        ml.tl.covariates(liu, drop="Neu")
    with pytest.raises(ml.InputError, match="Did you mean 'clr'"):
        ml.tl.covariates(liu, transform="CLR")
    with pytest.raises(ml.InputError, match="2 samples are too few"):
        ml.tl.covariates(liu[:2])


def test_draws_have_the_samples_own_error():
    fixed = dict.fromkeys(["Neu", "NK", "Bcell", "CD4T", "CD8T"], 0.17)
    adata = ml.run(ml.tl.simulate("blood-epic", n=1, fixed=fixed), "blood-epic", constraint="none", copy=True)
    drawn, covariance = ml.tl.draws(adata, n=40_000), ml.get.covariance(adata)[0]
    np.testing.assert_allclose(drawn.mean(), adata.obsm["proportions"].iloc[0], atol=5e-4)
    np.testing.assert_allclose(drawn.cov(), covariance, atol=0.03 * covariance.max())


def test_draws_obey_the_constraint_and_ignore_other_samples(liu):
    drawn = ml.tl.draws(liu, n=5, rng=3)
    assert drawn.min(axis=None) == 0
    assert drawn.sum(axis=1).max() <= 1 + 1e-12
    alone = ml.tl.draws(liu[[7]], n=5, rng=3)
    pd.testing.assert_frame_equal(alone, drawn.loc[alone.index])
    assert not np.allclose(alone, ml.tl.draws(liu[[7]], n=5, rng=4))


def test_a_failed_sample_has_no_covariates_or_draws():
    adata = ml.datasets.example()
    adata.X[4] = np.nan
    ml.run(adata, "blood-epic")
    table, drawn = ml.tl.covariates(adata, transform="ilr"), ml.tl.draws(adata, n=3, transform="ilr")
    assert list(drawn) == list(table)
    for each in (table, drawn.loc[2]):
        assert each.loc["sim05"].isna().all()
        assert np.isfinite(each.drop("sim05")).all(axis=None)
