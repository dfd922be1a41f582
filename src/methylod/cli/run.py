"""The commands that estimate proportions."""

import hashlib
import logging
import os
import shutil
from typing import Annotated

from typer import Option

from methylod import parallel
from methylod.cli import arguments as a
from methylod.cli.app import app
from methylod.cli.inputs import load_input
from methylod.cli.outputs import COUNTS, FILES, write_results
from methylod.files import cache_folder, refuse_overwrite
from methylod.options import ALPHA, BETA, CONCENTRATION, MIN_DEPTH, SEED

log = logging.getLogger("methylod")


@app.command()
def run(
    source: a.Input,
    output: a.OutputFolder,
    reference: a.AutomaticReference = None,
    refine: a.Refine = None,
    method: a.Method = "cp",
    constraint: a.Constraint = "at-most-one",
    model: a.Model = "calibrated",
    alpha: a.Alpha = ALPHA,
    beta: a.Beta = BETA,
    concentration: a.Concentration = CONCENTRATION,
    n: a.Draws = None,
    precision: a.Precision = None,
    donor_precision: a.DonorPrecision = None,
    mixtures: a.Mixtures = None,
    truth: a.Truth = None,
    semiparametric: Annotated[
        bool,
        Option("--semiparametric", help="Published model: bootstrap from fitted Betas, not from donors."),
    ] = False,
    ratio: Annotated[
        list[str] | None,
        Option(metavar="NAME=A+B/C", help="A further ratio of cell types or lineages; can be repeated."),
    ] = None,
    wbc: Annotated[
        str | None, Option(metavar="COLUMN", help="The sheet's white-cell counts; adds counts.csv.")
    ] = None,
    scale: a.Scale = "beta",
    samples: a.Samples = None,
    mask: a.Mask = True,
    layer: a.Layer = None,
    manifest: a.Manifest = None,
    coordinates: a.Coordinates = None,
    min_depth: a.MinDepth = MIN_DEPTH,
    scheduler: a.Scheduler = None,
    seed: a.Seed = SEED,
    threads: a.Threads = None,
) -> None:
    """Proportions with intervals, detection limits, QC and a report."""
    finer_names, ratios = a.assignments(refine, "--refine"), a.assignments(ratio, "--ratio")
    inputs = [source, reference, *finer_names.values(), mixtures, truth, samples, manifest, coordinates]
    refuse_overwrite([output / name for name in (FILES if wbc is None else [*FILES, COUNTS])], inputs)
    checkpoint = (
        cache_folder() / "checkpoints" / hashlib.sha256(os.fsencode(output.resolve())).hexdigest()[:16]
    )
    with parallel.using(threads):
        adata, chosen, finer = load_input(
            source, reference, finer_names, scale=scale, samples=samples, mask=mask, layer=layer,
            manifest=manifest, coordinates=coordinates, min_depth=min_depth, scheduler=scheduler,
            checkpoint=checkpoint,
        )  # fmt: skip
        from methylod.tl import _run

        _run.run(
            adata, chosen, method=method, constraint=constraint, refine=finer, model=model, alpha=alpha,
            beta=beta, concentration=concentration, n=n, precision=precision, donor_precision=donor_precision,
            mixtures=mixtures, truth=truth, semiparametric=semiparametric, ratios=ratios, wbc=wbc, rng=seed,
        )  # fmt: skip
        write_results(adata, output)
    shutil.rmtree(checkpoint, ignore_errors=True)
    log.info("Wrote the results of %d samples to %s.", adata.n_obs, output)


@app.command()
def deconvolve(
    source: a.Input,
    reference: a.AutomaticReference = None,
    refine: a.Refine = None,
    method: a.Method = "cp",
    constraint: a.Constraint = "at-most-one",
    scale: a.Scale = "beta",
    samples: a.Samples = None,
    mask: a.Mask = True,
    layer: a.Layer = None,
    manifest: a.Manifest = None,
    coordinates: a.Coordinates = None,
    min_depth: a.MinDepth = MIN_DEPTH,
    scheduler: a.Scheduler = None,
    threads: a.Threads = None,
) -> None:
    """Proportions only, as CSV on stdout."""
    with parallel.using(threads):
        adata, chosen, finer = load_input(
            source, reference, a.assignments(refine, "--refine"), scale=scale, samples=samples, mask=mask,
            layer=layer, manifest=manifest, coordinates=coordinates, min_depth=min_depth, scheduler=scheduler,
        )  # fmt: skip
        from methylod import get, tl

        tl.deconvolve(adata, chosen, method=method, constraint=constraint, refine=finer)
    a.print_table(get.proportions(adata))
