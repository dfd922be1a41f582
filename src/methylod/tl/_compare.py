"""Composition between groups, or along a numeric variable."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.core.stats.compositions import clr
from methylod.core.stats.fold_changes import log_fold_changes
from methylod.core.stats.regression import Effect, benjamini_hochberg
from methylod.datamodel.batches import joined
from methylod.datamodel.design_matrix import Design
from methylod.datamodel.lineages import sides_of
from methylod.datamodel.results import Result, Snapshot
from methylod.datamodel.study import Study, study_of
from methylod.errors import InputError, listed
from methylod.fitting import stored
from methylod.options import ALPHA, KEY, check_alpha

log = logging.getLogger("methylod")

MOST_NEAR_ZERO = 0.5
_ROUNDING = 1e-9

Rows = dict[str, np.ndarray]


class _Outcomes(NamedTuple):
    """One row an outcome. Where `raw` is the same in all samples compared, there is nothing to test."""

    measure: np.ndarray
    name: np.ndarray
    values: np.ndarray
    raw: np.ndarray
    censored: np.ndarray


def _rows_of(frame: pd.DataFrame, usable: np.ndarray) -> np.ndarray:
    """Columns x usable samples."""
    return np.ascontiguousarray(frame.to_numpy().T if usable.all() else frame.to_numpy().T[:, usable])


def _outcomes(result: Result, usable: np.ndarray, least: np.ndarray) -> _Outcomes:
    """The measures that each sample has a value of, without those that never vary."""
    estimates, lineages = result.estimates, result.lineages
    fractions, types = _rows_of(estimates.estimate, usable), estimates.estimate.columns.to_numpy(object)
    pooled = lineages.estimate.columns.isin(result.pooled_lineages)
    sums, lineage_names = (
        _rows_of(lineages.estimate, usable)[pooled],
        lineages.estimate.columns.to_numpy(object),
    )
    censored, of_sums = (1 - _rows_of(each.detected, usable).mean(axis=1) for each in (estimates, lineages))
    measures = {
        "proportion": (types, fractions, fractions, censored),
        "lineage": (lineage_names[pooled], sums, sums, of_sums[pooled]),
    }
    # The logarithm of a type that is mostly near 0 shows how noisy the arrays are, and spreads to every CLR.
    clear = (fractions < least[:, None]).mean(axis=1) <= MOST_NEAR_ZERO
    if not clear.all():
        log.info("Left out of the centred log-ratios, since mostly near 0: %s.", listed(types[~clear], 30))
    if clear.sum() > 1:
        positive = np.maximum(fractions[clear], least[clear, None])
        measures["clr"] = types[clear], clr(positive.T).T, positive, censored[clear]
    labels = np.array(list(measures), object).repeat([len(parts[0]) for parts in measures.values()])
    found = _Outcomes(labels, *map(np.concatenate, zip(*measures.values(), strict=True)))

    varies = np.ptp(found.raw, axis=1) > _ROUNDING
    if not varies.any():
        raise InputError("Every sample has the same composition, so there is nothing to compare.")
    if varies.all():
        return found
    log.info("Left out, since the same in every sample: %s.", listed((labels + " " + found.name)[~varies]))
    return _Outcomes._make(part[varies] for part in found)


def _group_means(values: np.ndarray, design: Design) -> np.ndarray:
    """Groups x columns, the baseline first. For a numeric variable, NaN and then the mean of all."""
    if design.groups is None:
        return np.array([np.full(values.shape[1], np.nan), values.mean(axis=0)])
    members = design.groups.codes == np.arange(len(design.groups.categories))[:, None]
    return (members / members.sum(axis=1, keepdims=True)) @ values


def _tested(effect: Effect, blank: np.ndarray, value: float) -> Rows:
    """The columns of a test; where it is `blank`, only an effect of `value`."""
    columns = {name: np.where(blank, np.nan, part) for name, part in effect._asdict().items()}
    return columns | {"effect": np.where(blank, value, effect.effect)}


def _differences(outcomes: _Outcomes, design: Design, alpha: float) -> Iterator[Rows]:
    """The outcomes' rows, for each group but the baseline, or for the slope."""
    means = _group_means(outcomes.values.T, design)
    described = {"measure": outcomes.measure, "name": outcomes.name, "censored": outcomes.censored}
    for at, effect in enumerate(
        design.regression.effects(outcomes.values.T, [*range(1, len(means))], alpha), 1
    ):
        constant = np.zeros(len(outcomes.name), bool)
        if design.groups is not None and len(means) > 2:
            constant = np.ptp(outcomes.raw[:, np.isin(design.groups.codes, [0, at])], axis=1) <= _ROUNDING
        yield described | {"mean": means[at], "baseline_mean": means[0]} | _tested(effect, constant, 0.0)


