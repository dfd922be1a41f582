"""A folder of arrays as one AnnData."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import READER_QC
from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io.idat import checkpoints, cluster
from methylod.io.idat.assembly import Assembly, source_for
from methylod.io.idat.binary import BadArray, count_addresses
from methylod.io.idat.findings import qc_table
from methylod.io.idat.folders import Pair, find_pairs
from methylod.io.idat.layout import WRONG_MANIFEST
from methylod.io.idat.manifests import Manifest, load_manifest, platform_of, remember, usual_manifest
from methylod.io.idat.naming import describe
from methylod.io.idat.preprocess import Job, Outcome, process
from methylod.io.sheets.sample_sheets import read_sheet
from methylod.options import check_choice
from methylod.parallel import each, progress

log = logging.getLogger("methylod")

Preprocessing = Literal["noob", "raw"]
Findings = list[dict[str, Any]]

# So many arrays of each size go first, and a manifest that fits none of them is refused there and then.
_SCOUTS = 16


def _inspect(pair: Pair, given: Manifest | None) -> tuple[Path, Path, int]:
    """An array's files and number of addresses, if its headers give no reason to pass it over."""
    if pair.green is None or pair.red is None:
        absent = [name for name, file in (("Grn", pair.green), ("Red", pair.red)) if file is None]
        raise BadArray("missing_channel: no " + " or ".join(f"{pair.stem}_{name}.idat" for name in absent))
    try:
        count, _ = map(count_addresses, (pair.green, pair.red))
    except OSError as error:
        raise BadArray(f"unreadable_idat: {error}") from error
    platform = platform_of(count)
    if given is None and platform is None:
        raise BadArray(f"unknown_array: no known array type has {count:,} addresses; pass --manifest")
    # Array types may reuse addresses for other probes, so a match of addresses alone could mislead.
    if given is not None and given.platform and platform and given.platform != platform:
        raise BadArray(f"{WRONG_MANIFEST}: it is for {given.platform.name} and the array is {platform.name}")
    return pair.green, pair.red, count


def _jobs(
    pairs: Sequence[Pair], given: Manifest | None, found: Findings
) -> tuple[list[Job], list[Job], list[Manifest]]:
    """The arrays to read first, the others, and the manifests that they need."""
    by_size: dict[int, list[tuple[int, Path, Path]]] = {}
    for row, pair in enumerate(progress(pairs, "Checking files", len(pairs))):
        try:
            green, red, count = _inspect(pair, given)
            by_size.setdefault(count, []).append((row, green, red))
        except BadArray as fault:
            found[row]["status"] = str(fault)
    scouts: list[Job] = []
    others: list[Job] = []
    manifests = {"given": given} if given else {}
    for count, arrays in by_size.items():
        platform = platform_of(count) or (given.platform if given else None)
        if given is None and platform and platform.name not in manifests:
            manifests[platform.name] = usual_manifest(platform)
        name = platform.name if platform else "custom"
        jobs = [Job(*array, 0 if given else list(manifests).index(name)) for array in arrays]
        for job in jobs:
            found[job.row]["platform"] = name
        scouts += jobs[:_SCOUTS]
        others += jobs[_SCOUTS:]
    return scouts, others, list(manifests.values())


def _was_measured(qc: dict[str, Any]) -> bool:
    return "undetected" in qc


def _refuse_wrong_manifest(pairs: Sequence[Pair], found: Findings, manifests: Sequence[Manifest]) -> None:
    statuses = (qc.get("status", "").partition(": ") for qc in found)
    misfits = [
        (pair.name, why)
        for pair, (code, _, why) in zip(pairs, statuses, strict=True)
        if code == WRONG_MANIFEST
    ]
    if misfits and not any(map(_was_measured, found)):
        name, why = misfits[0]
        raise InputError(
            f"The manifest {manifests[0].source} is the wrong one for {name} ({why}). "
            "Pass Illumina's manifest for this array type with --manifest."
        )


