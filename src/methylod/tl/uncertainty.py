"""Each sample's intervals and limits, under either model."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from methylod.core.errors import bootstrap, published
from methylod.core.errors.limit_search import Limits
from methylod.core.errors.simulator import Noise
from methylod.core.estimators.hierarchy import Uncertainty, nested_fractions, nested_uncertainty
from methylod.core.estimators.projection import widening
from methylod.datamodel.composition import composition_of
from methylod.datamodel.reference import Reference
from methylod.tl._deconvolve import Fit, Stage
from methylod.tl._limits import calibrated_limits, can_simulate, limits_frame, noise_of
from methylod.tl.settings import Settings, calibrated_model


def _blank_uncertainty(stage: Stage) -> Uncertainty:
    n, n_types = stage.fractions.shape
    return Uncertainty._make([*np.full((4, n, n_types), np.nan), np.full((n, n_types, n_types), np.nan)])


def _fill(whole: Iterable[np.ndarray], rows: np.ndarray, parts: Iterable[np.ndarray]) -> None:
    for out, part in zip(whole, parts, strict=True):
        out[rows] = part


def _measured(stage: Stage) -> Reference:
    return stage.reference.subset(stage.reference.probes[stage.samples.found])


def _calibrated(stage: Stage, settings: Settings) -> tuple[Uncertainty, pd.DataFrame]:
    reference, error = stage.reference, _blank_uncertainty(stage)
    model = calibrated_model(reference)

    def of_block(rows: np.ndarray, betas: np.ndarray) -> None:
        _fill(error, rows, model.uncertainty(betas, stage.fractions[rows], settings.alpha, settings.beta))

    stage.samples.in_blocks(of_block, "Computing intervals", stage.fitted)
    shares = composition_of(reference)
    tables = [
        limits_frame(
            reference, "calibrated", calibrated_limits(model, stage.samples.found, settings, shares), shares
        )
    ]
    if can_simulate(reference, settings):
        values = published.limits(noise_of(_measured(stage), settings), settings.experiment())
        tables.append(limits_frame(reference, "published", values, shares))
    return error, pd.concat(tables)


def _resampler(reference: Reference, settings: Settings, semiparametric: bool) -> bootstrap.Resampler:
    if semiparametric or not reference.has_arrays:
        return bootstrap.semiparametric(
            reference.library, settings.between_donors(reference), settings.seed, settings.estimate
        )
    picks = bootstrap.pick_donors(reference.labels, settings.n_draws, settings.seed)
    if settings.method == "cp":
        return bootstrap.donors_by_gram(reference.filled_arrays, picks, settings.constraint)
    return bootstrap.donors(reference.filled_arrays, picks, settings.estimate)


def bootstrap_intervals(stage: Stage, settings: Settings, semiparametric: bool) -> Uncertainty:
    """The published intervals and joint error; the limits stay NaN."""
    error, rows, found = _blank_uncertainty(stage), stage.fitted, stage.samples.found
    resample = _resampler(_measured(stage), settings, semiparametric)
    for block, parts in bootstrap.intervals(
        resample,
        lambda block: stage.samples.betas(rows[block]).compress(found, axis=1),
        stage.fractions[rows].shape,
        settings.n_draws,
        settings.alpha,
    ):
        _fill((error.lower, error.upper, error.covariance), rows[block], parts)
    return error


def _published(stage: Stage, settings: Settings, semiparametric: bool) -> tuple[Uncertainty, pd.DataFrame]:
    reference, rows, found = _measured(stage), stage.fitted, stage.samples.found
    error = bootstrap_intervals(stage, settings, semiparametric)
    factors, precisions = np.ones(stage.fractions.shape), np.ones(len(stage.fractions))

    def of_block(block: np.ndarray, betas: np.ndarray) -> None:
        betas = betas.compress(found, axis=1)
        factors[block] = widening(reference.library, betas)
        precisions[block] = published.residual_precision(reference.library, betas, stage.fractions[block])

    stage.samples.in_blocks(of_block, "Measuring residuals", rows)
    if settings.measurement(reference) is not None:
        typical = own = published.limits(noise_of(reference, settings), settings.experiment())
    elif len(rows):
        noise = Noise(reference.library, settings.between_donors(reference), np.empty(0))
        own = published.limits_by_precision(noise, settings.experiment(), precisions[rows])
        typical = np.median(own, axis=0)
    else:
        typical = own = np.full((len(reference.cell_types), len(Limits._fields)), np.nan)
    _fill((error.lob, error.lod), rows, ((own[..., limit] * factors[rows]).clip(max=1) for limit in (0, 1)))
    return error, limits_frame(reference, "published", typical, composition_of(reference))


def uncertainty_of(fit: Fit, settings: Settings, semiparametric: bool) -> tuple[Uncertainty, pd.DataFrame]:
    """The per-sample uncertainty of a fit, and the table of its references' limits."""

    def of_stage(stage: Stage) -> tuple[Uncertainty, pd.DataFrame]:
        if settings.model == "calibrated":
            return _calibrated(stage, settings)
        return _published(stage, settings, semiparametric)

    (error, table), fractions = of_stage(fit.main), fit.main.fractions
    names = fit.main.reference.cell_types
    for parent, stage in fit.refinements:
        fine_error, fine_table = of_stage(stage)
        error = nested_uncertainty(fractions, error, stage.fractions, fine_error, parent)
        # The fine limits are shares of the parent, so they are scaled by its median fraction.
        scaled = fine_table.select_dtypes("number") * pd.Series(fractions[:, parent]).median()
        table = pd.concat([table[table["cell_type"] != names[parent]], fine_table.assign(**scaled)])
        names = names[:parent] + names[parent + 1 :] + stage.reference.cell_types
        fractions = nested_fractions(fractions, stage.fractions, parent)
    for part in error:
        part[np.isnan(fractions[:, 0])] = np.nan
    return error, table.set_axis(np.arange(len(table)).astype(str))
