"""Agreement with the truth, and tests between methods."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import methylod as ml
from methylod.errors import InputError

TRUTH = pd.DataFrame({"Neu": [0.6, 0.5, 0.7, 0.4, 0.55], "Bcell": [0.1, 0.2, 0.0, 0.3, 0.15]}, list("abcde"))
NOISE = np.random.default_rng(0).normal(0.01, 0.01, (3, 5, 2))
FIRST, SECOND, THIRD = (TRUTH + noise * scale for noise, scale in zip(NOISE, (1, 4, 2), strict=True))


def test_agreement_by_hand():
    estimates = TRUTH.assign(Neu=TRUTH["Neu"] + [0.01, 0.02, 0.03, 0.04, 0.05])
    found = ml.tl.agreement(estimates, truth=100 * TRUTH.add_suffix(" %"))
    found = found.set_index("cell_type")
    assert list(found.index) == ["Neu", "Bcell", "all"] and list(found["n"]) == [5, 5, 10]
    reach = 1.959964 * np.sqrt(2.5e-4)
    np.testing.assert_allclose(
        found.loc["Neu", ["rmse", "bias", "lower_limit", "upper_limit", "t", "p_value"]],
        [np.sqrt(11e-4), 0.03, 0.03 - reach, 0.03 + reach, np.sqrt(18), 0.0132356], atol=1e-7,
    )  # fmt: skip
    assert found.loc["Bcell", ["t", "p_value"]].isna().all() and found.loc["Bcell", "r2"] == pytest.approx(1)


def test_methods_are_paired_by_name_on_common_samples():
    renamed = SECOND.rename(columns={"Neu": "Neutro", "Bcell": "B"}).iloc[:0:-1, ::-1]
    found = ml.tl.compare_methods({"one": FIRST, "two": renamed, "three": THIRD}, truth=TRUTH)
    assert len(found) == 9 and list(found["n"]) == [4] * 6 + [8] * 3
    row = found.set_index(["cell_type", "first", "second"]).loc["Bcell", "one", "two"]
    a, b, c = ((table - TRUTH)["Bcell"][1:] for table in (FIRST, SECOND, THIRD))
    expected = {
        "rmse_second": np.sqrt(np.mean(b**2)),
        "difference": np.mean(a - b),
        "p_value": stats.ttest_rel(FIRST["Bcell"][1:], SECOND["Bcell"][1:]).pvalue,
        "abs_error_p": stats.ttest_rel(a.abs(), b.abs()).pvalue,
        "bartlett_p": stats.bartlett(a, b).pvalue,
        "bartlett_p_all": stats.bartlett(a, b, c).pvalue,
    }
    np.testing.assert_allclose(row[list(expected)], list(expected.values()))


def test_results_in_one_anndata(shared):
    adata, reference = ml.datasets.salas2018_mixtures(), ml.datasets.salas2018_reference()
    for method in ("cp", "weighted"):
        ml.tl.deconvolve(adata, reference, method=method, key_added=method)
    overall = ml.tl.compare_methods(adata, key=["cp", "weighted"]).iloc[-1]
    assert overall[["rmse_first", "rmse_second"]].tolist() == pytest.approx([0.0154, 0.0129], abs=1e-4)
    assert ml.tl.agreement(adata, key="cp")["rmse"].iloc[-1] == pytest.approx(overall["rmse_first"])


def test_comparisons_need_two_methods_with_samples_in_common():
    with pytest.raises(InputError, match="two or more"):
        ml.tl.compare_methods({"one": FIRST}, truth=TRUTH)
    with pytest.raises(InputError, match="No sample has"):
        ml.tl.compare_methods({"one": FIRST[:2], "two": SECOND[2:]}, truth=TRUTH)
