"""Putting the report together."""

from functools import partial

from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined

from methylod import pl
from methylod.datamodel.results import Result
from methylod.files import PathLike, atomic
from methylod.options import KEY
from methylod.pl._estimates import draw_ranked
from methylod.report import tables
from methylod.report.attention import notices
from methylod.report.figures import svg
from methylod.report.methods import paragraph

_TEMPLATES = Environment(
    loader=PackageLoader("methylod.report", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _findings(adata: AnnData, key: str) -> dict[str, object]:
    """The plots and summaries, which need a sample with estimates."""
    return {
        "composition": svg(partial(pl.composition, adata, key=key), "Composition", 10, 4.4),
        "estimates": [
            svg(partial(draw_ranked, adata, key, [name]), f"Estimates of {name}", 3.6, 2.8)
            for name in Result(adata, key).proportions
        ],
        "fit": svg(partial(pl.fit_quality, adata, key=key), "Fit quality", 10, 2.6),
        "cell_types": tables.cell_types(adata, key),
        "lineages": tables.lineages(adata, key),
        "ratios": tables.ratios(adata, key),
    }


def write(adata: AnnData, path: PathLike, *, key: str = KEY) -> None:
    """Write the results of `ml.run` as one offline page: what needs attention, plots, tables and methods."""
    _ = Result(adata, key).ratios  # Says so, if `ml.run` has not been called.
    n_fitted = int(Result(adata, key).qc["total"].notna().sum())
    methods, citations = paragraph(adata, key)
    page = _TEMPLATES.get_template("page.html").render(
        about=Result(adata, key).record,
        n_samples=adata.n_obs,
        n_fitted=n_fitted,
        notices=notices(adata, key),
        findings=_findings(adata, key) if n_fitted else None,
        samples=tables.samples(adata, key),
        methods=methods,
        citations=citations,
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
