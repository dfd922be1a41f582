"""The other Python functions.

Simulated data with 12 cell types, in a warm process; "small" is 24 samples x 300 CpGs and "large" 10,000 x
1,200. Plots include drawing to a PNG. Memory is what the call allocates. Most of these have no peer.
"""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from anndata import AnnData
from bench_ewas import cohort
from harness import Row, allocated, best_of, scratch
from matplotlib.figure import Figure
from simulated import mixtures, purified

import methylod as ml
from methylod.datamodel import h5ad
from methylod.io.csv_output import write_csv

Work = Callable[[], object]
GETTERS = ("proportions", "ratios", "lineages", "counts", "qc", "covariance", "limits", "coverage")


def drawn(plot: Callable[..., object], *data: object, **options: object) -> Work:
    def work() -> None:
        figure = Figure()
        plot(*data, ax=figure.subplots(), **options)
        figure.savefig(io.BytesIO())

    return work


def of_results(adata, reference) -> dict[str, Work]:
    folder, rng = scratch(), np.random.default_rng(0)
    adata.obs = adata.obs.assign(
        case=np.arange(adata.n_obs) % 2, age=rng.uniform(20, 80, adata.n_obs), wbc=6.5
    )
    ml.tl.deconvolve(adata, reference, method="weighted", key_added="weighted")
    ml.run(adata, reference)
    h5ad.save(adata, folder / "result.h5ad", "result")
    write_csv(adata.obsm["truth"].rename_axis("sample"), folder / "truth.csv")
    write_csv(adata.obs.assign(cell_type="NK").rename_axis("sample"), folder / "sheet.csv")
    plots = ("composition", "estimates", "fit_quality", "against_truth", "bland_altman")
    return {
        "tl.lineages": lambda: ml.tl.lineages(adata),
        "tl.ratios": lambda: ml.tl.ratios(adata),
        "tl.counts": lambda: ml.tl.counts(adata, wbc="wbc"),
        "tl.covariates": lambda: ml.tl.covariates(adata),
        "tl.evaluate": lambda: ml.tl.evaluate(adata),
        "tl.agreement": lambda: ml.tl.agreement(adata),
        "tl.compare_methods": lambda: ml.tl.compare_methods(adata, key=["proportions", "weighted"]),
        "tl.to_obs": lambda: ml.tl.to_obs(adata),
        "tl.regress_out": lambda: ml.tl.regress_out(adata, copy=True),
        "get.estimates": lambda: ml.get.estimates(adata),
        "get, the other eight": lambda: [getattr(ml.get, name)(adata) for name in GETTERS],
        "io.read_sheet": lambda: ml.io.read_sheet(folder / "sheet.csv"),
        "io.join_sheet": lambda: ml.io.join_sheet(AnnData(obs=adata.obs[[]]), folder / "sheet.csv"),
        "io.read_result": lambda: ml.io.read_result(folder / "result.h5ad"),
        "io.read_truth": lambda: ml.io.read_truth(folder / "truth.csv"),
        "io.read_labels": lambda: ml.io.read_labels(folder / "sheet.csv"),
        "report.write": lambda: ml.report.write(adata, folder / "report.html"),
        **{f"pl.{name}": drawn(getattr(ml.pl, name), adata) for name in plots},
        "pl.trajectories": drawn(ml.pl.trajectories, adata, time="age"),
        "pl.boxplot": drawn(ml.pl.boxplot, adata, by="case"),
        "pl.forest": drawn(ml.pl.forest, ml.tl.compare(adata, by="case")),
        "report.write, by group": lambda: ml.report.write(adata, folder / "report.html", by="case"),
    }


def of_references(reference, n: int) -> dict[str, Work]:
    known, path = ml.tl.simulate(reference, n=24), scratch() / "reference.h5ad"
    reference.save(path)
    write_csv(reference.means.rename_axis("cpg"), table := scratch() / "means.csv")
    searched = ml.references.optimize(reference, mixtures=known[:6].copy(), search="idol", size=200)
    return {
        "Reference.save": lambda: reference.save(path),
        "io.read_means": lambda: ml.io.read_means(table),
        "references.load": lambda: ml.references.load(path),
        "references.summary": lambda: ml.references.summary(reference),
        "tl.limits": lambda: ml.tl.limits(reference),
        "tl.design": lambda: ml.tl.design(
            reference, merge={"B": ["Bnv", "Bmem"]}, probes=reference.probes[::2]
        ),
        "tl.fit_precision": lambda: ml.tl.fit_precision(reference, known),
        "tl.simulate": lambda: ml.tl.simulate(reference, n=n),
        "pl.limits": drawn(ml.pl.limits, reference, cell_type="NK"),
        "pl.detection": drawn(ml.pl.detection, reference),
        "pl.idol_trace": drawn(ml.pl.idol_trace, searched),
        "pl.library": drawn(ml.pl.library, reference),
    }


def of_layers(adata, reference) -> dict[str, Work]:
    """The library in two steps: with its T cells pooled, and then split by a library of those alone."""
    finer = ["CD4mem", "CD8mem", "CD4nv", "CD8nv", "Treg"]
    coarse = reference.means.drop(columns=finer).assign(T=reference.means[finer].mean(axis=1))
    load = partial(ml.references.load, coarse, refine={"T": reference.means[finer]})
    layered, samples = load(), AnnData(adata.X, obs=adata.obs[[]], var=adata.var[[]])
    return {
        "references.load, in layers": load,
        "tl.deconvolve, in layers": lambda: ml.tl.deconvolve(samples, layered),
        "run, in layers": lambda: ml.run(samples, layered),
        "tl.limits, in layers": lambda: ml.tl.limits(layered),
    }


def of_ewas() -> dict[str, Work]:
    betas, _, fractions = cohort(50, 200_000, 7)
    table = ml.tl.ewas(betas, by="x", proportions=fractions)
    return {"pl.qq": drawn(ml.pl.qq, table), "pl.volcano": drawn(ml.pl.volcano, table)}


def timed(works: dict[str, Work], size: str) -> Iterator[Row]:
    for name, work in works.items():
        function, comma, how = name.partition(",")
        label = f"`{function}`{comma}{how}, {size}"
        yield Row(label, best_of(work, 3, budget=0.5), megabytes=allocated(work))


def rows() -> Iterator[Row]:
    for size, n, n_cpgs in [("small", 24, 300), ("large", 10_000, 1200)]:
        reference = purified(n_cpgs, 12, seed=3)
        adata = mixtures(reference, n)
        yield from timed(of_results(adata, reference), size)
        yield from timed(of_references(reference, n), size)
        yield from timed(of_layers(adata, reference), size)
    yield from timed(of_ewas(), "200,000 CpGs")
    yield from timed({"references.catalogue": ml.references.catalogue}, "whole")
    yield from timed({"datasets.example": ml.datasets.example}, "whole")