def _fold_changes(result: Result, study: Study, least: np.ndarray, alpha: float) -> Iterator[Rows]:
    """The ratios' rows, for each group but the baseline, or for the slope."""
    (usable, design, _), definitions = study, result.definitions("ratios")
    fractions, cell_types = _rows_of(result.proportions, usable).T, list(result.proportions)
    sides = np.zeros((2, len(cell_types), len(definitions)))
    for at, text in enumerate(definitions.values()):
        for side, members in zip(sides, sides_of(text, cell_types), strict=True):
            side[members, at] = 1
    shares = None if design.groups is None else np.bincount(design.groups.codes)[1:] / len(fractions)
    typical = np.flatnonzero(usable)[:: 1 + len(fractions) // 1000]
    covariance = np.nan_to_num(result.covariance[typical].mean(axis=0))
    effects = log_fold_changes(design.regression, shares, fractions, sides, covariance, alpha)

    levels = _group_means(fractions, design) @ sides
    near_zero = levels < np.where(sides, least[:, None], np.inf).min(axis=1, keepdims=True)
    absent = (levels <= _ROUNDING).any(axis=0) | near_zero.all(axis=0)
    means = np.log(np.divide(levels[0], levels[1], out=np.full(absent.shape, np.nan), where=~absent))
    names, censored = np.array(list(definitions), object), result.ratios.censored
    described = {"measure": np.full(len(names), "log_ratio", object), "name": names}
    described["censored"] = _rows_of(censored, usable).mean(axis=1)[censored.columns.get_indexer(names)]
    for at, effect in enumerate(effects, 1):
        blank = absent[0] | absent[at] | np.isnan(effect.effect)
        if blank.any():
            log.info(
                "No fold change, since a group lacks a side, or nearly lacks both: %s.", listed(names[blank])
            )
        yield described | {"mean": means[at], "baseline_mean": means[0]} | _tested(effect, blank, np.nan)


def _compared_groups(design: Design, group: np.ndarray) -> dict[str, object]:
    """The columns that say who is compared, for rows about the numbered groups."""
    if design.groups is None:
        return {"group": "", "baseline": "", "n": len(design.matrix), "n_baseline": np.nan}
    names, sizes = np.array(design.groups.categories, object), np.bincount(design.groups.codes)
    return {"group": names[group], "baseline": names[0], "n": sizes[group], "n_baseline": sizes[0]}


def compared(adata: AnnData, study: Study, alpha: float = ALPHA, key: str = KEY) -> pd.DataFrame:
    """The table of `compare`, for a study that has been set up."""
    result, design = Snapshot(adata, key), study.design
    least = stored.stand_ins(result)
    differences = _differences(_outcomes(result, study.usable, least), design, alpha)
    by_group = list(zip(differences, _fold_changes(result, study, least, alpha), strict=True))
    found = {
        name: np.concatenate([rows[name] for two in by_group for rows in two]) for name in by_group[0][0]
    }

    measure = found["measure"]
    fdr, group = np.empty(len(measure)), np.arange(1, len(by_group) + 1).repeat(len(measure) // len(by_group))
    for name in set(measure):
        fdr[measure == name] = benjamini_hochberg(found["p_value"][measure == name])
    table = {"measure": measure, "name": found["name"], "by": design.owners[1]} | _compared_groups(
        design, group
    )
    table |= {name: found[name] for name in ("mean", "baseline_mean", *Effect._fields)}
    table |= {"fdr": fdr, "censored": found["censored"]}
    with np.errstate(over="ignore"):
        for name, source in {"fold_change": "effect", "fold_lower": "lower", "fold_upper": "upper"}.items():
            table[name] = np.where(measure == "log_ratio", np.exp(found[source]), np.nan)
    return pd.DataFrame(table)


def compare(
    adata: AnnData | Sequence[AnnData],
    *,
    by: str,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    baseline: object | None = None,
    keep_flagged: bool = False,
    alpha: float = ALPHA,
    key: str = KEY,
) -> pd.DataFrame:
    """Regress the results of `ml.run` on a column of `obs`: one row per outcome and group.

    Each outcome is fitted by least squares on `by` and the covariates, with HC2 standard errors and
    Bell-McCaffrey degrees of freedom. `effect` is a group's adjusted difference from the baseline, or the
    slope per unit of a numeric variable. The measures are:

    - "proportion" and "lineage": fractions, as estimated.
    - "clr": centred log-ratios of the types, without those that are near 0 in most samples.
    - "log_ratio": the natural logarithm of the ratio of a group's mean numerator to its mean denominator, so
      zeros need no stand-in. `fold_change` is exp(effect). Its interval allows for the reference's bias too.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`, or a list of such batches, run with one reference and method.
    by, covariates
        Columns of `obs`. Text and columns with two values are groups; other numbers are numeric. For paired
        samples, the subject is a covariate.
    categorical
        Those among them whose numbers name groups, such as plates or subjects.
    baseline
        The group to compare with. By default one called control, healthy or the like, or else the first.
    keep_flagged
        Use samples that fit poorly too. By default they are named and left out.
    alpha
        1 minus the intervals' level.
    key
        The name of the results in `obsm`.

    Returns
    -------
    pandas.DataFrame
        `measure, name, by, group, baseline, n, n_baseline`; the unadjusted `mean` and `baseline_mean`;
        `effect, se, lower, upper, df, p_value`; `fdr`, by Benjamini-Hochberg within a measure; `censored`,
        the share of samples not above their limit; and for ratios `fold_change, fold_lower, fold_upper`. An
        outcome that is constant in both groups has no p-value.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    >>> adata.obs["group"] = ["case", "control"] * 12
    >>> table = ml.tl.compare(adata, by="group")
    >>> table.query("measure == 'log_ratio'")["name"].tolist()
    ['NLR', 'LMR', 'CD4_CD8']

    References
    ----------
    Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear regression with multi-stage
    samples. Survey Methodology 28, 169-181.
    """
    check_alpha(alpha)
    if isinstance(adata, Sequence):
        adata = joined({f"batch {number}": batch for number, batch in enumerate(adata, 1)}, key)
    study = study_of(
        adata,
        by=by,
        covariates=covariates,
        categorical=categorical,
        baseline=baseline,
        keep_flagged=keep_flagged,
        key=key,
    )
    return compared(adata, study, alpha, key)