class _Run:
    """Takes jobs through the checkpoint, then threads or a cluster, into the matrices."""

    def __init__(self, assembly: Assembly, found: Findings, checkpoint: PathLike | None) -> None:
        self.assembly, self.found = assembly, found
        self.folder = None if checkpoint is None else Path(checkpoint)
        self.entries: dict[Job, Path] = {}

    def resume(self, jobs: list[Job]) -> list[Job]:
        """Take in the arrays that an earlier run finished, and return the rest."""
        if self.folder is None:
            return jobs
        remaining = []
        for job in jobs:
            entry = checkpoints.entry(self.folder, job, self.assembly.sources[job.plan].key)
            if (outcome := checkpoints.load(entry)) is None:
                self.entries[job] = entry
                remaining.append(job)
            else:
                self.finish(job, outcome)
        return remaining

    def finish(self, job: Job, outcome: Outcome) -> None:
        self.assembly.add(job, outcome)
        self.found[job.row] |= outcome.qc
        if (entry := self.entries.get(job)) is not None:
            try:
                checkpoints.save(entry, outcome)
            except OSError as error:
                self.entries.clear()
                log.warning("If interrupted, this run cannot resume: %s", error)

    def runner(self, scheduler: str | None) -> AbstractContextManager[Callable[[list[Job]], object]]:
        plans = [source.plan for source in self.assembly.sources]
        if scheduler is not None:
            return cluster.connected(scheduler, plans, self.finish)
        return nullcontext(
            lambda jobs: each(
                lambda job: self.finish(job, process(job, plans[job.plan])), jobs, "Reading arrays"
            )
        )


def _unreadable(path: PathLike, pairs: Sequence[Pair], found: Findings) -> InputError:
    return InputError(f"No array in {path} could be used. For {pairs[0].name}: {found[0]['status']}.")


def read_idats(
    path: PathLike,
    *,
    probes: Iterable[str] | None = None,
    manifest: PathLike | None = None,
    mask: bool = True,
    samples: PathLike | pd.DataFrame | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    preprocessing: Preprocessing = "noob",
) -> AnnData:
    """Betas, M/(M + U), of every array under a folder, with quality control in `obsm["array_qc"]`.

    "noob" is minfi's preprocessNoob with single-sample dye correction (Triche 2013; Fortin 2017). `probes`
    keeps only those CpGs, so that memory does not grow with the array. Without a `manifest`, the array type
    is recognised and its manifest is taken from the cache or from Illumina. `samples` is a sheet that names
    and describes the arrays. `scheduler` is a Dask cluster's address, and `checkpoint` a folder that keeps
    finished arrays for a rerun.

    A sample whose `status` is not "ok" has no betas, nor has a probe with detection p > 0.01. With
    `mask=False`, whatever was measured is kept, and the p-values are in `layers["detection_p"]`.
    """
    check_choice("preprocessing", preprocessing, Preprocessing)
    pairs = find_pairs(path)
    if samples is not None:
        read_sheet(samples)  # A fault in the sheet should not wait for a long read.
    found: Findings = [{} for _ in pairs]
    scouts, others, manifests = _jobs(pairs, None if manifest is None else load_manifest(manifest), found)
    if not scouts:
        _refuse_wrong_manifest(pairs, found, manifests)
        raise _unreadable(path, pairs, found)
    wanted = None if probes is None else tuple(dict.fromkeys(map(str, probes)))
    assembly = Assembly(
        len(pairs), [source_for(one, wanted, preprocessing == "noob", mask) for one in manifests]
    )
    run = _Run(assembly, found, checkpoint)
    first, later = run.resume(scouts), run.resume(others)
    if resumed := len(scouts) + len(others) - len(first) - len(later):
        log.info("Resuming: %d of %d arrays are already done.", resumed, len(pairs))
    with run.runner(scheduler) as work:
        work(first)
        _refuse_wrong_manifest(pairs, found, manifests)
        work(later)
    if not any(_was_measured(qc) or qc["status"].startswith("failed_array") for qc in found):
        raise _unreadable(path, pairs, found)
    for number in {job.plan for job in scouts if "status" not in found[job.row]}:
        remember(manifests[number])

    obs = describe(pairs, [str(qc.get("sentrix_id") or "") for qc in found], samples)
    qc = qc_table(obs, found, assembly.snp_betas)
    platforms = sorted({qc["platform"] for qc in found if _was_measured(qc)})
    return AnnData(
        assembly.betas,
        obs=obs,
        var=pd.DataFrame(index=assembly.names.view()),
        obsm={READER_QC: qc},
        layers={} if mask else {"detection_p": assembly.detection_p},
        uns={"platform": "+".join(platforms), "preprocessing": preprocessing},
    )
