"""Reading a command's input at just the CpGs of its references."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from methylod.cli.type_options import Types
from methylod.files import shipped

if TYPE_CHECKING:
    from anndata import AnnData

    from methylod.datamodel.reference import Reference

log = logging.getLogger("methylod")


def example_or(source: Path) -> Path:
    """The word "example" stands for the built-in example, unless a file has that name."""
    if str(source) != "example" or source.exists():
        return source
    log.info("Using the built-in example, which is simulated.")
    return shipped("example_betas.csv.gz")


def load_input(
    source: Path, reference: str | None, types: Types, **reading: Any
) -> tuple["AnnData", "Reference"]:
    """The samples and their reference. `reading` goes to `ml.io.read`."""
    from methylod.io import read
    from methylod.references._load import choose, load

    source = example_or(source)
    if reference is not None:
        chosen = types.applied(reference)
        return read(source, probes=chosen.probes, **reading), chosen
    names = ["blood-epic", "blood-450k", *types.finer.values()]
    adata = read(source, probes=[probe for name in names for probe in load(name).probes], **reading)
    return adata, types.applied(choose(adata))
