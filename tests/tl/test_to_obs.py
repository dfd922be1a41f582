"""Proportions where scanpy finds them."""

import numpy as np
import scanpy
from matplotlib.figure import Figure

import methylod as ml


def test_scanpy_colours_by_the_proportions_and_own_columns_stay():
    adata = ml.tl.deconvolve(ml.datasets.example(), "blood-epic", copy=True)
    adata.obs["NK"], adata.obsm["X_pca"] = 250, adata.X[:, :2]
    assert "proportions_NK" in ml.tl.to_obs(adata)
    ax = scanpy.pl.pca(adata, color="proportions_NK", ax=Figure().subplots(), show=False, sort_order=False)
    np.testing.assert_array_equal(ax.collections[0].get_array(), adata.obsm["proportions"]["NK"])
    assert adata.obs["NK"].eq(250).all()
