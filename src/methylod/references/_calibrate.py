"""Calibrating a reference on a laboratory's controls."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import parallel
from methylod.datamodel.controls import ControlSet
from methylod.datamodel.reference import Reference
from methylod.datamodel.samples import DEPTH, Samples
from methylod.datamodel.truth import with_lineages
from methylod.errors import InputError, listed
from methylod.fitting.calibration import FEWEST_CONTROLS, Calibration
from methylod.fitting.settings import Settings
from methylod.io import read_truth
from methylod.io.sheets.sample_sheets import Table
from methylod.references._load import ReferenceLike, load
from methylod.references.known_mixtures import passed_qc, with_truth

log = logging.getLogger("methylod")

MOST_CONTROLS, MOST_TYPES = 20_000, 40


def _known(
    names: pd.Index, usable: np.ndarray, cell_types: list[str], truth: Table
) -> tuple[pd.DataFrame, np.ndarray]:
    """The controls' truths, and the types that each of their columns sums."""
    table, members = with_lineages(read_truth(truth, samples=names), cell_types)
    table = table[usable].dropna(how="all")
    table = table.loc[:, [len(members[name]) < len(cell_types) for name in table]]
    scarce = table.columns[table.count() < FEWEST_CONTROLS]
    if len(scarce) == table.shape[1]:
        raise InputError(
            f"A calibration needs {FEWEST_CONTROLS} controls with a known fraction of one cell type, and "
            f"{max(table.count(), default=0)} of the {len(names):,} samples have one. Add controls, or check "
            f"that the truth names them as the betas do ({listed(names, 3)})."
        )
    if len(scarce):
        log.warning("Fewer than %d controls have %s, which is left out.", FEWEST_CONTROLS, listed(scarce))
    table = table.drop(columns=scarce).dropna(how="all")
    return table, np.array([np.isin(np.arange(len(cell_types)), members[name]) for name in table], float)


def with_controls(
    reference: Reference, mixtures: AnnData | Table, truth: Table | None, layer: str | None = None
) -> Reference:
    """The reference with the controls' betas and truths. They are judged when it is first used."""
    if len(reference.cell_types) > MOST_TYPES:
        raise InputError(
            f"{reference.name} has {len(reference.cell_types)} cell types, and at most {MOST_TYPES} can be "
            "calibrated. Merge some of them first."
        )
    adata, truth = with_truth(reference, mixtures, truth)
    samples = Samples(adata, reference, layer)
    table, sums = _known(samples.names, passed_qc(adata), reference.cell_types, truth)
    if len(table) > MOST_CONTROLS:
        raise InputError(
            f"The truth names {len(table):,} controls, and at most {MOST_CONTROLS:,} are taken. Keep a "
            "random few thousand of its rows; more would hardly change the calibration."
        )
    if len(table) < len(samples.names):
        log.info("%d of the %d samples have a truth, and are the controls.", len(table), len(samples.names))
    if reference.controls is not None:
        log.warning("These controls replace those that %s was calibrated on.", reference.name)
    if "optimization" in reference.adata.uns:
        log.warning(
            "The CpGs of %s were chosen on known mixtures. Calibrate it on other ones, since the errors of "
            "those mixtures are too small.",
            reference.name,
        )
    rows = samples.names.get_indexer(table.index)
    depth = samples.depth(rows)
    controls = AnnData(samples.betas(rows), layers={} if depth is None else {DEPTH: depth})
    return Reference(ControlSet(controls, table, sums).added_to(reference.adata))


def calibrate(
    reference: ReferenceLike,
    *,
    mixtures: AnnData | Table,
    truth: Table | None = None,
    layer: str | None = None,
    threads: int | None = None,
) -> Reference:
    """The reference, calibrated on a laboratory's controls.

    `ml.run`, `ml.tl.deconvolve` and `ml.tl.limits` then correct for the bias that the controls showed, and
    give the errors that are left. The correction fades for a sample that is unlike the controls. A control
    that disagrees with the rest is named and left out. The reference keeps the controls' names, truths and
    betas at its own CpGs, so share it only as you would share those.

    Parameters
    ----------
    reference
        Anything that `ml.references.load` takes.
    mixtures
        The betas of three or more controls: known mixtures, blanks, or bloods with a cell count. Samples that
        have no truth are ignored, so this may be the whole cohort.
    truth
        Their known fractions or percentages; by default `mixtures.obsm["truth"]`. A column is a cell type or
        a lineage, such as lymphocytes. Types may be lacking and cells may be empty.
    layer
        The layer of `mixtures` that holds the betas, if not `X`.
    threads
        The number of threads; by default one a core.

    Returns
    -------
    A new reference. Its `adata.uns["calibration"]` has the held-out `accuracy` before and after, a row for
    each of the `controls`, and a `summary`, all for the default estimator.

    Examples
    --------
    >>> import methylod as ml
    >>> controls = ml.datasets.example()
    >>> calibrated = ml.references.calibrate("blood-epic", mixtures=controls)
    >>> calibrated.adata.uns["calibration"]["accuracy"]["measure"].tolist()[-1]
    'all'
    """
    with parallel.using(threads):
        calibrated = with_controls(load(reference), mixtures, truth, layer)
        assert calibrated.controls is not None
        calibration = Calibration(calibrated, calibrated.controls, Settings())
        calibration.announce()
    calibrated.adata.uns["calibration"] = calibration.record
    return calibrated
