"""Composition between groups, or along a numeric variable."""

import logging
from collections.abc import Sequence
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
from methylod.datamodel.results import Result
from methylod.datamodel.study import Study, study_of
from methylod.errors import InputError, listed
from methylod.fitting import stored
from methylod.options import ALPHA, KEY, check_alpha

log = logging.getLogger("methylod")

MOST_NEAR_ZERO = 0.5
_ROUNDING = 1e-9

Rows = dict[str, np.ndarray]


class _Measure(NamedTuple):
    """Samples x names. Where `raw` is the same in all samples compared, there is nothing to test."""

    names: list[str]
    values: np.ndarray
    raw: np.ndarray
    censored: np.ndarray


def _measures(result: Result, usable: np.ndarray) -> dict[str, _Measure]:
    """The measures that each sample has a value of."""
    estimates, lineages, pooled = result.estimates, result.lineages, result.pooled_lineages
    names, fractions = list(estimates.estimate), estimates.estimate.to_numpy()[usable]
    censored, chosen = (
        ~estimates.detected.to_numpy(bool)[usable],
        lineages.estimate.columns.get_indexer(pooled),
    )
    sums, found = lineages.estimate.to_numpy()[usable][:, chosen], lineages.detected.to_numpy(bool)[usable]
    measures = {
        "proportion": _Measure(names, fractions, fractions, censored),
        "lineage": _Measure(pooled, sums, sums, ~found[:, chosen]),
    }
    # The logarithm of a type that is mostly near 0 shows how noisy the arrays are, and spreads to every CLR.
    least = stored.stand_ins(result)
    clear = np.flatnonzero((fractions < least).mean(axis=0) <= MOST_NEAR_ZERO)
    if rare := [name for k, name in enumerate(names) if k not in clear]:
        log.info("Left out of the centred log-ratios, since mostly near 0: %s.", listed(rare, 30))
    if len(clear) > 1:
        positive = np.maximum(fractions, least)[:, clear]
        measures["clr"] = _Measure([names[k] for k in clear], clr(positive), positive, censored[:, clear])
    return measures


def _group_means(values: np.ndarray, design: Design) -> np.ndarray:
    """Groups x columns, the baseline first. For a numeric variable, NaN and then the mean of all."""
    if design.groups is None:
        return np.array([np.full(values.shape[1], np.nan), values.mean(axis=0)])
    members = design.groups.codes == np.arange(len(design.groups.categories))[:, None]
    return members @ values / members.sum(axis=1, keepdims=True)


def _blanked(effect: Effect, blank: np.ndarray, value: float) -> Rows:
    columns = {name: np.where(blank, np.nan, part) for name, part in effect._asdict().items()}
    return columns | {"effect": np.where(blank, value, effect.effect)}


def _differences(measure: _Measure, design: Design, n_columns: int, alpha: float) -> list[Rows]:
    """For each column of the variable, the rows of the outcomes that vary."""
    varies = np.ptp(measure.raw, axis=0) > _ROUNDING
    names, values, raw = np.array(measure.names, object), measure.values[:, varies], measure.raw[:, varies]
    if not varies.all():
        log.info("Left out, since the same in every sample: %s.", listed(names[~varies]))
    means, censored, found = _group_means(values, design), measure.censored.mean(axis=0)[varies], []
    for at, effect in enumerate(design.regression.effects(values, list(range(1, n_columns + 1)), alpha), 1):
        compared = raw if design.groups is None else raw[np.isin(design.groups.codes, [0, at])]
        described = {
            "name": names[varies],
            "mean": means[at],
            "baseline_mean": means[0],
            "censored": censored,
        }
        found.append(described | _blanked(effect, np.ptp(compared, axis=0) <= _ROUNDING, 0.0))
    return found


