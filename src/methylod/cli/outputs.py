"""The folder that `run` writes."""

from pathlib import Path
from typing import TYPE_CHECKING

from methylod.files import staged

if TYPE_CHECKING:
    from anndata import AnnData

TABLES = ("proportions", "estimates", "qc", "limits", "ratios", "lineages")
FILES = (*(f"{name}.csv" for name in TABLES), "result.h5ad", "report.html")
COUNTS = "counts.csv"


def _remove_earlier_counts(path: Path) -> None:
    """An earlier run's counts would not match the new estimates. A user's own file of that name stays."""
    from methylod.datamodel.results import Counts

    if path.is_file():
        with path.open("rb") as file:
            header = file.readline(200)
        if header.decode(errors="replace") == ",".join(["sample", "cell_type", *Counts._fields]) + "\n":
            path.unlink()


def write_results(adata: "AnnData", folder: Path) -> None:
    """Write every file, or none."""
    from methylod import get, report
    from methylod.datamodel import h5ad, results
    from methylod.io.csv_output import write_csv

    has_counts = results.Result(adata).has_counts
    with staged(folder) as stage:
        for name in TABLES:
            write_csv(getattr(get, name)(adata), stage / f"{name}.csv")
        if has_counts:
            write_csv(get.counts(adata), stage / COUNTS)
        h5ad.save(adata, stage / "result.h5ad", "result")
        report.write(adata, stage / "report.html")
    if not has_counts:
        _remove_earlier_counts(folder / COUNTS)
