"""Judge both error models on every real data set, and write docs/validation.md.

python validation/validate.py
"""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from anndata import AnnData
from donors import TABLES, held_out_mixtures, panels, table
from jinja2 import StrictUndefined, Template
from judge import Case, laboratory_mixtures, means_only, product, scores, uniform

import methylod as ml
from methylod.fitting.calibrated import fitted_constants

HERE = Path(__file__).resolve().parent
SPLITS, EACH, SEED = 200, 10, 1
BRAIN_SPLITS, BRAIN_EACH = 1000, 4
CALIBRATED = product()
FIGURES = ["95% intervals cover", "False detections", "Detected", "Width", "Score"]
PANELS = {panel.name: panel for panel in panels()}


def markdown(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figures(found: dict[str, float]) -> list[str]:
    pairs = [("covered", "n"), ("false_detections", "absent"), ("true_detections", "present")]
    counts = [
        f"{found[part]:,}/{found[whole]:,} ({100 * found[part] / found[whole]:.1f}%)" for part, whole in pairs
    ]
    return [*counts, f"{100 * found['width']:.1f}", f"{100 * found['interval_score']:.2f}"]


def as_means(cases: Iterable[Case]) -> list[Case]:
    return [(means_only(reference), mixtures) for reference, mixtures in cases]


@cache
def held_out(name: str, most: int | None = None, blood: bool = False) -> list[Case]:
    # A split of two types has only two distinct blanks, so those panels need many more splits.
    splits, each = (SPLITS, EACH) if PANELS[name].is_blood else (BRAIN_SPLITS, BRAIN_EACH)
    return list(held_out_mixtures(PANELS[name], most=most, blood=blood, splits=splits, each=each, seed=SEED))


def laboratory() -> Iterator[list[str]]:
    houseman, salas = ([case] for case in laboratory_mixtures().values())
    stated = product(model="published", donor_precision=150)
    runs = [
        ("Houseman, arrays", "calibrated", CALIBRATED, houseman),
        ("Houseman, arrays", "published", product(model="published"), houseman),
        ("Houseman, means", "calibrated", CALIBRATED, as_means(houseman)),
        ("Houseman, means", "uniform", uniform, houseman),
        ("Salas, means", "calibrated", CALIBRATED, salas),
        ("Salas, means", "published, donor precision 150", stated, salas),
        ("Salas, means", "uniform", uniform, salas),
    ]
    for data, model, judged, cases in runs:
        yield [data, model, *figures(scores(judged, cases, 0.04))]


def donors() -> Iterator[list[str]]:
    for name in PANELS:
        for most in (None, 5, 3, 2):
            arrays = f"at most {most} a type" if most else "all arrays"
            yield [name, f"calibrated, {arrays}", *figures(scores(CALIBRATED, held_out(name, most)))]
        yield [name, "calibrated, means only", *figures(scores(CALIBRATED, as_means(held_out(name))))]
        published = product(model="published", n=2000)
        yield [name, "published, all arrays", *figures(scores(published, held_out(name)[:50]))]


def blood_like() -> Iterator[list[str]]:
    for name in (name for name, panel in PANELS.items() if panel.is_blood):
        cases = held_out(name, blood=True)
        yield [name, "calibrated, all arrays", *figures(scores(CALIBRATED, cases))]
        yield [name, "calibrated, means only", *figures(scores(CALIBRATED, as_means(cases)))]
        yield [name, "uniform", *figures(scores(uniform, cases))]


def other_methods() -> Iterator[list[str]]:
    houseman, salas = laboratory_mixtures().values()
    sets = {
        "Houseman mixtures": [houseman],
        "Salas mixtures": [salas],
        "Houseman donors": held_out("Houseman, 5 types")[:100],
    }
    for method in ("weighted", "rpc", "cbs"):
        for name, cases in sets.items():
            yield [name, method, *figures(scores(product(method=method), cases))]


def degraded() -> Iterator[list[str]]:
    rng = np.random.default_rng(SEED)
    changes = {
        "none": lambda betas: betas,
        "half of the CpGs missing": lambda betas: np.where(rng.random(betas.shape) < 0.5, np.nan, betas),
        "noise of 0.05": lambda betas: rng.normal(betas, 0.05).clip(0, 1),
        "betas compressed to 0.06 + 0.88 beta": lambda betas: 0.06 + 0.88 * betas,
    }
    for name, change in changes.items():
        cases = [
            (reference, mixtures.copy()) for reference, mixtures in as_means(held_out("Houseman, 5 types"))
        ]
        for _, mixtures in cases:
            mixtures.X = change(mixtures.X)
        yield [name, *figures(scores(CALIBRATED, cases))]


def twelve_types() -> Iterator[list[str]]:
    limits = ml.tl.limits(
        "epidish-blood12-epic", composition={"Neu": 0.58}, precision=5000, donor_precision=150
    )
    calibrated, published = (rows.set_index("cell_type") for _, rows in limits.groupby("model"))
    for name, row in calibrated.sort_values("abundance", ascending=False).iterrows():
        values = [row.abundance, row.lob, row.lod, row.loq, published.lob[name], published.lod[name]]
        yield [name, *(f"{100 * value:.2f}" for value in values)]


def whole_blood() -> Iterator[list[str]]:
    houseman = laboratory_mixtures()["Houseman"][0]
    sets = [
        ("Houseman cohort", "houseman2012/hnscc_beta", houseman, None),
        ("Houseman whole bloods", "houseman2012/whole_blood_controls_beta", houseman, None),
        ("Liu", "liu2013/beta", "epidish-blood7", 150),
    ]
    for name, betas, reference, stated in sets:
        for model in ("calibrated", "published"):
            adata = AnnData(table(betas).T)
            ml.run(adata, reference, model=model, donor_precision=stated if model == "published" else None)
            rows, detected = ml.get.estimates(adata), adata.obsm["proportions_detected"].sum()
            counts = ", ".join(f"{cell_type} {count}" for cell_type, count in detected.items())
            yield [name, model, adata.n_obs, f"{100 * (rows.upper - rows.lower).mean():.1f}", counts]


if __name__ == "__main__":
    os.environ.setdefault("METHYLOD_DATA", str(TABLES.parent / "downloads"))
    logging.getLogger("methylod").setLevel(logging.ERROR)
    limit_names = ["Type", "Usual abundance", "LoB", "LoD", "LoQ", "Published LoB", "Published LoD"]
    page = Template(
        (HERE / "validation.md.jinja").read_text(), undefined=StrictUndefined, keep_trailing_newline=True
    )
    text = page.render(
        constants=fitted_constants(),
        splits=SPLITS,
        each=EACH,
        brain_splits=BRAIN_SPLITS,
        brain_each=BRAIN_EACH,
        laboratory=markdown(["Mixtures, reference", "Model", *FIGURES], laboratory()),
        donors=markdown(["Panel", "Model", *FIGURES], donors()),
        blood_like=markdown(["Panel", "Model", *FIGURES], blood_like()),
        methods=markdown(["Data", "Method", *FIGURES], other_methods()),
        degraded=markdown(["Change", *FIGURES], degraded()),
        twelve_types=markdown(limit_names, twelve_types()),
        whole_blood=markdown(
            ["Data", "Model", "Samples", "Width", "Samples in which each type is detected"], whole_blood()
        ),
    )
    (HERE.parent / "docs" / "validation.md").write_text(text)
