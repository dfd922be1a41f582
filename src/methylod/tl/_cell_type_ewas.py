"""An epigenome-wide association study of each cell type, from bulk samples."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtri

from methylod import parallel
from methylod.core.stats.interactions import interactions
from methylod.core.stats.shrinkage import shrink
from methylod.datamodel import variables
from methylod.datamodel.lineages import lineage_members
from methylod.errors import InputError, listed
from methylod.files import PathLike
from methylod.io.sheets.sample_sheets import Table
from methylod.options import KEY, StandardErrors
from methylod.tl.ewas_scan import Run, chosen_betas, scan
from methylod.tl.ewas_setup import Association, association, false_discovery_rates

log = logging.getLogger("methylod")

REST = "other cells"
_WHOLE = 0.8  # Less than this share is a part: of a sample's cells, or of a lineage.


def _fractions(study: Association) -> pd.DataFrame:
    """The model has no intercept, so a total that varies would add the same noise to every CpG."""
    table = study.corrected if study.is_corrected else study.proportions
    totals = table.sum(axis=1)
    if study.run is None and not study.robust:
        return table  # As CellDMC takes them.
    if study.run is None and totals.median() < _WHOLE:
        log.info("The proportions sum to about %.2f, so the rest is tested as '%s'.", totals.median(), REST)
        return table.assign(**{REST: 1 - totals})
    if len(empty := table.index[totals <= 0]):
        raise InputError(f"The proportions sum to 0 in {listed(empty)}. Leave those samples out.")
    return table.div(totals, axis=0)


def _covariates(study: Association) -> np.ndarray:
    """Numbers are not centred, as in CellDMC. That matters only where the fractions do not sum to 1."""
    columns, owners = study.unadjusted.copy(), study.study.design.owners
    for at in np.flatnonzero(columns.min(axis=0) < 0):
        columns[:, at] = variables.as_numbers(variables.column(study.adata.obs, owners[at]))[
            study.study.usable
        ]
    return columns[:, 1 + study.n_effects :]


def _lineages(abundance: pd.Series) -> list[list[int]]:
    """Those that may share an effect. One that is nearly all one type cannot be told from that type."""
    found = lineage_members(list(abundance.index)).values()
    return [own for own in found if abundance.iloc[own].max() < _WHOLE * abundance.iloc[own].sum()]


class ByCellType:
    """The test of the variable in each cell type at each CpG."""

    def __init__(self, study: Association) -> None:
        self.study, fractions = study, _fractions(study)
        variable = study.unadjusted[:, 1 : 1 + study.n_effects]
        found = interactions(fractions.to_numpy(), variable, _covariates(study), study.study.design.absorbed)
        if found is None:
            raise InputError(
                f"Fewer than two of {listed(fractions.columns)} vary enough in these {len(fractions):,} "
                "samples to be tested. Add samples, drop covariates, or run the EWAS without cell types."
            )
        self.model, self.abundance = found.model, fractions.mean().iloc[found.tested]
        self.left_out = list(fractions.columns.drop(self.abundance.index))
        if self.left_out:
            log.warning(
                "Adjusted for but not tested, since too rare or too constant for these samples: %s.",
                listed(self.left_out, 30),
            )

    def __call__(self, run: Run) -> dict[str, np.ndarray]:
        fits = run.fit(self.model)
        se, p_value = fits.tests(self.study.robust)
        # For the shrinkage: the error that would give each p-value if it were normal, and a CpG's worst.
        z = -ndtri(p_value / 2)
        normal_se = np.divide(np.abs(fits.effect), z, out=se.copy(), where=(z > 1e-3) & np.isfinite(z))
        shape = (self.study.n_effects, len(self.abundance) + 1, len(se))
        scale = (normal_se / np.sqrt(np.diag(self.model.covariance))).T.reshape(shape).max(axis=1)
        columns = {"effect": fits.effect, "se": se, "p_value": p_value}
        return {name: values.T.reshape(shape)[:, :-1].copy() for name, values in columns.items()} | {
            "scale": scale
        }

    def table(self, cpgs: pd.Index, found: dict[str, np.ndarray]) -> pd.DataFrame:
        self.study.blank_library(cpgs, list(found.values()) if self.study.is_corrected else [])
        scales, n_types = found.pop("scale"), len(self.abundance)
        found["fdr"] = false_discovery_rates(found["p_value"].reshape(-1, len(cpgs)))
        found["shrunk_effect"], found["lfsr"] = means, rates = np.empty((2, *found["effect"].shape))
        for group, (effects, scale) in enumerate(zip(found["effect"], scales, strict=True)):
            own = slice(group * (n_types + 1), group * (n_types + 1) + n_types)
            covariance = self.model.covariance[own, own]
            means[group].T[:], rates[group].T[:] = shrink(
                effects.T, scale, covariance, _lineages(self.abundance)
            )
        table = self.study.table(cpgs, found, list(self.abundance.index))
        table.attrs["left_out"] = self.left_out
        return table


def cell_type_ewas(
    adata: AnnData,
    *,
    by: str,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    baseline: object | None = None,
    proportions: Table | None = None,
    errors: StandardErrors = "robust",
    correct: bool = False,
    keep_flagged: bool = False,
    betas: PathLike | None = None,
    layer: str | None = None,
    key: str = KEY,
    threads: int | None = None,
) -> pd.DataFrame:
    """Estimate, from bulk samples, the association with a column of `obs` in each cell type at every CpG.

    The model is CellDMC's: beta = sum over types of fraction x (mean + effect x variable), plus covariates.
    One type's effect is very noisy, so read `shrunk_effect` and `lfsr` first. They borrow from the other
    types and CpGs, having learnt how often effects are absent, shared, or confined to a lineage or a type.

    Parameters
    ----------
    adata
        The samples, with the results of `ml.tl.deconvolve` or `ml.run` unless `proportions` is given.
    by, covariates, categorical, baseline, keep_flagged
        The study, as in `ml.tl.ewas`.
    proportions
        Samples x cell types from any tool. By default, the run's own. They are scaled to sum to 1, except
        that a table is used as it is with classical errors.
    errors
        "robust" as in `ml.tl.ewas`, or "classical" for the answers of CellDMC, whose error rate is too high.
    correct
        Whether to correct for the noise in the run's proportions.
    betas, layer, key, threads
        Where the betas and the results are, and the most threads, as in `ml.tl.ewas`.

    Returns
    -------
    pandas.DataFrame
        `cpg`, `cell_type`, `effect`, `se`, `p_value`, `fdr` (within a type), `shrunk_effect`, and `lfsr`: the
        chance that the true effect is 0 or has the other sign. With three groups or more there is a column
        `group`. `attrs["left_out"]` names the types that are too rare or too constant to test.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.tl.deconvolve(ml.tl.simulate("blood-epic", n=80), "blood-epic", copy=True)
    >>> adata.obs["status"] = ["control", "case"] * 40
    >>> table = ml.tl.cell_type_ewas(adata, by="status")
    >>> table.shape, int((table["lfsr"] < 0.05).sum())
    ((3600, 8), 0)

    References
    ----------
    Zheng et al. 2018, Nature Methods 15:1059 (the model).
    Urbut et al. 2019, Nature Genetics 51:187 (the shrinkage).
    """
    with parallel.using(threads):
        study = association(
            adata,
            by=by,
            covariates=covariates,
            categorical=categorical,
            baseline=baseline,
            keep_flagged=keep_flagged,
            proportions=proportions,
            errors=errors,
            correct=correct,
            key=key,
        )
        test = ByCellType(study)
        cpgs, (found,) = scan(chosen_betas(adata, betas, layer), study.samples, [test])
        return test.table(cpgs, found)
