"""Change, repeatability and comparisons.

Simulated data in a warm process. `change` has 25,000 pairs, and `run` their 50,000 samples. statsmodels fits
as many HC2 regressions as `compare` reports, on ready-made outcomes; for pairs it is given their differences.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import statsmodels.api as sm
from anndata import AnnData
from harness import Row, allocated, best_of
from simulated import mixtures, purified

import methylod as ml


def study(reference: ml.Reference, n: int, missing: float = 0.0) -> AnnData:
    adata = mixtures(reference, n, missing)
    adata.obs["subject"], adata.obs["visit"] = [f"P{i // 2}" for i in range(n)], np.arange(n) % 2
    adata.obs["age"] = np.random.default_rng(0).uniform(20, 80, n)
    ml.run(adata, reference)
    return adata


def regressions(design: np.ndarray, n_outcomes: int) -> float:
    outcomes = np.random.default_rng(0).random((n_outcomes, len(design)))
    return best_of(lambda: [sm.OLS(y, design).fit(cov_type="HC2").conf_int() for y in outcomes], budget=1)


def rows() -> Iterator[Row]:
    for n_cpgs, n_types, missing in [(600, 6, 0.0), (600, 6, 0.005), (1200, 12, 0.0)]:
        reference = purified(n_cpgs, n_types)
        adata, shape = study(reference, 50_000, missing), f"{n_cpgs:,} CpGs, {n_types} types"
        shape += f", {missing:.1%} missing" if missing else ""
        run = best_of(partial(ml.run, adata, reference), 3)
        change = best_of(partial(ml.tl.change, adata, subject="subject", time="visit"), 3)
        yield Row(f"`tl.change`, {shape}", change, "`ml.run`", run, target=1)
        yield Row(f"`get.repeatability`, {shape}", best_of(partial(ml.get.repeatability, adata), 3))

    for n in (100, 10_000):
        adata = study(reference, n)
        compare = partial(ml.tl.compare, adata, by="visit", covariates="age")
        peer = regressions(sm.add_constant(adata.obs[["visit", "age"]].to_numpy()), len(compare()))
        yield Row(f"`tl.compare`, {n:,} samples", best_of(compare), "statsmodels", peer, target=2)
    paired = partial(ml.tl.compare, adata, by="visit", covariates=["age", "subject"])
    peer = regressions(sm.add_constant(adata.obs["age"].to_numpy()[::2]), len(paired()))
    yield Row("`tl.compare`, 5,000 pairs", best_of(paired), "statsmodels", peer, megabytes=allocated(paired))
