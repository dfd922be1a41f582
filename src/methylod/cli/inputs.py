"""Reading a command's input at just the CpGs of its references."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from methylod import parallel
from methylod.files import PathLike, shipped

if TYPE_CHECKING:
    from anndata import AnnData

    from methylod.datamodel.reference import Reference

log = logging.getLogger("methylod")


def _scan_ahead(source: Path, references: list[str], stack: ExitStack) -> PathLike:
    """Start on a large text matrix now, so that the scan overlaps the imports that follow."""
    from methylod.io.text import ahead
    from methylod.references._catalogue import entries, fetch

    if parallel.thread_count() == 1 or not ahead.is_worthwhile(source):
        return source
    catalogue = {entry.name for entry in entries()}
    files = [fetch(name)[0] if name in catalogue else Path(name) for name in references]
    probes = [probe for file in files for probe in ahead.likely_probes(file)]
    return stack.enter_context(ahead.scanning(source, probes)) if probes else source


def _load_solver(reference: "Reference") -> None:
    """Deconvolve one even mixture, which loads the compiled solver while the scan runs."""
    from anndata import AnnData

    from methylod import tl

    tl.deconvolve(AnnData(reference.means.mean(axis=1).to_frame("mean").T), reference)


def load_input(
    source: Path, reference: str | None, refine: dict[str, str], **reading: Any
) -> tuple["AnnData", "Reference", dict[str, "Reference"]]:
    """The samples, their reference and its refinements. `reading` goes to `ml.io.read`."""
    if str(source) == "example" and not source.exists():
        log.info("Using the built-in example, which is simulated.")
        source = shipped("example_betas.csv.gz")
    names = ["blood-epic", "blood-450k"] if reference is None else [reference]
    with ExitStack() as stack:
        started = _scan_ahead(source, [*names, *refine.values()], stack)
        from methylod.io import read
        from methylod.references._load import choose, load

        candidates = [load(name) for name in names]
        finer = {parent: load(name) for parent, name in refine.items()}
        if started is not source:
            _load_solver(candidates[0])
        probes = [probe for each in [*candidates, *finer.values()] for probe in each.probes]
        adata = read(started, probes=probes, **reading)
    return adata, choose(adata) if reference is None else candidates[0], finer
