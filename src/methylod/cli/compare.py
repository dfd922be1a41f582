"""The command that compares groups."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import methylod as ml
from methylod.cli import arguments as a
from methylod.cli.app import app
from methylod.cli.option_groups import Sheet, with_groups
from methylod.options import ALPHA


@app.command()
@with_groups
def compare(
    *,
    results: Annotated[Path, Argument(metavar="DIR", help="The folder that run wrote, or its result.h5ad.")],
    by: Annotated[str, Option(metavar="COLUMN", help="The groups, or a numeric variable.")],
    covariates: Annotated[
        list[str] | None,
        Option("--covariates", "--covariate", metavar="COLUMN,...", help="Adjust for these."),
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN,...", help="Columns whose numbers name groups.")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="GROUP", help="The group to compare with. [default: control, or the first]"),
    ] = None,
    sheet: Sheet,
    alpha: Annotated[float, Option(help="1 minus the intervals' level.")] = ALPHA,
) -> None:
    """Composition between groups or along a variable, as CSV."""
    from methylod.io.sheets.sample_sheets import join_sheet

    adata = ml.io.read_result(results)
    if sheet.samples is not None:
        join_sheet(adata, sheet.samples)

    def columns(texts: list[str] | None) -> list[str]:
        """A column's own name may hold a comma."""
        return [
            name
            for text in texts or []
            for name in ([text] if text in adata.obs else a.comma_separated([text]))
        ]

    adjusted, grouped = columns(covariates), columns(categorical)
    a.print_table(
        ml.tl.compare(adata, by=by, covariates=adjusted, categorical=grouped, baseline=baseline, alpha=alpha)
    )
