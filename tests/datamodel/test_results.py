"""Results and findings in an AnnData that users have also joined, subset or written to."""

import anndata
import numpy as np
import pandas as pd
import pytest

import methylod as ml
from methylod.errors import InputError


@pytest.fixture
def adata():
    return ml.datasets.example()


@pytest.fixture
def joined(adata):
    """Two batches that were run apart. anndata.concat keeps obsm and drops uns."""
    adata.obs["group"] = ["a", "b"] * 12
    return anndata.concat([ml.run(adata[rows], copy=True) for rows in (slice(12), slice(12, None))])


@pytest.mark.parametrize("derived_again", [False, True])
def test_new_estimates_remove_the_intervals_of_joined_batches(joined, derived_again):
    if derived_again:
        ml.tl.ratios(joined)
    ml.tl.deconvolve(joined, method="rpc")
    assert set(joined.obsm) == {"truth", "proportions", "proportions_qc", "proportions_origin"}


def test_joined_batches_are_evaluated_as_one_run_is(adata, joined):
    pd.testing.assert_frame_equal(ml.tl.evaluate(joined), ml.tl.evaluate(ml.run(adata, copy=True)))


@pytest.mark.parametrize(
    "step",
    [ml.get.limits, ml.get.coverage, ml.get.repeatability, lambda adata: ml.tl.compare(adata, by="group")],
)
def test_steps_that_need_the_record_say_how_to_keep_it(joined, step):
    with pytest.raises(InputError, match="uns_merge"):
        step(joined)


def test_the_report_says_how_to_keep_the_record(joined, tmp_path):
    with pytest.raises(InputError, match="uns_merge"):
        ml.report.write(joined, tmp_path / "report.html")


def test_batches_joined_with_their_record_can_be_compared(adata):
    adata.obs["group"] = ["a", "b"] * 12
    batches = [ml.run(adata[rows], copy=True) for rows in (slice(12), slice(12, None))]
    together, whole = anndata.concat(batches, uns_merge="first"), ml.run(adata, copy=True)
    pd.testing.assert_frame_equal(ml.tl.compare(together, by="group"), ml.tl.compare(whole, by="group"))


@pytest.mark.parametrize("other", [{"reference": "blood-450k"}, {"method": "rpc"}, {"alpha": 0.1}])
def test_batches_that_were_run_differently_are_not_reported_as_the_first(adata, other, tmp_path):
    batches = [ml.run(adata[:12], copy=True), ml.run(adata[12:], copy=True, **other)]
    together = anndata.concat(batches, uns_merge="first")
    for step in (ml.get.limits, ml.get.coverage, lambda joined: ml.report.write(joined, tmp_path / "r.html")):
        with pytest.raises(InputError, match=r"blood-epic, but 12 of the 24 samples \(sim13"):
            step(together)
    pd.testing.assert_frame_equal(ml.get.limits(together[:12]), ml.get.limits(batches[0]))
    ml.run(together)  # The remedy.
    pd.testing.assert_frame_equal(ml.get.limits(together), ml.get.limits(batches[0]))


@pytest.mark.parametrize("step", [ml.get.estimates, ml.get.covariance, ml.get.ratios, ml.get.lineages])
@pytest.mark.parametrize(
    "edit",
    [
        lambda w: w.assign(NK=100 * w["NK"]),
        lambda w: w.round(2),
        lambda w: w.iloc[:, ::-1],
        lambda w: w.drop(columns="NK"),
    ],
)
def test_edited_estimates_are_not_paired_with_their_old_intervals(adata, edit, step):
    ml.run(adata)
    adata.obsm["proportions"] = edit(adata.obsm["proportions"])
    with pytest.raises(InputError, match="edited"):
        step(adata)


def test_an_edit_in_place_is_noticed(adata):
    ml.run(adata)
    adata.obsm["proportions"]["NK"] *= 100
    with pytest.raises(InputError, match="edited"):
        ml.get.estimates(adata)


@pytest.mark.parametrize("everything", [False, True])
def test_a_cast_to_float32_is_no_edit(adata, everything):
    exact = ml.run(adata, copy=True)
    ml.run(adata)
    for slot in adata.obsm if everything else ["proportions"]:
        if np.asarray(adata.obsm[slot]).dtype == float:
            adata.obsm[slot] = adata.obsm[slot].astype(np.float32)
    ml.tl.ratios(adata)
    for step in (ml.get.estimates, ml.get.ratios, ml.get.limits):
        pd.testing.assert_frame_equal(step(adata), step(exact), check_dtype=False, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("own", ["by flow cytometry", {"source": "flow"}])
def test_a_users_own_entry_in_uns_is_not_replaced(adata, own):
    adata.uns["proportions"] = own
    with pytest.raises(InputError, match="key_added"):
        ml.run(adata)
    assert adata.uns["proportions"] == own
    assert set(adata.obsm) == {"truth"}


def test_a_users_own_entry_beside_the_results_is_kept(adata):
    adata.obsm["proportions_counts"] = np.ones((adata.n_obs, 2))
    ml.run(adata)
    ml.run(adata)
    assert "proportions_counts" in adata.obsm


def test_a_sample_without_a_status_keeps_its_estimates(adata):
    alone = ml.get.proportions(ml.tl.deconvolve(adata[12:], copy=True))
    checked, unchecked = adata[:12].copy(), adata[12:].copy()
    checked.obsm["array_qc"] = pd.DataFrame({"status": ["failed_array"] + ["ok"] * 11}, checked.obs_names)
    unchecked.obsm["array_qc"] = pd.DataFrame({"n_masked": 0}, unchecked.obs_names)
    both = anndata.concat([checked, unchecked], join="outer")
    ml.tl.deconvolve(both)
    assert list(ml.get.qc(both)["status"]) == ["failed_array"] + ["ok"] * 23
    pd.testing.assert_frame_equal(ml.get.proportions(both)[12:], alone, check_index_type=False)


@pytest.mark.parametrize("step", [ml.tl.deconvolve, ml.io.read])
def test_findings_in_another_order_are_not_taken_by_position(adata, step):
    def attach_and_go():
        adata.obsm["array_qc"] = pd.DataFrame(
            {"status": ["failed_array"] + ["ok"] * 23}, adata.obs_names[::-1]
        )
        step(adata)

    with pytest.raises(ValueError, match="obs"):  # anndata 0.12 refuses such a table by itself.
        attach_and_go()


def test_findings_that_are_no_table_are_refused(adata):
    adata.obsm["array_qc"] = np.zeros((adata.n_obs, 2))
    with pytest.raises(InputError, match="array_qc"):
        ml.tl.deconvolve(adata)


def test_a_view_of_a_backed_file_takes_results_only_as_a_copy(adata, tmp_path):
    adata.write_h5ad(tmp_path / "betas.h5ad")
    view = anndata.read_h5ad(tmp_path / "betas.h5ad", backed="r")[:5]
    with pytest.raises(InputError, match="copy=True"):
        ml.run(view)
    expected = ml.get.estimates(ml.run(adata[:5], copy=True))
    pd.testing.assert_frame_equal(ml.get.estimates(ml.run(view, copy=True)), expected)
