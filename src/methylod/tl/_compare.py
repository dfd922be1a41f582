"""Composition between groups, or along a numeric variable."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control

from methylod.core.stats.compositions import clr
from methylod.core.stats.ratios import replaced
from methylod.datamodel import results, variables
from methylod.datamodel.design_matrix import design_of
from methylod.datamodel.results import Result
from methylod.errors import InputError, listed
from methylod.options import ALPHA, KEY, check_alpha
from methylod.tl._covariates import ever_detected

log = logging.getLogger("methylod")


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _usable(adata: AnnData, table: pd.DataFrame, key: str) -> np.ndarray:
    """Which samples have estimates and every column."""
    gaps = table.isna().set_axis([f"'{name}'" for name in table], axis=1)
    gaps["estimates"] = Result(adata, key).proportions.isna().any(axis=1)
    for name, lacking in gaps.items():
        if lacking.any():
            log.warning(
                "Left out %d samples without %s: %s.", lacking.sum(), name, listed(table.index[lacking], 4)
            )
    usable = ~gaps.any(axis=1).to_numpy()
    if usable.sum() < 3:
        raise InputError(
            f"Only {usable.sum()} of {len(usable):,} samples have estimates and {listed(table.columns)}. "
            "A comparison needs at least 3."
        )
    if poor := (Result(adata, key).qc["status"][usable] == results.POOR_FIT).sum():
        log.info("%d of the samples compared have the status %s.", poor, results.POOR_FIT)
    return usable


def _outcomes(adata: AnnData, key: str, usable: np.ndarray) -> tuple[pd.DataFrame, pd.Series]:
    """Samples x (measure, name), and the share of each that is below its limit."""
    result = Result(adata, key)
    estimates, lineages, ratios = result.estimates, result.lineages, result.ratios

    fractions, detected, pooled = (
        estimates.estimate[usable],
        estimates.detected[usable],
        result.pooled_lineages,
    )
    seen, censored = ever_detected(detected, "log-ratios"), ratios.censored[usable]
    values = {"proportion": fractions, "lineage": lineages.estimate[usable][pooled]}
    below = {"proportion": ~detected, "lineage": ~lineages.detected[usable], "clr": ~detected}
    if len(seen) > 1:
        positive = replaced(fractions[seen].to_numpy(), estimates.lob[usable][seen].to_numpy())
        values["clr"] = pd.DataFrame(clr(positive), fractions.index, seen)
    if len(always := censored.columns[censored.all().to_numpy(dtype=bool)]):
        log.info("Left out, since censored in every sample: %s.", listed(always))
    values["log_ratio"], below["log_ratio"] = np.log(ratios.estimate[usable].drop(columns=always)), censored
    outcomes = pd.concat(values, axis=1)
    varies = np.ptp(outcomes.to_numpy(), axis=0) > 1e-9
    if not varies.any():
        raise InputError("Every sample has the same composition, so there is nothing to compare.")
    if not varies.all():
        log.info(
            "Left out, since the same in every sample: %s.", listed(map(" ".join, outcomes.columns[~varies]))
        )
    return outcomes.loc[:, varies], pd.concat(below, axis=1).mean()[outcomes.columns[varies]]


def compare(
    adata: AnnData,
    *,
    by: str,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    baseline: object | None = None,
    alpha: float = ALPHA,
    key: str = KEY,
) -> pd.DataFrame:
    """Regress the results of `ml.run` on a column of `obs`: one row per outcome and group.

    Each outcome is fitted by least squares on `by` and the covariates, with HC2 standard errors and
    Bell-McCaffrey degrees of freedom. `effect` is a group's adjusted difference from the baseline, or the
    slope per unit of a numeric variable. `fdr` is the Benjamini-Hochberg adjusted p-value within a `measure`:

    - "proportion" and "lineage": fractions, as estimated.
    - "clr": centred log-ratios of the types that are ever detected, as in `ml.tl.covariates`.
    - "log_ratio": the natural logarithm of each ratio, so that exp(effect) is a fold change.

    `mean` and `baseline_mean` are unadjusted. `censored` is the share of samples not above their limit.

    Parameters
    ----------
    by, covariates
        Columns of `obs`. Text and columns with two values are groups; other numbers are numeric.
    categorical
        Those among them whose numbers name groups, such as plates.
    baseline
        The group to compare with. By default one called control, healthy or the like, or else the first.
    """
    check_alpha(alpha)
    adjusted_for, categorical = _names(covariates), _names(categorical)
    if by in adjusted_for:
        raise InputError(f"'{by}' is both the variable compared and a covariate. Drop the covariate.")
    table = pd.concat([variables.column(adata.obs, name) for name in [by, *adjusted_for]], axis=1)
    if spare := [name for name in categorical if name not in table]:
        raise InputError(
            f"{listed(spare)} is marked categorical, but the model has only {listed(table.columns)}."
        )
    usable = _usable(adata, table, key)
    regression, groups = design_of(table[usable], categorical, baseline)
    outcomes, censored = _outcomes(adata, key, usable)

    if groups is None:
        described = [{"group": "", "baseline": "", "n": len(outcomes), "n_baseline": np.nan}]
        described[0] |= {"mean": outcomes.mean(), "baseline_mean": np.nan}
    else:
        first, *others = groups.categories
        means, sizes = outcomes.groupby(groups, observed=True).mean(), groups.value_counts()
        described = [
            {"group": name, "baseline": first, "n": sizes[name], "n_baseline": sizes[first]}
            | {"mean": means.loc[name], "baseline_mean": means.loc[first]}
            for name in others
        ]
    effects = regression.effects(outcomes.to_numpy(), list(range(1, len(described) + 1)), alpha)
    found = pd.concat(
        pd.DataFrame({"by": by} | about | effect._asdict() | {"censored": censored}, outcomes.columns)
        for about, effect in zip(described, effects, strict=True)
    )
    found = found.rename_axis(["measure", "name"]).reset_index()
    fdr = found.groupby("measure")["p_value"].transform(false_discovery_control)
    found.insert(found.columns.get_loc("censored"), "fdr", fdr)
    return found
