"""The error rates, power and corrections of the EWAS. Prints the tables of docs/study-methods.md.

python validation/ewas_figures.py [permutations]
"""

import logging
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from donors import table
from scipy import stats

import methylod as ml

RATE = 0.05
TESTS = {"Adjusted": ml.tl.ewas, "By type": ml.tl.cell_type_ewas}


def cohort(name: str) -> AnnData:
    """Real bloods, with their proportions in `obsm["fractions"]` and their covariates in `uns`."""
    if name == "houseman2012":
        # The proportions come from every other CpG, and the EWAS is of the rest.
        reference = ml.references.build(ml.datasets.houseman2012("purified")[:, ::2].copy(), select="all")
        adata = ml.tl.deconvolve(ml.datasets.houseman2012("cohort"), reference, copy=True)
        fractions, betas, obs = ml.get.proportions(adata), adata[:, 1::2].to_df(), adata.obs
    else:
        fractions = table(f"{name}/estimated_fractions")
        betas, obs = (
            table(f"{name}/beta").T.loc[fractions.index],
            table(f"{name}/samples").loc[fractions.index],
        )
    covariates = {"liu2013_cohort": ["age", "sexF"], "tserel2015": ["age"], "houseman2012": ["ageCtr"]}[name]
    return AnnData(betas, obs=obs, obsm={"fractions": fractions}, uns={"covariates": covariates})


def relabelled(adata: AnnData, n: int, cases: float | None, rng: np.random.Generator) -> AnnData:
    """n random samples with a random `x`: two groups, or skewed numbers if `cases` is None."""
    chosen = adata[rng.permutation(adata.n_obs)[:n]].copy()
    chosen.obs["x"] = rng.lognormal(size=n) if cases is None else (np.arange(n) < cases * n).astype(int)
    return chosen


def analyse(adata: AnnData, test: str, errors: str = "robust") -> pd.DataFrame:
    options = {
        "covariates": adata.uns["covariates"],
        "proportions": adata.obsm["fractions"],
        "errors": errors,
    }
    found = TESTS[test](adata, by="x", **options)
    return found if "cell_type" in found else found.assign(cell_type="all")


def false_alarms(
    adata: AnnData, n: int, cases: float | None, test: str, errors: str, repeats: int
) -> pd.DataFrame:
    """For each type, the share of analyses of random labels that have a hit, by `fdr` and by any `lfsr`."""
    rng, least = np.random.default_rng(0), []
    for _ in range(repeats):
        found = analyse(relabelled(adata, n, cases, rng), test, errors)
        least.append(found.filter(["fdr", "lfsr"]).groupby(found["cell_type"].astype(str)).min())
    return (pd.concat(least) <= RATE).groupby(level=0).mean()


def noisier_cases(n: int, errors: str, repeats: int) -> float:
    """The share of analyses with a hit, at 500 simulated CpGs where 15% of samples have twice the noise."""
    rng, obs = np.random.default_rng(0), pd.DataFrame({"x": np.arange(n) < 0.15 * n}).rename(index=str)
    fractions, least = pd.DataFrame(rng.dirichlet([30, 9, 5, 4], n), obs.index), []
    for _ in range(repeats):
        betas = 0.5 + 0.02 * (1 + obs.to_numpy()) * rng.standard_normal((n, 500))
        least.append(
            ml.tl.ewas(AnnData(betas, obs), by="x", proportions=fractions, errors=errors)["fdr"].min()
        )
    return np.mean(np.array(least) <= RATE)


