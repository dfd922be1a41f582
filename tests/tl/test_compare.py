"""Comparisons of composition, against statsmodels and under permuted labels."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from commands import command
from statsmodels.stats.multitest import multipletests

import methylod as ml
from methylod.core.stats.regression import Regression


@pytest.fixture(scope="module")
def cohort(houseman):
    return ml.run(ml.datasets.houseman2012("cohort"), houseman, copy=True)


@pytest.fixture
def example():
    adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    adata.obs = adata.obs.assign(
        group=["case", "control"] * 12, age=np.arange(24.0) ** 1.5, plate=[1, 2, 3] * 8
    )
    return adata


def rows(table):
    return table.set_index(["measure", "name"]).sort_index()


def test_cases_have_more_granulocytes_and_fewer_t_cells(cohort):
    table = rows(ml.tl.compare(cohort, by="case"))
    granulocytes, t_cells = table.loc["proportion", "Gran"], table.loc["proportion", "T"]
    assert granulocytes[["mean", "baseline_mean"]].tolist() == pytest.approx([0.65, 0.57], abs=0.01)
    assert granulocytes["lower"] > 0 > t_cells["upper"]
    assert max(granulocytes["fdr"], t_cells["fdr"], table.loc["log_ratio", "NLR"]["fdr"]) < 0.001


def test_equal_groups_give_the_usual_t_test(cohort):
    table, data = rows(ml.tl.compare(cohort, by="case")).loc["proportion"], cohort.obs
    for name, values in cohort.obsm["proportions"].items():
        fit = smf.ols("y ~ case", data.assign(y=values)).fit()
        expected = [fit.params["case"], *fit.conf_int().loc["case"], fit.pvalues["case"]]
        assert table.loc[name, ["effect", "lower", "upper", "p_value"]].tolist() == pytest.approx(expected)
    np.testing.assert_allclose(table["fdr"], multipletests(table["p_value"], method="fdr_bh")[1])


@pytest.mark.parametrize(("by", "others"), [("case", ["ageCtr", "gender", "chip"]), ("ageCtr", ["gender"])])
def test_adjusted_effects_agree_with_statsmodels(cohort, by, others):
    table = rows(ml.tl.compare(cohort, by=by, covariates=others))
    fractions = cohort.obsm["proportions"]
    outcomes = {
        ("proportion", "Gran"): fractions["Gran"],
        ("lineage", "Lymph"): fractions[["T", "NK", "Bcell"]].sum(axis=1),
        ("clr", "Bcell"): ml.tl.covariates(cohort, transform="clr")["clr_Bcell"],
        ("log_ratio", "NLR"): np.log(cohort.obsm["proportions_ratios"]["NLR"]),
    }
    for row, values in outcomes.items():
        fit = smf.ols(f"y ~ {' + '.join([by, *others])}", cohort.obs.assign(y=values)).fit(cov_type="HC2")
        assert table.loc[row, ["effect", "se"]].tolist() == pytest.approx([fit.params[by], fit.bse[by]])


def test_degrees_of_freedom_follow_their_definition():
    rng = np.random.default_rng(0)
    design = np.c_[np.ones(15), np.arange(15) < 4, rng.normal(size=15)]
    residual_maker = np.eye(15) - design @ np.linalg.pinv(design)
    factor = residual_maker * np.linalg.pinv(design)[1] / np.sqrt(np.diag(residual_maker))
    values = np.linalg.eigvalsh(factor.T @ factor)
    (found,) = Regression(design).effects(rng.normal(size=(15, 1)), [1], 0.05)
    assert found.df == pytest.approx(values.sum() ** 2 / (values**2).sum())


def test_permuted_labels_are_rejected_about_one_time_in_twenty(cohort):
    adata, rng, tables = cohort.copy(), np.random.default_rng(0), []
    for _ in range(200):
        adata.obs["shuffled"] = rng.permutation(adata.obs["case"])
        tables.append(ml.tl.compare(adata, by="shuffled"))
    table = pd.concat(tables)
    assert (table["p_value"] < 0.05).groupby(table["measure"]).mean().between(0.025, 0.075).all()


def test_groups_baselines_and_numbers(example):
    def described(**options):
        table = ml.tl.compare(example, **options)
        return table[["group", "baseline"]].drop_duplicates().to_numpy().tolist()

    assert described(by="group") == [["case", "control"]]
    assert described(by="group", baseline="case") == [["control", "case"]]
    assert described(by="GROUP") == [["case", "control"]]
    assert described(by="plate") == [["", ""]]
    assert described(by="plate", categorical="plate", baseline=2) == [["1", "2"], ["3", "2"]]
    table = ml.tl.compare(example, by="plate", categorical="plate")
    np.testing.assert_allclose(table["effect"], table["mean"] - table["baseline_mean"], atol=1e-12)


def test_incomplete_samples_are_left_out_by_name(example, caplog):
    example.X[0] = np.nan
    example.obs.loc["sim04", "age"] = np.nan
    ml.run(example, "blood-epic")
    table = ml.tl.compare(example, by="group", covariates="age")
    complete = example[~example.obs_names.isin(["sim01", "sim04"])]
    pd.testing.assert_frame_equal(table, ml.tl.compare(complete, by="group", covariates="age"))
    assert "without 'age': sim04" in caplog.text
    assert "without estimates: sim01" in caplog.text


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        (0, {"by": "gruop"}, "Did you mean 'group'.*age, plate"),
        (0, {"by": "extra"}, "'extra' is '0' in all 24"),
        (0, {"by": "group", "baseline": "ctrl"}, "Did you mean 'control'"),
        (0, {"by": "age", "baseline": 0}, "numeric, so it has no baseline"),
        (0, {"by": "age", "covariates": ["age"]}, "both the variable compared and a covariate"),
        (["a"] * 12 + ["b"] * 11 + ["lone"], {"by": "extra"}, "only one sample: lone"),
        (["a", "b", "B"] * 8, {"by": "extra"}, "differ only in case or spacing: B, b"),
        (
            ["x", "y"] * 12,
            {"by": "group", "covariates": ["age", "extra"]},
            "'extra' is collinear with group,",
        ),
        (
            12 * np.arange(24.0) ** 1.5 + 3,
            {"by": "group", "covariates": ["age", "extra"]},
            "collinear with age,",
        ),
        ([*map(str, range(23)), ">89"], {"by": "group", "covariates": "extra"}, "'>89' for sample sim24"),
        ([*map(str, range(23)), "Inf"], {"by": "group", "covariates": "extra"}, "'Inf' for sample sim24"),
        ([f"id{n}" for n in range(24)], {"by": "group", "covariates": "extra"}, "23 of them for 'extra'"),
        (np.nan, {"by": "extra"}, "Only 0 of 24 samples"),
    ],
)
def test_a_bad_design_is_named(example, extra, options, message):
    example.obs["extra"] = extra
    with pytest.raises(ml.InputError, match=message):
        ml.tl.compare(example, **options)


def test_the_command_takes_columns_from_a_sheet(example, tmp_path):
    out, sheet = tmp_path / "out", tmp_path / "sheet.csv"
    example.obs = example.obs.assign(group=["=1+1", "control"] * 12).rename(columns={"age": "age, years"})
    example.obs[::-1].to_csv(sheet, index_label="sample")
    command("run", "example", "-o", out)
    with pytest.raises(ml.InputError, match="--samples"):
        command("compare", out, "--by", "group")
    text = command("compare", out, "--by", "group", "--covariates", "age, years", "--samples", sheet)
    found, expected = (
        pd.read_csv(io.StringIO(text)),
        ml.tl.compare(example, by="group", covariates="age, years"),
    )
    assert set(found["group"]) == {"'=1+1"}
    pd.testing.assert_frame_equal(
        found.drop(columns="group"), expected.drop(columns="group"), check_dtype=False
    )
