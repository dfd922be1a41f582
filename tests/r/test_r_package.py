"""The R package as its users meet it. Its own tests are in r_bridge/methylod/tests, for `R CMD check`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from paths import ROOT
from r_support import needs, r

import methylod as ml
from methylod.r_bridge.wording import in_r

PACKAGE = ROOT / "r_bridge/methylod"


@pytest.fixture(scope="module")
def rscript(tmp_path_factory):
    """Install the package, and give a function that runs R code with it and returns the messages."""
    needs("reticulate")
    programs, library = Path(r("R.home('bin')")[0]), tmp_path_factory.mktemp("library")
    subprocess.run(
        [programs / "R", "CMD", "INSTALL", "-l", library, PACKAGE], capture_output=True, check=True
    )

    def run(code, folder, python=sys.executable, status=0, **variables):
        (folder / "script.R").write_text(code, encoding="utf-8")
        libraries = os.pathsep.join([str(library), *r(".libPaths()")])
        environment = os.environ | {"R_LIBS": libraries, "RETICULATE_PYTHON": str(python)} | variables
        command = [programs / "Rscript", "script.R"]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    return run


def test_the_two_packages_have_one_version():
    assert f"\nVersion: {ml.__version__}\n" in (PACKAGE / "DESCRIPTION").read_text()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("--keep-flagged (keep_flagged=True in Python) keeps them", "`keep_flagged = TRUE` keeps them"),
        ("Pass --scale m (scale='m' to ml.io.read), or", 'Pass `scale = "m"`, or'),
        ("Left out a--b and 1-r.", "Left out a--b and 1-r."),
        ("Use `methylod reference build --select all`.", "Use `methylod reference build --select all`."),
    ],
)
def test_messages_name_the_arguments_of_r(message, expected):
    assert in_r(message) == expected


@pytest.mark.r
def test_the_manual_gives_the_numbers_of_python(rscript, tmp_path):
    (code,) = re.findall(r"```r\n(.*?)```", (ROOT / "docs/r.md").read_text(encoding="utf-8"), re.DOTALL)
    rscript(code + "write.csv(run$estimates, 'out.csv', row.names = FALSE)", tmp_path)
    expected = ml.get.estimates(ml.run(ml.datasets.example(), copy=True))
    found = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0, atol=1e-12)


@pytest.mark.r
def test_the_vignette_gives_the_comparison_of_python(rscript, shared, tmp_path):
    needs("ggplot2")
    code = (ROOT / "vignettes/from_r.R").read_text(encoding="utf-8")
    rscript(code + "write.csv(found, 'out.csv')", tmp_path)
    reference = ml.references.build(ml.datasets.houseman2012("purified"), select="all")
    adata = ml.run(ml.datasets.houseman2012(), reference, copy=True)
    expected = ml.tl.compare(adata, by="case", covariates=["ageCtr", "gender"])
    found, numbers = pd.read_csv(tmp_path / "out.csv"), ["effect", "lower", "upper", "p_value"]
    pd.testing.assert_frame_equal(found[numbers], expected[numbers], rtol=1e-9)
    assert (tmp_path / "composition.png").stat().st_size > 10_000


@pytest.mark.r
def test_a_python_without_methylod_is_named_with_the_remedy(rscript, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "methylod").mkdir()  # As a clone in the working folder is, which Python can import.
    code = "stopifnot(!methylod::has_methylod()); methylod::references()"
    said = rscript(code, tmp_path, tmp_path / "bare/bin/python", status=1, PYTHONPATH="")
    assert "bare/bin/python, which does not have methylod" in said
    assert "pip install" in said
