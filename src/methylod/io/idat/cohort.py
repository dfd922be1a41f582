"""A folder of arrays as one AnnData."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import READER_QC
from methylod.errors import InputError, listed
from methylod.files import PathLike
from methylod.io.idat import cluster
from methylod.io.idat.assembly import Assembly, source_for
from methylod.io.idat.binary import BadArray, count_addresses, read_scan
from methylod.io.idat.checkpoints import Checkpoint
from methylod.io.idat.findings import processing, qc_table
from methylod.io.idat.folders import Pair, find_pairs
from methylod.io.idat.layout import LEAST_MATCH, WRONG_MANIFEST
from methylod.io.idat.manifests import (
    Manifest,
    Platform,
    load_manifest,
    manifest_files,
    platform_of,
    usual_manifest,
)
from methylod.io.idat.naming import describe
from methylod.io.idat.preprocess import FAILED_ARRAY, Findings, Job, Outcome, process
from methylod.io.sample_rows import SampleRows
from methylod.io.sheets.sample_sheets import INPUT_NOTES, check_sheet
from methylod.options import check_choice
from methylod.parallel import each, progress

log = logging.getLogger("methylod")

Preprocessing = Literal["noob", "raw"]

# So many arrays of each size go first, and a manifest that fits none of them is refused there and then.
_SCOUTS = 16


def _given_for(green: Path, platform: Platform | None, given: Sequence[Manifest]) -> Manifest:
    """Array types may reuse addresses for other probes, so addresses decide only where the types do not."""
    possible = [one for one in given if not platform or one.platform in (None, platform)]
    if platform and not possible:
        kinds = listed(one.platform.name for one in given if one.platform)
        raise BadArray(f"{WRONG_MANIFEST}: it is for {kinds} and the array is {platform.name}")
    if len(possible) == 1:
        return possible[0]
    addresses = read_scan(green).addresses
    fitting = [one for one in possible if np.isin(one.table["a"].to_numpy(), addresses).mean() >= LEAST_MATCH]
    if len(fitting) > 1:
        raise InputError(
            f"The manifests {listed(one.source for one in fitting)} all fit {green.name}. Pass one manifest "
            "for each array type."
        )
    return (fitting or possible)[0]


def _jobs(
    pairs: Sequence[Pair], given: Sequence[Manifest], found: list[Findings]
) -> tuple[list[Job], list[Job], list[Manifest]]:
    """The arrays to read first, the others, and the manifests that they need."""
    usual, manifests = cache(usual_manifest), list[Manifest]()
    by_kind: dict[tuple[int, Manifest], list[Job]] = {}
    for row, pair in enumerate(progress(pairs, "Checking files", len(pairs))):
        try:
            if pair.green is None or pair.red is None:
                absent = [name for name, file in (("Grn", pair.green), ("Red", pair.red)) if file is None]
                raise BadArray(
                    "missing_channel: no " + " or ".join(f"{pair.stem}_{name}.idat" for name in absent)
                )
            count, _ = map(count_addresses, (pair.green, pair.red))
            platform = platform_of(count)
            if given:
                manifest = _given_for(pair.green, platform, given)
            elif platform:
                manifest = usual(platform)
            else:
                raise BadArray(f"unknown_array: no known array type has {count:,} addresses; pass --manifest")
        except (BadArray, OSError) as fault:
            found[row]["status"] = str(fault) if isinstance(fault, BadArray) else f"unreadable_idat: {fault}"
            continue
        manifests += [] if manifest in manifests else [manifest]
        platform = platform or manifest.platform
        found[row]["platform"] = platform.name if platform else "custom"
        by_kind.setdefault((count, manifest), []).append(
            Job(row, pair.green, pair.red, manifests.index(manifest))
        )
    if manifests and (unused := [one.source for one in given if one not in manifests]):
        log.info("No array needs the manifest %s.", listed(unused))
    scouts = [job for jobs in by_kind.values() for job in jobs[:_SCOUTS]]
    return scouts, [job for jobs in by_kind.values() for job in jobs[_SCOUTS:]], manifests


def _refuse_wrong_manifest(
    pairs: Sequence[Pair], found: list[Findings], manifests: Sequence[Manifest]
) -> None:
    misfits = [row for row, qc in enumerate(found) if qc.get("status", "").startswith(WRONG_MANIFEST)]
    if misfits and not any("undetected" in qc for qc in found):
        name, why = pairs[misfits[0]].name, found[misfits[0]]["status"].partition(": ")[2]
        raise InputError(
            f"The manifest {listed(one.source for one in manifests)} is the wrong one for {name} ({why}). "
            "Pass Illumina's manifest for this array type with --manifest."
        )


def _unreadable(path: PathLike, pairs: Sequence[Pair], found: list[Findings]) -> InputError:
    return InputError(f"No array in {path} could be used. For {pairs[0].name}: {found[0]['status']}.")


def read_idats(
    path: PathLike,
    *,
    probes: Iterable[str] | None = None,
    manifest: PathLike | Sequence[PathLike] | None = None,
    mask: bool = True,
    samples: PathLike | pd.DataFrame | None = None,
    sample_column: str | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    preprocessing: Preprocessing = "noob",
    into: SampleRows | None = None,
) -> AnnData:
    """Betas, M/(M + U), of every array under a folder, with quality control in `obsm["array_qc"]`.

    Parameters
    ----------
    path
        A folder, searched at any depth, or one file of an array.
    probes
        Keep only these CpGs, so that memory does not grow with the array.
    manifest
        Illumina's manifest, or one for each array type in the folder. Without it, the type is recognised and
        Illumina's file is downloaded once.
    mask
        Whether a failed array, and a probe with detection p > 0.01, lose their betas. If not, the p-values
        are in `layers["detection_p"]`.
    samples, sample_column
        A sheet that names and describes the arrays, and its column that identifies them.
    scheduler
        A Dask cluster's address.
    checkpoint
        A folder that keeps finished arrays for a rerun.
    preprocessing
        "noob" is minfi's preprocessNoob with single-sample dye correction (Triche 2013; Fortin 2017).
    into
        A scratch file that takes the betas in place of X, for `ml.io.convert`.

    Returns
    -------
    anndata.AnnData
        Arrays x CpGs.
    """
    check_choice("preprocessing", preprocessing, Preprocessing)
    pairs = find_pairs(path)
    check_sheet(samples, sample_column)
    given = list(dict.fromkeys(map(load_manifest, manifest_files(manifest))))
    found: list[Findings] = [{} for _ in pairs]
    scouts, others, manifests = _jobs(pairs, given, found)
    if not scouts:
        _refuse_wrong_manifest(pairs, found, given)
        raise _unreadable(path, pairs, found)
    wanted = None if probes is None else tuple(dict.fromkeys(map(str, probes)))
    sources = [source_for(one, wanted, preprocessing == "noob", mask) for one in manifests]
    assembly, kept = Assembly(len(pairs), sources, into), Checkpoint(checkpoint, scouts + others, sources)

    def finish(job: Job, outcome: Outcome) -> None:
        assembly.add(job, outcome)
        found[job.row] |= outcome.qc
        kept.save(job, outcome)

    def on_threads(jobs: list[Job]) -> None:
        each(lambda job: finish(job, process(job, plans[job.plan])), jobs, "Reading arrays")

    plans, done = [source.plan for source in sources], set()
    for job in scouts + others:
        if (outcome := kept.load(job)) is not None:
            finish(job, outcome)
            done.add(job)
    if done:
        log.info("Resuming: %d of %d arrays are already done.", len(done), len(pairs))
    with (
        nullcontext(on_threads) if scheduler is None else cluster.connected(scheduler, plans, finish) as work
    ):
        for jobs in (scouts, others):
            work([job for job in jobs if job not in done])
            _refuse_wrong_manifest(pairs, found, manifests)
    if not any("undetected" in qc or qc["status"].startswith(FAILED_ARRAY) for qc in found):
        raise _unreadable(path, pairs, found)

    obs, notes = describe(pairs, [qc.get("sentrix_id", "") for qc in found], samples, sample_column)
    qc = qc_table(obs, found, assembly.genotypes)
    platforms = sorted({qc["platform"] for qc in found if "undetected" in qc})
    notes["idat"] = processing(platforms, preprocessing == "noob", mask)
    return AnnData(
        assembly.betas if into is None else None,
        obs=obs,
        var=pd.DataFrame(index=assembly.names.view()),
        obsm={READER_QC: qc},
        layers={} if assembly.detection_p is None else {"detection_p": assembly.detection_p},
        uns={"platform": "+".join(platforms), "preprocessing": preprocessing, INPUT_NOTES: notes},
    )
