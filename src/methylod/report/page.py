"""Putting the report together."""

from typing import Any

from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined

from methylod.datamodel import results
from methylod.files import PathLike, atomic
from methylod.options import KEY
from methylod.pl.samples import composition_chart, estimates_chart, fit_chart
from methylod.report import svg, tables
from methylod.report.attention import notices
from methylod.report.methods import paragraph

_TEMPLATES = Environment(
    loader=PackageLoader("methylod.report", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _findings(adata: AnnData, key: str) -> dict[str, Any]:
    """The plots and summaries, which need a sample with estimates."""
    return {
        "composition": composition_chart(adata, key),
        "estimates": [estimates_chart(adata, key, name, None) for name in results.fetch(adata, key)],
        "fit": fit_chart(adata, key),
        "cell_types": tables.cell_types(adata, key),
        "lineages": tables.lineages(adata, key),
        "ratios": tables.ratios(adata, key),
    }


def write(adata: AnnData, path: PathLike, *, key: str = KEY) -> None:
    """Write the results of `ml.run` as one offline page: what needs attention, plots, tables and methods."""
    results.fetch(adata, key, "ratios")
    n_fitted = int(results.fetch(adata, key, "qc")["total"].notna().sum())
    methods, citations = paragraph(adata, key)
    page = _TEMPLATES.get_template("page.html").render(
        about=results.record(adata, key),
        n_samples=adata.n_obs,
        n_fitted=n_fitted,
        notices=notices(adata, key),
        findings=_findings(adata, key) if n_fitted else None,
        samples=tables.samples(adata, key),
        methods=methods,
        citations=citations,
        svg=svg,
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
