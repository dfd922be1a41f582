"""The commands that describe a library's CpGs from a manifest's annotation."""

from pathlib import Path
from typing import Annotated

from typer import Option

import methylod as ml
from methylod.cli import arguments as a
from methylod.cli.app import reference_app

Manifest = Annotated[Path, Option(metavar="FILE", help="Illumina's manifest CSV for the library's array.")]


@reference_app.command()
def context(reference: a.ReferenceArgument, manifest: Manifest) -> None:
    """Where a library's CpGs lie in the genome, as CSV on stdout."""
    a.print_table(ml.tl.genomic_context(ml.references.load(reference), manifest=manifest))


@reference_app.command()
def enrichment(
    reference: a.ReferenceArgument,
    manifest: Manifest,
    gene_sets: Annotated[Path, Option(metavar="GMT", help="Sets of gene symbols, in the GMT format.")],
) -> None:
    """The gene sets that a library's CpGs favour, as CSV on stdout."""
    library = ml.references.load(reference)
    a.print_table(ml.tl.enrichment(library, manifest=manifest, gene_sets=gene_sets))
