"""validation/reproduce_paper.py, on simulated arrays of the Extended library's design."""

import re
import runpy

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from paths import ROOT
from sampling import near

import methylod as ml


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(ROOT / "validation/reproduce_paper.py"))


@pytest.fixture(scope="module")
def extended(script, tmp_path_factory):
    rng, types = np.random.default_rng(0), script["PUBLISHED"].index
    means = np.where(np.arange(204) % 12 == np.arange(12)[:, None], 0.1, 0.85).repeat(5, axis=0)
    obs = pd.DataFrame({"cell_type": types.repeat(5)}).rename(index=str)
    arrays = AnnData(rng.beta(2000 * means, 2000 * (1 - means)), obs=obs)
    arrays.var_names = [f"cg{number:08}" for number in range(204)]
    reference = ml.Reference.from_arrays(arrays, preprocessing="raw")
    mixtures = ml.tl.simulate(reference, n=12, fixed={"Treg": 0}, precision=4000)
    others = ml.tl.simulate(reference, n=12, precision=4000, rng=1)
    mixtures.X[4:], mixtures.obsm["truth"].iloc[4:] = others.X[4:], others.obsm["truth"].iloc[4:]
    reference.adata.varm["mixtures"], reference.adata.uns["truth"] = (
        mixtures.to_df().T,
        mixtures.obsm["truth"],
    )
    reference.save(path := tmp_path_factory.mktemp("paper") / "extended.h5ad")
    return ml.references.load(path)


def test_it_prints_both_tables_and_the_coverage_beside_the_published_values(script, extended, capsys):
    script["report"](extended, 60, 0)
    printed = capsys.readouterr().out
    assert "not been run on the licensed data" in printed
    lob, lod = (np.array(row.split(), dtype=float) for row in re.findall(r"^CD4mem (.*)", printed, re.M))
    assert (lob[-1], lod[-1]) == (0.643, 1.060)
    assert lob[3] == pytest.approx(lob[:3].mean(), abs=1e-3)
    fitted = script["with_authors_precisions"](extended, ml.r.mixtures_of(extended), np.random.default_rng(0))
    usual = ml.tl.limits(fitted[0], model="published").iloc[3]
    # The mean of three 95th percentiles of 60 draws, each with a relative error of 1.28 / sqrt(60).
    assert lob[3] / (100 * usual["lob"]) == near(1, 1.28 / np.sqrt(3 * 60))
    assert (lod[:3] > lob[:3]).all()
    result = ml.run(ml.r.mixtures_of(extended), extended, model="published", precision=1e4, copy=True).obsm
    inside = result["proportions_lower"].le(result["truth"]) & result["proportions_upper"].ge(result["truth"])
    assert int(re.search(r"cover: (\d+) of 144", printed)[1]) == pytest.approx(inside.sum().sum(), abs=3)
    assert re.search(r"LoB: \d of 4 ", printed)


def test_only_extreme_precisions_are_replaced_and_by_valid_ones(script, extended):
    mixtures = ml.r.mixtures_of(extended)
    fitted, replaced = script["with_authors_precisions"](extended, mixtures, np.random.default_rng(0))
    precision = fitted.adata.var["precision"]
    assert len(script["COVARIATES"]) == 10
    assert 0 < replaced == precision.duplicated().sum()
    assert precision.max() < 1e5


def test_mixtures_follow_a_subset_and_other_references_are_refused(script, extended):
    assert ml.r.mixtures_of(extended.subset(extended.probes[:150])).shape == (12, 150)
    with pytest.raises(ml.InputError, match="has no mixtures"):
        ml.r.mixtures_of("blood-epic")
    with pytest.raises(ml.InputError, match="not the Extended library"):
        script["report"](ml.references.load("blood-epic"), 100, 0)
