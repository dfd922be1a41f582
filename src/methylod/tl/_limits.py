"""A reference's limits of blank, detection and quantification."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import parallel
from methylod.core.errors import published
from methylod.core.errors.calibrated import ErrorModel
from methylod.core.errors.limit_search import Limits
from methylod.core.errors.simulator import Noise
from methylod.core.estimators.registry import Estimator
from methylod.datamodel.composition import composition_of
from methylod.datamodel.probes import canonical
from methylod.datamodel.reference import Reference
from methylod.datamodel.samples import check_usable
from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io.probe_lists import read_probes
from methylod.io.sheets.sample_sheets import Table
from methylod.options import (
    ALPHA,
    BETA,
    CONCENTRATION,
    SEED,
    Constraint,
    Method,
    Model,
    check_range,
)
from methylod.references._load import ReferenceLike, load
from methylod.references.known_mixtures import refuse_lone_truth
from methylod.tl._fit_precision import fit_precision
from methylod.tl.settings import Rng, Settings, calibrated_model, seed_of

log = logging.getLogger("methylod")


def limits_frame(
    reference: Reference, model: Model, values: np.ndarray, abundance: np.ndarray
) -> pd.DataFrame:
    """The `limits.csv` form, from one row of `Limits` per type."""
    table = pd.DataFrame(values, columns=Limits._fields).assign(abundance=abundance)
    return pd.concat([pd.DataFrame({"cell_type": reference.cell_types, "model": model}), table], axis=1)


def calibrated_limits(
    model: ErrorModel, found: np.ndarray, settings: Settings, shares: np.ndarray
) -> np.ndarray:
    lob, lod, loq = model.typical_limits(shares, found, settings.alpha, settings.beta)
    return np.column_stack([lob, lod, 0 * lob, 0 * lod, loq])  # Nothing is drawn: no Monte Carlo error.


def can_simulate(reference: Reference, settings: Settings) -> bool:
    """Whether the published model's limits can stand beside the calibrated ones."""
    has_donors = reference.has_arrays or settings.donor_precision is not None
    possible = has_donors and settings.measurement(reference) is not None
    if not possible and (settings.precision or settings.donor_precision):
        log.warning(
            "The stated precision is unused: it is for the published model, which needs both precisions."
        )
    return possible


def noise_of(reference: Reference, settings: Settings) -> Noise:
    between_donors, measurement = settings.between_donors(reference), settings.measurement(reference)
    if measurement is None:
        raise InputError(
            "The published model needs the measurement precision. Pass --precision (5000 is typical), or "
            "known mixtures with --mixtures and --truth."
        )
    return Noise(reference.library, between_donors, *measurement)


def with_precision(reference: Reference, mixtures: AnnData | Table | None, truth: Table | None) -> Reference:
    refuse_lone_truth(mixtures, truth)
    return reference if mixtures is None else fit_precision(reference, mixtures, truth=truth)


def found_among(reference: Reference, probes: Iterable[str] | PathLike | None) -> np.ndarray:
    """Which of the library's CpGs are among `probes`; they must be enough to deconvolve."""
    found = canonical(reference.probes).isin(
        canonical(reference.probes if probes is None else read_probes(probes))
    )
    check_usable(reference, found)
    return found


def limits(
    reference: ReferenceLike,
    *,
    model: Model = "calibrated",
    composition: Mapping[str, float] | None = None,
    blank: str | Sequence[str] | None = None,
    probes: Iterable[str] | PathLike | None = None,
    method: Method | Estimator = "cp",
    constraint: Constraint = "at-most-one",
    alpha: float = ALPHA,
    beta: float = BETA,
    concentration: float = CONCENTRATION,
    n: int | None = None,
    precision: float | None = None,
    donor_precision: float | None = None,
    mixtures: AnnData | Table | None = None,
    truth: Table | None = None,
    exact: bool = False,
    step: float | None = None,
    rng: Rng = SEED,
    threads: int | None = None,
) -> pd.DataFrame:
    """Each cell type's LoB, LoD and LoQ, the Monte Carlo errors of the first two, and its abundance.

    An absent type is estimated above its LoB with probability `alpha`. At the LoD, it is estimated at or
    below the LoB with probability `beta`. At the LoQ, the error is 20% of the fraction. A limit of 1 is never
    reached. The calibrated model adds the published model's rows wherever those can be computed.

    Parameters
    ----------
    composition
        Typical fractions by cell type. The calibrated model defaults to adult blood, or to equal shares for
        other tissues. The published model defaults to the paper's random backgrounds.
    blank
        Types that are absent, or low, together; only they are reported. By default, each type in turn.
    probes
        The CpGs that will be measured, if not the whole library: names, or a text file that lists them.
    concentration, n, precision, donor_precision, mixtures, truth
        For the published model (Bell-Glenn et al. 2023): the Dirichlet's concentration, the number of
        mixtures, stated Beta precisions, or known mixtures from which `fit_precision` takes the first.
    exact, step
        For the published model: draw every beta, and walk up to the LoD in steps. The authors' scripts are
        `n=100, exact=True, step=0.0005`.
    """
    settings = Settings(
        method, constraint, model, alpha, beta, concentration, n, precision, donor_precision, seed_of(rng)
    )
    check_range("step", step, 1e-5, 0.1)
    reference = with_precision(load(reference), mixtures, truth)
    found, shares = found_among(reference, probes), composition_of(reference, composition)
    n_types = len(shares)
    blank = [blank] if isinstance(blank, str) else blank
    rare = list(range(n_types)) if blank is None else sorted(set(reference.positions(blank)))
    if blank is not None and not 0 < len(rare) < n_types:
        raise InputError(
            f"Name between 1 and {n_types - 1} blank cell types; the others make up the mixtures."
        )
    tables = []
    if model == "calibrated":
        background = shares + 1e-9
        background[[] if blank is None else rare] = 0
        values = calibrated_limits(
            calibrated_model(reference), found, settings, background / background.sum()
        )
        tables.append(limits_frame(reference, model, values, shares).iloc[rare])
    if model == "published" or can_simulate(reference, settings):
        noise = noise_of(reference.subset(reference.probes[found]), settings)
        experiment = settings.experiment(None if composition is None else shares + 1e-9, exact, step)
        values = np.full((n_types, len(Limits._fields)), np.nan)
        with parallel.using(threads):
            values[rare] = published.limits(noise, experiment, None if blank is None else rare)
        tables.append(limits_frame(reference, "published", values, shares).iloc[rare])
    return pd.concat(tables, ignore_index=True)
