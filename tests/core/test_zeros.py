"""Zeros that stand for missing betas, on real bloods."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from paths import FAULTS

import methylod as ml


@pytest.fixture(scope="module")
def bloods(table):
    return table("tables/liu2013/beta.csv.gz").T


def fitted(betas, reference="epidish-blood7"):
    return ml.tl.deconvolve(AnnData(betas), reference, copy=True)


@pytest.mark.parametrize("share", [0.02, 0.3])
@pytest.mark.parametrize("digits", [2, 3, 15])
def test_zeros_give_what_missing_values_give(bloods, share, digits, caplog):
    betas, holes = bloods.round(digits), np.random.default_rng(0).random(bloods.shape) < share
    zeros, missing = fitted(betas.mask(holes, 0)), fitted(betas.mask(holes))
    # A sample's only zeros may lie at unmethylated CpGs, where they are kept and do little harm.
    np.testing.assert_allclose(zeros.obsm["proportions"], missing.obsm["proportions"], atol=0.01)
    qc = zeros.obsm["proportions_qc"]
    assert (qc["n_zeros_dropped"] + qc["n_cpgs"] == 326).all()
    assert f"Treated {qc['n_zeros_dropped'].sum()} betas" in caplog.text


def test_measured_zeros_are_kept(bloods):
    rng = np.random.default_rng(0)
    sequenced = [0 * bloods + rng.binomial(reads, bloods) / reads for reads in (1, 5, 30)]
    for betas in [*sequenced, bloods.round(1), (bloods - 0.06).clip(0)]:
        assert (betas == 0).any(axis=None)
        assert (fitted(betas).obsm["proportions_qc"]["n_cpgs"] == 326).all()


def test_the_reported_file(shared):
    betas = pd.read_csv(FAULTS / "tables/zeros_betas.csv", index_col=0).T
    zeros, missing = fitted(betas, "blood-epic"), fitted(betas.mask(betas == 0), "blood-epic")
    pd.testing.assert_frame_equal(zeros.obsm["proportions"], missing.obsm["proportions"])
    assert zeros.obsm["proportions_qc"]["n_zeros_dropped"].equals((betas == 0).sum(axis=1))
