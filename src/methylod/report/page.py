"""Putting the report of a run together."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
from anndata import AnnData

from methylod import get, pl
from methylod.datamodel.results import Result
from methylod.errors import InputError
from methylod.files import PathLike
from methylod.options import KEY
from methylod.outputs import refuse_foreign
from methylod.pl._estimates import MOST_NAMED_INTERVALS, draw_ranked
from methylod.report import tables
from methylod.report.attention import notices
from methylod.report.comparison import Comparison, compare, section
from methylod.report.figures import svg
from methylod.report.methods import paragraph
from methylod.report.shell import is_report, write_page
from methylod.report.wording import out_of


def _findings(result: Result, repeatability: pd.DataFrame) -> dict[str, object]:
    """The plots and summaries, which need a sample with estimates."""
    adata, key = result.adata, result.key
    panel_height = 3.6 if result.qc["total"].count() <= MOST_NAMED_INTERVALS else 2.8  # Names need room.
    return {
        "composition": svg(partial(pl.composition, adata, key=key), "Composition", 10, 4.4),
        "estimates": [
            svg(partial(draw_ranked, adata, key, [name]), f"Estimates of {name}", 3.6, panel_height)
            for name in result.proportions
        ],
        "fit": svg(partial(pl.fit_quality, adata, key=key), "Fit quality", 8, 2.4),
        "cell_types": tables.cell_types(result, repeatability),
        "repeatability_note": repeatability.attrs.get("note", ""),
        "lineages": tables.lineages(result),
        "ratios": tables.ratios(result),
    }


def _repeatability(adata: AnnData, key: str) -> pd.DataFrame:
    """An old result, or one whose betas are gone, still gets its page."""
    try:
        return get.repeatability(adata, key=key)
    except InputError as error:
        missing = pd.DataFrame()
        missing.attrs["note"] = f"Repeatability is not known. {error}"
        return missing


def write_report(
    result: Result, path: PathLike, repeatability: pd.DataFrame, comparison: Comparison | None
) -> None:
    """`write`, for a caller that has these tables already."""
    n_samples, n_fitted = result.adata.n_obs, int(result.qc["total"].notna().sum())
    calibrated = result.record.get("calibration")
    methods, citations = paragraph(result, not repeatability.empty, comparison)
    write_page(
        "run.html",
        path,
        about=result.record,
        n_samples=n_samples,
        fitted=out_of(n_fitted, n_samples),
        has_ratios=not result.ratios.estimate.empty,
        notices=notices(result),
        findings=_findings(result, repeatability) if n_fitted else None,
        comparison=None if comparison is None else section(comparison, result),
        calibration=tables.calibration(calibrated["accuracy"]) if calibrated else None,
        samples=tables.Samples(result),
        methods=methods,
        citations=citations,
    )


def write(
    adata: AnnData,
    path: PathLike,
    *,
    by: str | None = None,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    baseline: object | None = None,
    keep_flagged: bool = False,
    key: str = KEY,
    force: bool = False,
) -> None:
    """Write one offline page for a reader who has not used methylod.

    It has what needs attention, a guide to the numbers, plots, tables and a methods paragraph.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    path
        The HTML file to write. An earlier report there is replaced.
    by
        A column of `obs`, with groups or numbers. The page then has the comparison of `ml.tl.compare`, with
        its figures.
    covariates, categorical, baseline, keep_flagged
        The comparison's settings, as in `ml.tl.compare`.
    key
        The name of the results in `obsm`.
    force
        Whether to replace a file that is not a report of methylod's.

    Returns
    -------
    None

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import methylod as ml
    >>> adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    >>> adata.obs["group"] = ["case", "control"] * 12
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ml.report.write(adata, pathlib.Path(folder, "report.html"), by="group")
    """
    refuse_foreign(path, is_report, force=force)
    result, comparison = Result(adata, key), None
    _ = result.ratios  # Says so, if `ml.run` has not been called.
    if by is not None:
        comparison = compare(
            adata,
            key,
            by=by,
            covariates=covariates,
            categorical=categorical,
            baseline=baseline,
            keep_flagged=keep_flagged,
        )
    elif len(covariates) or len(categorical) or baseline is not None or keep_flagged:
        raise InputError("The settings of a comparison need by=, the column to compare.")
    write_report(result, path, _repeatability(adata, key), comparison)
