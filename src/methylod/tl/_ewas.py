"""An epigenome-wide association study, adjusted for the cell composition."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import parallel
from methylod.core.stats.per_cpg import Model
from methylod.core.stats.regression import independent_columns
from methylod.files import PathLike
from methylod.io.sheets.sample_sheets import Table
from methylod.options import HIT_RATE, KEY, StandardErrors
from methylod.tl.ewas_scan import Run, chosen_betas, scan
from methylod.tl.ewas_setup import Association, association, false_discovery_rates

log = logging.getLogger("methylod")

CORRECTED = ["corrected_effect", "corrected_p_value"]


class Adjusted:
    """The test of the variable at each CpG; with `ignore_composition`, the one that it improves on."""

    def __init__(self, study: Association, m_values: bool, ignore_composition: bool = False) -> None:
        self.study, self.m_values, self.correction = study, m_values, None
        self.corrected_columns: list[str] = []
        if ignore_composition:
            self.model = self._model(study.unadjusted)
        elif study.is_corrected:
            self.model, self.corrected_columns = self._corrected_model(), ["effect", "se", "p_value"]
        else:
            self.model = self._model(study.study.design.matrix)
            if not study.obstacle:
                self.correction, self.corrected_columns = self._corrected_model(), CORRECTED

    def _model(self, design: np.ndarray) -> Model:
        absorbed = self.study.study.design.absorbed
        contrasts = np.eye(design.shape[1])[1 : 1 + self.study.n_effects]
        first = 0 if absorbed is None else 1  # Absorbed levels hold the intercept.
        return Model(design[:, first:], contrasts[:, first:], absorbed)

    def _corrected_model(self) -> Model:
        design = np.column_stack([self.study.unadjusted, self.study.corrected])
        return self._model(design[:, independent_columns(design)])

    def __call__(self, run: Run) -> dict[str, np.ndarray]:
        fit = Run.fit_m_values if self.m_values else Run.fit
        fits = fit(run, self.model)
        se, p_value = fits.tests(self.study.robust)
        found = {
            "n": np.tile(fits.n, (se.shape[1], 1)),
            "effect": fits.effect.T,
            "se": se.T,
            "p_value": p_value.T,
        }
        if self.correction is not None:
            may_be_hit = (p_value <= HIT_RATE).any(axis=1)
            again = fit(run._replace(betas=run.betas[:, may_be_hit]), self.correction)
            moved = np.full((2, *p_value.T.shape), np.nan)
            moved[:, :, may_be_hit] = again.effect.T, again.tests(self.study.robust)[1].T
            found |= zip(CORRECTED, moved, strict=True)
        return found

    def table(self, cpgs: pd.Index, found: dict[str, np.ndarray]) -> pd.DataFrame:
        self.study.blank_library(cpgs, [found[name] for name in self.corrected_columns])
        moved = {name: found.pop(name) for name in CORRECTED if name in found}
        return self.study.table(cpgs, found | {"fdr": false_discovery_rates(found["p_value"])} | moved)


def fragile_hits(table: pd.DataFrame) -> pd.Series:
    """Which hits the correction would both end, and move towards 0 by more than their standard error."""
    is_hit = table["fdr"] <= HIT_RATE
    effect, p_value = (table.get(name, np.nan) for name in CORRECTED)
    shrinks = (table["effect"] - effect) * np.sign(table["effect"]) > table["se"]
    threshold = HIT_RATE * is_hit.sum() / max(table["p_value"].count(), 1)  # Benjamini and Hochberg's.
    return is_hit & shrinks & (p_value > threshold)


def why_untested(study: Association) -> str:
    return f"The CpG is {'in the library, is ' * study.is_corrected}constant, or has too few values."


def announce(table: pd.DataFrame, study: Association) -> None:
    if untested := table["p_value"].isna().sum():
        log.info("%s tests have no p-value. %s", f"{untested:,}", why_untested(study))
    if fragile := fragile_hits(table).sum():
        log.warning(
            "%s of %s hits may be left-over confounding: they do not survive a correction for the error in "
            "the proportions. --correct (correct=True in Python) applies that correction.",
            f"{fragile:,}",
            f"{(table['fdr'] <= HIT_RATE).sum():,}",
        )


def ewas(
    adata: AnnData,
    *,
    by: str,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    baseline: object | None = None,
    proportions: Table | None = None,
    errors: StandardErrors = "robust",
    correct: bool = False,
    m_values: bool = False,
    keep_flagged: bool = False,
    betas: PathLike | None = None,
    layer: str | None = None,
    key: str = KEY,
    threads: int | None = None,
) -> pd.DataFrame:
    """Test every CpG for an association with a column of `obs`, adjusted for the cell composition.

    Each CpG is fitted by least squares on an intercept, the variable, the covariates and the proportions. A
    missing beta drops that sample for that CpG only. A constant or nearly empty CpG gets no p-value.

    Parameters
    ----------
    adata
        The samples, with the results of `ml.tl.deconvolve` or `ml.run` unless `proportions` is given.
    by, covariates
        Columns of `obs`. Text and columns with two values are groups; other numbers are numeric.
    categorical
        Those among them whose numbers name groups, such as plates.
    baseline
        The group to compare with. By default one called control, healthy or the like, or else the first.
    proportions
        Samples x cell types from any tool, as a DataFrame or a file. By default, the run's own.
    errors
        "robust" takes the larger standard error and p-value of the classical and the sandwich test.
        "classical" is ordinary least squares, as in limma's `lmFit`.
    correct
        Whether to correct for the noise in the run's proportions. It suits studies of thousands. The
        library's own CpGs then get no p-value.
    m_values
        Whether to fit log2(beta / (1 - beta)), with betas kept within 0.001 and 0.999.
    keep_flagged
        Whether to use samples whose status is not "ok".
    betas
        A file or store with all CpGs of these samples, which is read in blocks. By default, `adata` is used.
    layer
        The layer that holds the betas, in place of X.
    key
        The name of the results in `obsm`.
    threads
        The most threads to use. It never changes a result.

    Returns
    -------
    pandas.DataFrame
        `cpg`, `n`, `effect`, `se`, `p_value` and the Benjamini-Hochberg `fdr`, in the order of the CpGs.
        `effect` is a group's difference from the baseline, or the slope per unit of a numeric variable. With
        three groups or more there is a column `group`, and `fdr` is within each.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.tl.deconvolve(ml.datasets.example(), "blood-epic", copy=True)
    >>> adata.obs["status"] = ["control", "case"] * 12
    >>> ml.tl.ewas(adata, by="status").columns.tolist()
    ['cpg', 'n', 'effect', 'se', 'p_value', 'fdr']

    References
    ----------
    MacKinnon and White 1985, Journal of Econometrics 29:305 (sandwich errors).
    Carroll et al. 2006, Measurement Error in Nonlinear Models, chapter 4 (the correction).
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
        test = Adjusted(study, m_values)
        cpgs, (found,) = scan(chosen_betas(adata, betas, layer), study.samples, [test])
    announce(table := test.table(cpgs, found), study)
    return table.drop(columns=CORRECTED, errors="ignore")
