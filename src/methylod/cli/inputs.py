"""Reading a command's input at just the CpGs of its references."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from methylod.files import shipped

if TYPE_CHECKING:
    from anndata import AnnData

    from methylod.datamodel.reference import Reference

log = logging.getLogger("methylod")


def load_input(
    source: Path, reference: str | None, refine: dict[str, str], **reading: Any
) -> tuple["AnnData", "Reference", dict[str, "Reference"]]:
    """The samples, their reference and its refinements. `reading` goes to `ml.io.read`."""
    from methylod.io import read
    from methylod.references._load import choose, load

    if str(source) == "example" and not source.exists():
        log.info("Using the built-in example, which is simulated.")
        source = shipped("example_betas.csv.gz")
    names = ["blood-epic", "blood-450k"] if reference is None else [reference]
    candidates = [load(name) for name in names]
    finer = {parent: load(name) for parent, name in refine.items()}
    probes = [probe for each in [*candidates, *finer.values()] for probe in each.probes]
    adata = read(source, probes=probes, **reading)
    return adata, choose(adata) if reference is None else candidates[0], finer
