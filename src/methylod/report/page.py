"""Putting the report of a run together."""

from functools import partial

import pandas as pd
from anndata import AnnData

from methylod import pl
from methylod.datamodel.results import Result
from methylod.files import PathLike
from methylod.options import KEY
from methylod.pl._estimates import draw_ranked
from methylod.report import tables
from methylod.report.attention import notices
from methylod.report.figures import svg
from methylod.report.methods import paragraph
from methylod.report.shell import write_page
from methylod.report.wording import out_of


def _findings(result: Result) -> dict[str, object]:
    """The plots and summaries, which need a sample with estimates."""
    adata, key = result.adata, result.key
    repeatability = pd.DataFrame()
    return {
        "composition": svg(partial(pl.composition, adata, key=key), "Composition", 10, 4.4),
        "estimates": [
            svg(partial(draw_ranked, adata, key, [name]), f"Estimates of {name}", 3.6, 2.8)
            for name in result.proportions
        ],
        "fit": svg(partial(pl.fit_quality, adata, key=key), "Fit quality", 10, 2.6),
        "cell_types": tables.cell_types(result, repeatability),
        "repeatability_note": repeatability.attrs.get("note", ""),
        "lineages": tables.lineages(result),
        "ratios": tables.ratios(result),
    }


def write(adata: AnnData, path: PathLike, *, key: str = KEY) -> None:
    """Write the results of `ml.run` as one offline page: what needs attention, plots, tables and methods."""
    result = Result(adata, key)
    has_ratios, n_fitted = not result.ratios.estimate.empty, int(result.qc["total"].notna().sum())
    methods, citations = paragraph(adata, key)
    write_page(
        "run.html",
        path,
        about=result.record,
        n_samples=adata.n_obs,
        fitted=out_of(n_fitted, adata.n_obs),
        has_ratios=has_ratios,
        notices=notices(result),
        findings=_findings(result) if n_fitted else None,
        comparison=None,
        samples=tables.Samples(result),
        methods=methods,
        citations=citations,
    )
