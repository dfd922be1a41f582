"""The bridge on Bioconductor's real packages, which conda-forge does not have."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from idat_files import REAL_SAMPLES, write_450k_manifest
from r_support import needs, r
from scipy import sparse

import methylod as ml
from methylod.datamodel import h5ad
from methylod.r import flowsorted

pytestmark = [pytest.mark.r, pytest.mark.optional]

ARRAY_PACKAGES = (
    "minfi",
    "IlluminaHumanMethylation450kmanifest",
    "IlluminaHumanMethylation450kanno.ilmn12.hg19",
)
PACKAGE = "FlowSorted.Data.450k"
TRUTH = np.array([[20, 70, 10], [50, 50, 0], [10, 30, 60], [35, 25, 40], [5, 90, 5], [70, 10, 20]]) / 100


@pytest.fixture(scope="module")
def result():
    needs("SummarizedExperiment")
    adata = ml.datasets.example()[:5].copy()
    adata.obs_names = ["2001_R01C01", "S-2", "naïve 細胞", "NA", '"); stop("x']
    adata.X[0, :7] = adata.X[4] = np.nan
    adata.obs["stage"] = pd.Categorical(
        ["late", None, "early", "late", "late"], ["late", "none", "early"], True
    )
    adata.obs["age / y"] = pd.array([31, None, 40, 7, 66], dtype="Int64")
    adata.var["gene"] = pd.Categorical(np.resize(["A", "B"], adata.n_vars))
    adata.varm["loadings"] = np.arange(adata.n_vars * 2.0).reshape(-1, 2)
    adata.layers["depth"] = sparse.csr_matrix(np.eye(*adata.shape))
    ml.run(adata)
    return adata


def test_round_trip_keeps_names_missing_values_factors_and_results(result, tmp_path):
    ml.r.write_rds(result, tmp_path / "it's here.rds")
    back = ml.r.from_summarized_experiment(tmp_path / "it's here.rds")
    h5ad.save(back, tmp_path / "back.h5ad", "result")
    np.testing.assert_array_equal(back.X, result.X)
    np.testing.assert_array_equal(back.layers["depth"], result.layers["depth"].toarray())
    np.testing.assert_array_equal(back.varm["loadings"], result.varm["loadings"])
    np.testing.assert_array_equal(ml.get.covariance(back), ml.get.covariance(result))
    for table in (
        ml.get.estimates,
        ml.get.qc,
        ml.get.limits,
        ml.get.coverage,
        lambda a: a.obs,
        lambda a: a.var,
    ):
        pd.testing.assert_frame_equal(table(back), table(result), check_exact=True, check_names=False)
    assert back.uns["proportions"]["parameters"] == result.uns["proportions"]["parameters"]
    assert back.uns["proportions"]["reference"] == result.uns["proportions"]["reference"]


def test_r_sees_its_own_kinds_and_results_follow_its_subsetting(result):
    experiment = ml.r.to_summarized_experiment(result)
    facts = """function(se) c(
        sum(is.na(SummarizedExperiment::assay(se, "Beta"))), sum(is.nan(SummarizedExperiment::assay(se))),
        is.ordered(se$stage), nlevels(se$stage), is.integer(se$`age / y`), se$proportions["S-2", "Neu"])"""
    expected = [7 + result.n_vars, 0, 1, 3, 1, result.obsm["proportions"].loc["S-2", "Neu"]]
    assert list(r(facts, experiment)) == expected
    back = ml.r.from_summarized_experiment(r("function(se) se[, c(3, 1)]", experiment))
    pd.testing.assert_frame_equal(ml.get.estimates(back), ml.get.estimates(result[[2, 0]]))
    np.testing.assert_array_equal(ml.get.covariance(back), ml.get.covariance(result)[[2, 0]])


def test_an_experiment_made_in_r():
    needs("SummarizedExperiment")
    experiment = r("""SummarizedExperiment::SummarizedExperiment(
        list(matrix(1:6, 3), beta = matrix(1:6 / 10, 3)),
        rowRanges = GenomicRanges::GRanges(c(cg1_BC11 = "chr1:5", cg2 = "chr2:9", cg1_BC12 = "chr1:5")),
        colData = S4Vectors::DataFrame(day = as.Date("2020-01-02") + 0:1, tags = I(list("a", c("b", "c"))))
    )""")
    adata = ml.r.from_summarized_experiment(experiment, probes=["CG1"])
    assert adata.X.tolist() == [[0.1, 0.3], [0.4, 0.6]]
    assert adata.layers["assay1"].tolist() == [[1, 3], [4, 6]]
    assert adata.var.to_dict("list") == {"chr": ["chr1", "chr1"], "pos": [5, 5]}
    assert adata.obs.astype(str).to_dict("list") == {
        "day": ["2020-01-02", "2020-01-03"],
        "tags": ["a", "b;c"],
    }
    with pytest.raises(ml.InputError, match="Did you mean 'beta'"):
        ml.r.from_summarized_experiment(experiment, layer="Betta")
    with pytest.raises(ml.InputError, match="None of the probes"):
        ml.r.from_summarized_experiment(experiment, probes=["cg9"])
    with pytest.raises(ml.r.RError, match="not a matrix"):
        ml.r.from_summarized_experiment(r("diag(2)"))


def test_names_that_r_would_merge_are_refused():
    needs("SummarizedExperiment")
    adata = AnnData(np.eye(2), obs={"size": [1, 2]}, obsm={"size": np.eye(2)})
    with pytest.raises(ml.InputError, match="both have size"):
        ml.r.to_summarized_experiment(adata)


@pytest.fixture(scope="module")
def idats(shared, tmp_path_factory):
    """A good array and the failed one."""
    folder = tmp_path_factory.mktemp("idats")
    for name in (REAL_SAMPLES[0], REAL_SAMPLES[3]):
        for file in (shared / "idat").glob(f"{name}_*"):
            (folder / file.name).symlink_to(file)
    return folder


def test_minfi_gives_its_betas_and_a_failed_array_gets_no_estimates(idats, table):
    needs(*ARRAY_PACKAGES)
    expected, p = table("expected/idat_raw_beta.csv.gz").T, table("expected/idat_detection_p.csv.gz").T
    adata = ml.r.from_minfi(idats, preprocessing="raw", probes=expected.columns)
    good = expected.mask(p > 0.01).loc[REAL_SAMPLES[0], adata.var_names]
    np.testing.assert_allclose(adata.X[0], good, rtol=0, atol=1e-12)
    assert np.isnan(adata.X[1]).all()
    assert [status[:12] for status in adata.obsm["array_qc"]["status"]] == ["ok", "failed_array"]


@pytest.fixture(scope="module")
def installed(shared, tmp_path_factory):
    """The R library of the small FlowSorted packages, and their CpGs."""
    needs(*ARRAY_PACKAGES, "FlowSorted.Blood.EPIC")
    folder = tmp_path_factory.mktemp("library")
    code = Path(__file__).with_name("r_sorted_package.R").read_text()
    return folder, list(r(code, str(shared / "idat"), str(folder)))


def test_each_of_minfis_classes(installed):
    folder, probes = installed
    raw = r("function(path) minfi::preprocessRaw(readRDS(path)[, 1:2])", str(folder / "arrays.rds"))
    expected = np.array(r("function(x, at) minfi::getBeta(x)[unlist(at), ]", raw, probes)).T
    for conversion in ("x", "minfi::mapToGenome(minfi::ratioConvert(x, what = 'M'))"):
        adata = ml.r.from_summarized_experiment(r(f"function(x) {conversion}", raw), probes=probes)
        np.testing.assert_allclose(adata[:, probes].X, expected, rtol=0, atol=1e-12)
        assert list(adata.obs["CellType"]) == ["CD4T", "CD4T"]
    assert adata.var["chr"].astype(str).str.startswith("chr").all()
    with pytest.raises(ml.InputError, match="already preprocessed"):
        ml.r.normalize_with_reference(raw, PACKAGE)


def test_reference_import_saves_arrays_mixtures_and_truth(installed, cli, tmp_path):
    folder, probes = installed
    arguments = "reference", "import", PACKAGE, "--library", "TestLibrary", "--preprocessing", "raw"
    done = cli(*arguments, "-o", tmp_path / "ref.h5ad", env=os.environ | {"R_LIBS": str(folder)})
    assert "Left out Neu, WBC" in done.stderr
    reference = ml.references.load(tmp_path / "ref.h5ad")
    assert (reference.cell_types, reference.adata.n_obs) == (["CD4T", "Gran", "NK"], 9)
    assert sorted(reference.probes) == sorted(probes)
    assert (reference.about["platform"], reference.about["preprocessing"]) == ("450K", "raw")
    mixtures = ml.r.mixtures_of(reference)
    np.testing.assert_allclose(mixtures.obsm["truth"], TRUTH)
    ml.tl.deconvolve(mixtures, reference)
    np.testing.assert_allclose(mixtures.obsm["proportions"], TRUTH, atol=0.003)
    refitted = ml.tl.fit_precision(reference, mixtures)
    np.testing.assert_allclose(refitted.adata.var["precision"], reference.adata.var["precision"])


@pytest.mark.parametrize("package", ["FlowSorted.Accessor.450k", "FlowSorted.Hub.450k"])
def test_packages_that_fetch_their_arrays(installed, package):
    arrays = flowsorted.sorted_arrays(package)
    assert flowsorted.chosen_types(arrays, None) == ["CD4T", "Gran", "NK"]
    with pytest.raises(ml.InputError, match="Did you mean 'NK'"):
        flowsorted.chosen_types(arrays, ["nk"])


def test_joint_quantile_normalisation_is_estimate_cell_counts(installed):
    """minfi's function takes any installed FlowSorted package, and chooses its own markers."""
    original = """function(path) {
        arrays <- readRDS(path)[, 12:14]
        colnames(arrays) <- c("a", "b", "c")
        types <- c("CD4T", "Gran", "NK")
        counts <- minfi::estimateCellCounts(arrays, "Data", "preprocessQuantile", "both", types)
        list(arrays, counts)
    }"""
    arrays, expected = r(original, str(installed[0] / "arrays.rds"))
    adata, reference = ml.r.normalize_with_reference(arrays, PACKAGE, mask=False)
    ml.tl.deconvolve(adata, reference, constraint="none")
    assert list(adata.obs_names) == ["a", "b", "c"]
    np.testing.assert_allclose(adata.obsm["proportions"], np.array(expected), rtol=0, atol=1e-9)


def test_parity_with_minfi_flowsorted_and_epidish(installed, idats, shared, tmp_path, monkeypatch):
    needs("EpiDISH")
    monkeypatch.setenv("METHYLOD_CACHE", str(tmp_path))
    table = ml.r.parity(
        ml.datasets.liu2013(),
        "epidish-blood7",
        only=["minfi", "flowsorted", "epidish"],
        idats=idats,
        manifest=write_450k_manifest(shared, tmp_path / "450k.csv"),
        flowsorted=PACKAGE,
    )
    assert list(table["status"]) == ["passed"] * 7, table.to_string()