def power(adata: AnnData, cases: float, test: str, repeats: int) -> pd.DataFrame:
    """The share found, by type, of effects of 3 to 6 classical errors put into a tenth of the CpGs."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(repeats):
        study = relabelled(adata, adata.n_obs, cases, rng)
        study.X = 0.5 + (study.X - 0.5) / 10  # Makes room for the effects, and changes no test.
        weights = study.obsm["fractions"] if test == "By type" else np.ones((study.n_obs, 1))
        se = analyse(study, test, "classical")["se"].to_numpy().reshape(-1, study.n_vars)
        is_true = np.arange(study.n_vars) % 10 == rng.integers(10)
        effects = se * is_true * rng.uniform(3, 6, se.shape) * rng.choice([-1, 1], se.shape)
        study.X = study.X + study.obs[["x"]].to_numpy() * (np.asarray(weights) @ effects)
        tables = {errors: analyse(study, test, errors) for errors in ("classical", "robust")}
        hits = pd.DataFrame({errors: found["fdr"] <= RATE for errors, found in tables.items()})
        shares.append(hits.set_axis(tables["robust"]["cell_type"].astype(str))[np.tile(is_true, len(se))])
    return pd.concat(shares).groupby(level=0).mean()


def against_sorted_cells() -> pd.DataFrame:
    """Old against young in the bloods of Tserel et al., judged by the same people's sorted CD4 cells."""
    samples, bloods = table("tserel2015/samples").query("tissue == 'CD4'"), cohort("tserel2015")
    cells, is_young = table("tserel2015/beta").T.loc[samples.index], samples["age_group"] == "Young"
    truth = (cells[~is_young].mean() - cells[is_young].mean()).to_numpy()
    is_seen = stats.ttest_ind(cells[~is_young], cells[is_young]).pvalue < RATE
    rows = {}
    for name, errors, effect, rate in (
        ("CellDMC's test", "classical", "effect", "fdr"),
        ("Shrunk", "robust", "shrunk_effect", "lfsr"),
    ):
        found = ml.tl.cell_type_ewas(
            bloods, by="age_group", baseline="Young", proportions=bloods.obsm["fractions"], errors=errors
        ).query("cell_type == 'CD4T'")
        is_hit = found[rate].to_numpy() <= RATE
        confirmed = is_hit & is_seen & (found[effect].to_numpy() * truth > 0)
        correlation = np.corrcoef(found[effect], truth)[0, 1]
        rows[name] = {"correlation": correlation, "hits": is_hit.sum(), "confirmed": confirmed.sum()}
    return pd.DataFrame(rows).T


def one_type_only(adata: AnnData, n: int, cell_type: str, size: float, repeats: int) -> pd.Series:
    """Hits by lfsr, when a tenth of the CpGs of real bloods get a simulated effect in one type."""
    rng, counts = np.random.default_rng(0), []
    for _ in range(repeats):
        study = relabelled(adata, n, 0.5, rng)
        effects = size * (np.arange(study.n_vars) % 10 == 0) * np.where(study.X.mean(axis=0) > 0.5, -1, 1)
        effects *= rng.choice([1, -0.5], len(effects))
        study.X = study.X + np.outer(study.obsm["fractions"][cell_type] * study.obs["x"], effects)
        hits = analyse(study, "By type").assign(truth=np.tile(effects, study.obsm["fractions"].shape[1]))
        hits = hits[hits["lfsr"] <= RATE]
        is_own, agrees = hits["cell_type"] == cell_type, hits["shrunk_effect"] * hits["truth"] > 0
        counts.append([(is_own & agrees).sum(), (is_own & ~agrees).sum(), (~is_own).sum()])
    return pd.Series(np.sum(counts, axis=0), ["right", "wrong in that type", "in other types"])


