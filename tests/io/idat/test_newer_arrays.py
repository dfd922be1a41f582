"""Simulated EPIC, EPICv2 and MSA scans under those arrays' real control rows, and the MSA's many SNPs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from idat_files import Chip, manifest_text, write_scan

import methylod as ml
from methylod.core.arrays import array_qc
from methylod.io.idat import read_idats

MSA_SNPS = 3_848


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("METHYLOD_CACHE", str(tmp_path / "cache"))


def with_controls(scan, controls, conversion):
    """The scan with light at the real controls, as Illumina describes them. Red is 1.6 times as bright."""
    kind, name = controls["Control_Type"], controls["Extended_Type"]
    light = pd.DataFrame(9_000.0, controls.index, ["Grn", "Red"])  # Any other control would spoil the noise.
    light[kind == "NEGATIVE"] = 0.0
    light[kind.isin(["NORM_C", "NORM_G"])] = [6_000.0, 0.0]
    light[kind.isin(["NORM_A", "NORM_T"])] = [0.0, 6_000.0]
    light[kind == "BISULFITE CONVERSION II"] = [60.0, 5_940.0]
    for row in controls.index[kind == "BISULFITE CONVERSION I"]:
        letter, number = name[row][-2:]
        signal = 6_000 * (conversion if letter == "C" else 1 - conversion)
        light.loc[row] = [signal, 0.0] if number in "12" else [0.0, signal]
    noise = np.random.default_rng(0).normal([200, 300], [40, 50], light.shape)
    means = (light * [1, 1.6] + noise).clip(0).round().set_axis(controls["Address_ID"])
    return pd.concat([scan, means.assign(beads=12)]).sort_index()


@pytest.mark.parametrize(("array", "suffix"), [("epic", ""), ("epicv2", "_TC21"), ("msa", "_BC21")])
def test_real_control_rows_give_betas_and_quality_control(shared, tmp_path, array, suffix):
    controls, chip = pd.read_csv(shared / f"idat/{array}_controls.csv.gz"), Chip(seed=2)
    assert not np.isin(controls["Address_ID"], chip.addresses).any()
    assay = chip.assay.assign(IlmnID=chip.assay["Name"] + suffix)
    (tmp_path / "manifest.csv").write_text(manifest_text(assay, controls))
    scan, truth = chip.scan(0)
    write_scan(tmp_path / "in/good", with_controls(scan, controls, 0.98))
    write_scan(tmp_path / "in/unconverted", with_controls(chip.scan(1)[0], controls, 0.6))
    write_scan(tmp_path / "in/without_dna", with_controls(chip.scan(2, brightness=0)[0], controls, 0.98))
    adata = read_idats(tmp_path / "in", manifest=tmp_path / "manifest.csv")
    qc = adata.obsm["array_qc"]
    np.testing.assert_allclose(adata.to_df().loc["good", truth.index], truth, atol=0.05)
    assert list(qc["status"].str.split(":").str[0]) == ["ok", "ok", "failed_array"]
    assert list(qc["warning"].str.split(":").str[0]) == ["", "low_bisulfite_conversion", ""]
    np.testing.assert_allclose(qc["bisulfite_conversion"][:2], [0.98, 0.6], atol=0.03)


def test_a_blood_on_the_msas_real_probes_is_deconvolved(shared):
    names = pd.Index((shared / "idat/msa_library_probes.txt").read_text().split())
    reference = ml.references.load("blood-epic")
    cpgs = names.str.split("_").str[0]
    names, cpgs = names[cpgs.isin(reference.probes)], cpgs[cpgs.isin(reference.probes)]
    truth = np.random.default_rng(0).dirichlet(np.ones(len(reference.cell_types)))
    adata = ml.io.read(pd.DataFrame({"S1": reference.means.loc[cpgs].to_numpy() @ truth}, names))
    ml.tl.deconvolve(adata, reference)
    assert ml.get.qc(adata)["n_cpgs"].iloc[0] == 403
    np.testing.assert_allclose(ml.get.proportions(adata).iloc[0], truth, atol=1e-8)


def test_the_donor_check_needs_little_memory_an_array():
    rng, peaks = np.random.default_rng(0), []
    for n in (512, 1_024):
        genotypes = rng.integers(0, 3, (n, MSA_SNPS), np.int8)
        genotypes[-1] = genotypes[3]
        tracemalloc.start()
        calls = np.array([array_qc.genotypes(0.04 + 0.46 * row) for row in genotypes])
        groups = array_qc.donor_groups(calls)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        np.testing.assert_array_equal(groups, [*range(n - 1), 3])
    assert (peaks[1] - peaks[0]) / 512 < 2 * MSA_SNPS


def test_siblings_are_not_one_donor_among_thousands_of_rarer_snps():
    rng = np.random.default_rng(0)
    parents = rng.random((2, 2, MSA_SNPS)) < 0.08
    children = np.where(rng.random((2, 2, MSA_SNPS)) < 0.5, parents[:, 0], parents[:, 1]).sum(axis=1)
    again = np.where(rng.random(MSA_SNPS) < 0.03, 1, children[0])
    calls = np.vstack([children, again]).astype(np.int8)
    assert 0.12 < (calls[0] != calls[1]).mean() < 0.2
    assert array_qc.donor_groups(calls).tolist() == [0, 1, 0]
