"""References as their authors publish them."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from paths import FAULTS

import methylod as ml
from methylod.datamodel.cell_types import standard_name
from methylod.io.binary.r_objects import read_objects

REFERENCES = FAULTS / "references"


@pytest.mark.parametrize("name", ["weight", "Weights", "P", "adj.P.Val", "FDR", "delta_beta", "sd", "AUC"])
def test_statistics_are_not_cell_types(name, caplog):
    means = ml.references.load("blood-epic").means
    found = ml.io.read_means(means.assign(**{name: np.linspace(0.2, 0.9, len(means))}))
    assert list(found.columns) == list(means.columns)
    assert name in caplog.text


def test_episcore_s_weights_are_left_out(shared):
    reference = ml.references.load(REFERENCES / "with_weight_column.csv")
    assert reference.cell_types == ["neuron", "Oligo", "Astro", "Microglia"]


@pytest.mark.parametrize("dropped", [[], ["endCpG"], ["startCpG", "endCpG"], ["target"]])
def test_a_uxm_atlas_is_refused_but_betas_of_its_regions_are_read(shared, tmp_path, dropped):
    atlas = pd.read_csv(REFERENCES / "unmethylated_shares.tsv", sep="\t").drop(columns=dropped)
    atlas.to_csv(path := tmp_path / "atlas.tsv", sep="\t", index=False)
    with pytest.raises(ml.InputError, match="UXM atlas"):
        ml.references.load(path)
    atlas.drop(columns="direction").to_csv(path, sep="\t", index=False)
    np.testing.assert_array_equal(ml.references.load(path).means, atlas.iloc[:, -6:])


def test_one_of_several_objects_is_named_as_the_message_says(shared):
    path = REFERENCES / "two_objects.rda"
    with pytest.raises(ml.InputError, match="as in") as refusal:
        ml.references.load(path)
    suggested = str(refusal.value).partition("as in ")[2]
    for source, means in zip(
        [suggested, f"{path}:{[*read_objects(path)][1]}"], read_objects(path).values(), strict=True
    ):
        np.testing.assert_array_equal(ml.io.read_means(source), means)
    assert ml.references.load(source).cell_types == list(means.columns)


@pytest.mark.parametrize("name", ["atlas_names.csv", "short_names.txt"])
def test_other_spellings_have_lineages_and_ratios(shared, name):
    reference = ml.references.load(REFERENCES / name)
    adata = AnnData((reference.means @ [0.6, 0.05, 0.05, 0.1, 0.1, 0.1]).to_frame("S").T)
    ml.run(adata, reference)
    assert ml.get.ratios(adata).set_index("ratio")["estimate"]["NLR"] == pytest.approx(2)
    assert ml.get.lineages(adata).set_index("lineage")["estimate"]["T"] == pytest.approx(0.2)


def test_the_array_or_tissue_in_a_name_is_passed_over():
    names = ["CD4T-cells_EPIC", "Blood-Granul", "Monocytes (450K)", "T cells CD8", "Kidney_EPIC", "CD4-"]
    assert [*map(standard_name, names)] == ["CD4T", "Gran", "Mono", "CD8T", None, None]


@pytest.mark.parametrize("extra", ["Neu_sd", "SD.NK", "diff", "delta", "direction", "Enhancer"])
def test_spreads_differences_and_flags_are_not_cell_types(tmp_path, extra):
    means = ml.references.load("blood-epic").means
    values = means["Neu"].round().astype(int) if extra in ("direction", "Enhancer") else means["Neu"] / 10
    means.assign(**{extra: values}).to_csv(tmp_path / "means.csv")
    assert ml.references.load(tmp_path / "means.csv").cell_types == list(means)