def _fold_changes(result: Result, usable: np.ndarray, design: Design, alpha: float) -> list[Rows]:
    """For each column of the variable, the rows of the ratios."""
    definitions, cell_types = result.definitions("ratios"), list(result.proportions)
    fractions, sides = result.proportions.to_numpy()[usable], np.zeros((2, len(cell_types), len(definitions)))
    for at, text in enumerate(definitions.values()):
        for side, members in zip(sides, sides_of(text, cell_types), strict=True):
            side[members, at] = 1
    shares = None if design.groups is None else np.bincount(design.groups.codes)[1:] / len(fractions)
    typical = np.flatnonzero(usable)[:: 1 + len(fractions) // 1000]
    covariance = np.nan_to_num(result.covariance[typical]).mean(axis=0)
    effects = log_fold_changes(design.regression, shares, fractions, sides, covariance, alpha)

    levels = _group_means(fractions, design) @ sides
    least = np.where(sides, stored.stand_ins(result)[:, None], np.inf).min(axis=1, keepdims=True)
    absent = (levels <= _ROUNDING).any(axis=0) | (levels < least).all(axis=0)
    means = np.log(np.divide(levels[0], levels[1], out=np.full(absent.shape, np.nan), where=~absent))
    censored = result.ratios.censored[list(definitions)].to_numpy(bool)[usable].mean(axis=0)
    names, found = np.array(list(definitions), object), []
    for at, effect in enumerate(effects, 1):
        blank = absent[0] | absent[at] | np.isnan(effect.effect)
        if blank.any():
            log.info(
                "No fold change, since a group lacks a side, or nearly lacks both: %s.", listed(names[blank])
            )
        described = {"name": names, "mean": means[at], "baseline_mean": means[0], "censored": censored}
        found.append(described | _blanked(effect, blank, np.nan))
    return found


def _table(by: str, design: Design, found: dict[str, list[Rows]]) -> pd.DataFrame:
    """The rows of each measure and column of the variable, ordered by that column."""
    parts = [rows for of_column in zip(*found.values(), strict=True) for rows in of_column]
    columns = {name: np.concatenate([rows[name] for rows in parts]) for name in parts[0]}
    column, measure = np.divmod(
        np.arange(len(parts)).repeat([len(rows["name"]) for rows in parts]), len(found)
    )
    if design.groups is None:
        about = {"group": "", "baseline": "", "n": len(design.matrix), "n_baseline": np.nan}
    else:
        names, sizes = np.array(design.groups.categories, object), np.bincount(design.groups.codes)
        about = {
            "group": names[1 + column],
            "baseline": names[0],
            "n": sizes[1 + column],
            "n_baseline": sizes[0],
        }
    fdr, measures = np.empty(len(measure)), np.array(list(found), object)[measure]
    for at in range(len(found)):
        fdr[measure == at] = benjamini_hochberg(columns["p_value"][measure == at])
    with np.errstate(over="ignore"):
        folds = {
            name: np.where(measures == "log_ratio", np.exp(columns[source]), np.nan)
            for name, source in {
                "fold_change": "effect",
                "fold_lower": "lower",
                "fold_upper": "upper",
            }.items()
        }
    numbers = {name: columns[name] for name in ("mean", "baseline_mean", *Effect._fields)}
    rest = {"fdr": fdr, "censored": columns["censored"]}
    return pd.DataFrame(
        {"measure": measures, "name": columns["name"], "by": by} | about | numbers | rest | folds
    )


def compared(adata: AnnData, study: Study, alpha: float = ALPHA, key: str = KEY) -> pd.DataFrame:
    """The table of `compare`, for a study that has been set up."""
    result, (usable, design, _) = Result(adata, key), study
    by = design.owners[1]
    n_columns, measures = design.owners[1:].count(by), _measures(result, usable)
    if not (np.ptp(measures["proportion"].values, axis=0) > _ROUNDING).any():
        raise InputError("Every sample has the same composition, so there is nothing to compare.")
    found = {name: _differences(measure, design, n_columns, alpha) for name, measure in measures.items()}
    return _table(by, design, found | {"log_ratio": _fold_changes(result, usable, design, alpha)})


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