def confounded(n: int, every: int = 1, noise: float = 0.04, seed: int = 0) -> AnnData:
    """Simulated bloods, deconvolved on 150 noisy CpGs. Cases differ in composition, and in nothing else."""
    rng, arrays = np.random.default_rng(seed), table("salas2018_purified/purified_beta").T
    means = arrays.groupby(table("salas2018_purified/purified_samples")["cell_type"]).mean()
    library = rng.choice(means.std().nlargest(1500).index, 150, replace=False)
    means = means.loc[:, means.columns.isin(library) | (np.arange(means.shape[1]) % every == 0)]
    usual = pd.Series({"Bcell": 0.06, "CD4T": 0.15, "CD8T": 0.09, "Mono": 0.07, "NK": 0.06, "Neu": 0.57})
    is_case = np.arange(n) % 2
    shifted = np.where(is_case[:, None], usual * [0.7, 0.7, 0.7, 1, 0.7, 1.2], usual)
    fractions = rng.gamma(60 * shifted)
    betas = (fractions / fractions.sum(axis=1, keepdims=True) @ means.loc[usual.index]).to_numpy(np.float32)
    spread = np.where(means.columns.isin(library), noise, 0.01).astype(np.float32)
    betas = (betas + spread * rng.standard_normal(betas.shape, np.float32)).clip(0, 1)
    adata = AnnData(betas, obs=pd.DataFrame({"x": is_case}).rename(index=str), var=means.T[[]])
    ml.tl.deconvolve(adata, ml.Reference.from_means(means[library].T))
    adata.var["in_library"] = adata.var_names.isin(library)
    return adata


def correction(adata: AnnData) -> dict[str, float]:
    """False hits outside the library, and how much the correction widens the errors."""
    plain, corrected = (
        ml.tl.ewas(adata, by="x", correct=correct)[~adata.var["in_library"].to_numpy()]
        for correct in (False, True)
    )
    hits = {"plain": (plain["fdr"] <= RATE).sum(), "corrected": (corrected["fdr"] <= RATE).sum()}
    return hits | {"wider": (corrected["se"] / plain["se"]).median() - 1}


def _null_rows(repeats: int) -> Iterator[str]:
    yield "| Cohort | Samples | Cases | Adjusted | By type | Worst type | By lfsr | limma | CellDMC |"
    yield "|---" * 9 + "|"
    for name, designs in {
        "liu2013_cohort": [(658, 0.5), (658, 0.15), (100, 0.5), (100, 0.15), (100, None)],
        "houseman2012": [(184, 0.5), (100, 0.15)],
        "tserel2015": [(97, 0.5), (97, 0.15)],
    }.items():
        adata = cohort(name)
        for n, cases in designs:
            (adjusted, typed), (plain, celldmc) = (
                [false_alarms(adata, n, cases, test, errors, repeats) for test in TESTS]
                for errors in ("robust", "classical")
            )
            shares = [adjusted["fdr"].mean(), typed["fdr"].mean(), typed["fdr"].max(), typed["lfsr"].mean()]
            cells = [f"{share:.1%}" for share in [*shares, plain["fdr"].mean(), celldmc["fdr"].mean()]]
            labels = [
                name[:-4].partition("2")[0].title(),
                str(n),
                "numeric" if cases is None else f"{cases:.0%}",
            ]
            yield f"| {' | '.join(labels + cells)} |"


def main(repeats: int = 200) -> None:
    logging.getLogger("methylod").setLevel(logging.ERROR)
    liu = cohort("liu2013_cohort")
    print(against_sorted_cells().round(2), end="\n\n")
    for cases in (0.5, 0.15):
        for test in TESTS:
            found = power(liu, cases, test, repeats // 8)
            ratios = (found["robust"] / found["classical"]).round(2).to_dict()
            print(f"Power, {cases:.0%} cases, {test}: {found.mean().round(3).to_dict()}; by type {ratios}")
    hits = {
        (n, name, size): one_type_only(liu, n, name, size, repeats // 20)
        for n in (658, 150)
        for name in ("Neu", "CD4T", "Mono", "Bcell")
        for size in (0.05, 0.15)
    }
    print(pd.DataFrame(hits).T, pd.DataFrame(hits).sum(axis=1), sep="\n", end="\n\n")
    for n, noise in ((5000, 0.04), (5000, 0.08), (500, 0.04), (100, 0.04)):
        print(
            f"Correction, {n} samples, noise {noise}:",
            pd.Series(correction(confounded(n, noise=noise))).to_dict(),
        )
    for n in (100, 658):
        shares = {errors: f"{noisier_cases(n, errors, repeats):.1%}" for errors in ("robust", "classical")}
        print(f"Noisier cases, {n} samples:", shares)
    for row in _null_rows(repeats):
        print(row, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
