"""The folders that `run` and `simulate` write."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from methylod.errors import InputError, listed
from methylod.outputs import OutputFolder, starts_with

if TYPE_CHECKING:
    from anndata import AnnData

    from methylod.report.comparison import Comparison

TABLES = ("proportions", "estimates", "qc", "limits", "ratios", "lineages", "repeatability")
FILES = (*(f"{name}.csv" for name in TABLES), "result.h5ad", "report.html")
COUNTS, COMPARISON = "counts.csv", "comparison.csv"
UNCORRECTED, CALIBRATION = "uncorrected.csv", "calibration.csv"
SIMULATED = BETAS, TRUTH = "betas.csv.gz", "truth.csv"

_HEADERS = {
    "estimates.csv": b"sample,cell_type,estimate,lower,upper,lob,lod,detected\n",
    "qc.csv": b"sample,status,n_cpgs,fit_rmse,total",
    "limits.csv": b"cell_type,model,lob,lod,",
    "ratios.csv": b"sample,ratio,estimate,lower,upper,censored\n",
    "lineages.csv": b"sample,lineage,estimate,lower,upper,lob,detected\n",
    "repeatability.csv": b"cell_type,noise_sd,cohort_sd,reliability",
    CALIBRATION: b"measure,n,rmse_before,rmse_after,",
    COUNTS: b"sample,cell_type,estimate,lower,upper,detected\n",
}


def earlier_results(folder: Path) -> list[str]:
    """The files of a run that left no record, told by their headers and by the result beside them."""
    if not (folder / "result.h5ad").is_file():
        return []
    from methylod.datamodel import h5ad, results
    from methylod.io import read_result, read_sheet
    from methylod.report.shell import is_report

    if not h5ad.is_saved(folder / "result.h5ad", "result"):
        return []
    own = ["result.h5ad", *(name for name, header in _HEADERS.items() if starts_with(folder / name, header))]
    if is_report(folder / "report.html"):
        own.append("report.html")
    with suppress(ValueError):
        result = results.Result(read_result(folder))
        for name, saved in {"proportions.csv": result.proportions, UNCORRECTED: result.uncorrected}.items():
            if read_sheet(folder / name).iloc[:, 1:].astype(float).equals(saved.reset_index(drop=True)):
                own.append(name)
    return own


def earlier_simulation(folder: Path) -> tuple[str, ...]:
    """The files of a simulation that left no record: both list sim1, sim2 and so on, and nothing else."""
    try:
        with gzip.open(folder / BETAS, "rt") as betas:
            first, *samples = betas.readline(1 << 24).strip().split(",")
        rows = [line.partition(",")[0] for line in (folder / TRUTH).read_text().splitlines()]
    except (OSError, EOFError, ValueError, zlib.error):
        return ()
    are_simulated = first == "cpg" and all(re.fullmatch(r"sim\d+", name) for name in samples)
    return SIMULATED if are_simulated and rows == ["sample", *samples] else ()


def refuse_no_estimates(adata: "AnnData", folder: OutputFolder | None = None) -> None:
    """A pipeline must not take a run in which every sample failed for a success. Its QC is still written."""
    from methylod import get
    from methylod.datamodel.results import Result
    from methylod.io.csv_output import write_csv

    result = Result(adata)
    if result.proportions.notna().any(axis=None):
        return
    advice = "For each sample's quality control in qc.csv, use `methylod run` with -o and a new folder."
    if folder is not None and not (folder.folder / "result.h5ad").exists():  # A failure deletes no results.
        with folder.staged() as stage:
            write_csv(get.qc(adata), stage / "qc.csv")
        advice = f"Each sample's quality control is in {folder.folder / 'qc.csv'}."
    reasons = listed((f"{name} ({status})" for name, status in result.qc["status"].items()), 4)
    raise InputError(f"No sample has estimates: {reasons}. {advice}")


def write_results(adata: "AnnData", folder: OutputFolder, comparison: "Comparison | None" = None) -> None:
    """Write every file, or none."""
    from methylod import get
    from methylod.datamodel import h5ad, results
    from methylod.io.csv_output import write_csv
    from methylod.report import page

    result = results.Result(adata)
    tables = {name: getattr(get, name)(adata) for name in TABLES}
    with folder.staged() as stage:
        for name, table in tables.items():
            write_csv(table, stage / f"{name}.csv")
        if result.has_counts:
            write_csv(get.counts(adata), stage / COUNTS)
        if result.is_calibrated:
            write_csv(result.uncorrected.rename_axis(index="sample"), stage / UNCORRECTED)
            write_csv(result.record["calibration"]["accuracy"].reset_index(drop=True), stage / CALIBRATION)
        if comparison is not None:
            write_csv(comparison.table, stage / COMPARISON)
        h5ad.save(adata, stage / "result.h5ad", "result")
        page.write_report(result, stage / "report.html", tables["repeatability"], comparison)
