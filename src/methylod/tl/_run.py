"""The main job: proportions, intervals, detection limits, QC and ratios."""

from collections.abc import Mapping
from dataclasses import fields

from anndata import AnnData

from methylod import parallel
from methylod.core.estimators.registry import Estimator
from methylod.datamodel import results
from methylod.io.sheets.sample_sheets import Table
from methylod.options import ALPHA, BETA, CONCENTRATION, KEY, SEED, Constraint, Method, Model
from methylod.references._load import ReferenceLike
from methylod.tl import derived
from methylod.tl._deconvolve import Fit, reference_for, target_of
from methylod.tl._limits import with_precision
from methylod.tl.settings import Rng, Settings, seed_of
from methylod.tl.uncertainty import uncertainty_of


def run(
    adata: AnnData,
    reference: ReferenceLike | None = None,
    *,
    method: Method | Estimator = "cp",
    constraint: Constraint = "at-most-one",
    refine: Mapping[str, ReferenceLike] | None = None,
    model: Model = "calibrated",
    alpha: float = ALPHA,
    beta: float = BETA,
    concentration: float = CONCENTRATION,
    n: int | None = None,
    precision: float | None = None,
    donor_precision: float | None = None,
    mixtures: AnnData | Table | None = None,
    truth: Table | None = None,
    semiparametric: bool = False,
    ratios: Mapping[str, str] | None = None,
    wbc: str | None = None,
    layer: str | None = None,
    key_added: str = KEY,
    copy: bool = False,
    rng: Rng = SEED,
    threads: int | None = None,
) -> AnnData | None:
    """`ml.tl.deconvolve`, and for every estimate a 1 - alpha interval, a LoB, a LoD and a detection call.

    Lineage sums and ratios are added too. Read the results with `ml.get`. A sample's results do not depend on
    the other samples.

    Parameters
    ----------
    model
        "calibrated" has the errors of real held-out donors, and needs no further settings. "published" is
        Bell-Glenn et al. 2023: simulated limits and a bootstrap over donors.
    alpha, beta, concentration, precision, donor_precision, mixtures, truth
        As in `ml.tl.limits`. With neither a precision nor mixtures, the published model takes one precision
        per sample from its residuals.
    n
        The published model's number of mixtures and of bootstrap draws.
    semiparametric
        Draw the bootstrap's libraries from fitted Beta distributions, as is always done for means alone.
    ratios
        Further ratios, as in `ml.tl.ratios`: `{"B_T": "B/T"}`.
    wbc
        The column of `obs` with white-cell counts, for `ml.tl.counts`.
    """
    settings = Settings(
        method, constraint, model, alpha, beta, concentration, n, precision, donor_precision, seed_of(rng)
    )
    with parallel.using(threads):
        fit = Fit(
            adata,
            with_precision(reference_for(adata, reference), mixtures, truth),
            refine,
            settings.estimate,
            layer,
        )
        derived.check_requests(adata, fit.cell_types, ratios, wbc)
        error, limits = uncertainty_of(fit, settings, semiparametric)
    target = target_of(adata, copy)
    parameters = {field.name: getattr(settings, field.name) for field in fields(settings)}
    fit.store(target, key_added, parameters | {"semiparametric": semiparametric})
    parts = {name: fit.frame(getattr(error, name)) for name in ("lower", "upper", "lob", "lod")}
    parts |= {"detected": fit.frame(fit.fractions > error.lob), "covariance": error.covariance}
    parts["unlabelled"] = fit.fractions.copy()
    results.store(target, key_added, parts, {"limits": limits})
    derived.lineages(target, key=key_added)
    derived.ratios(target, custom=ratios, key=key_added)
    if wbc is not None:
        derived.counts(target, wbc=wbc, key=key_added)
    return target if copy else None
