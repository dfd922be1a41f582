"""Each vignette runs in an empty folder, and finds what its text says."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot
from sampling import Z

import methylod as ml

VIGNETTES = Path(__file__).resolve().parents[1] / "vignettes"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a vignette, and return its variables."""
    monkeypatch.chdir(tmp_path)
    yield lambda name: runpy.run_path(str(VIGNETTES / f"{name}.py"))
    pyplot.close("all")


def test_first_run(run):
    found = run("first_run")
    assert found["ratios"].query("ratio == 'T_B'").tail(6)["censored"].any()
    assert "T_B" in Path("report.html").read_text(encoding="utf-8")


def test_bell_glenn_procedure(shared, run):
    found = run("bell_glenn_procedure")
    lob, lod = found["limits"].loc["NK", ["lob", "lod"]]
    # The 95th percentile of 500 normal errors is off by 1.28 / sqrt(500) of itself. The search adds a step.
    error = Z * 1.28 / 500**0.5 * lob
    assert found["lob"] == pytest.approx(lob, abs=error)
    assert found["lod"] == pytest.approx(lod, abs=error + 0.15 * lob)


def test_building_a_library(shared, run):
    errors = run("building_a_library")["errors"]
    assert errors["pruned"] < errors["salas2018-mixtures"]
    assert Path("pruned.h5ad").exists()


def test_case_control(shared, run):
    found = run("case_control")
    table = found["comparison"].query("measure == 'proportion'").set_index("name")
    assert found["adata"].n_obs == 182
    assert table.loc["Gran", "lower"] > 0 > table.loc["T", "upper"]
    assert table.loc["NK", "censored"] > 0.5
    assert abs(found["correlation"]) > 0.9
    assert found["adjusted"] < found["unadjusted"] / 2


def test_own_controls(shared, run):
    found = run("own_controls")
    plain, calibrated = found["scores"].values()
    assert calibrated["rmse"] < plain["rmse"]
    assert calibrated["width"] < plain["width"]
    assert ml.get.qc(found["samples"])["likeness"].median() > 0.9
    assert "on 9 controls" in found["mixtures"].uns["proportions"]["calibration"]["summary"]
    assert Path("our-lab.h5ad").exists()


def test_ewas(shared, run):
    found = run("ewas")
    assert found["adjusted"]["effect"].abs().median() < found["raw"].abs().median() / 4
    assert sum(found["false_alarms"]["robust"]) < sum(found["false_alarms"]["classical"]) / 2
    assert found["remaining"] < 0.5
