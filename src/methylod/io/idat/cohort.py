"""A folder of arrays as one AnnData."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import READER_QC
from methylod.errors import InputError
from methylod.files import PathLike
from methylod.io.idat import cluster
from methylod.io.idat.assembly import Assembly, source_for
from methylod.io.idat.binary import BadArray, count_addresses
from methylod.io.idat.checkpoints import Checkpoint
from methylod.io.idat.findings import processing, qc_table
from methylod.io.idat.folders import Pair, find_pairs
from methylod.io.idat.layout import WRONG_MANIFEST
from methylod.io.idat.manifests import Manifest, load_manifest, platform_of, remember, usual_manifest
from methylod.io.idat.naming import describe
from methylod.io.idat.preprocess import FAILED_ARRAY, Findings, Job, Outcome, process
from methylod.io.sheets.sample_sheets import read_sheet
from methylod.options import check_choice
from methylod.parallel import each, progress

log = logging.getLogger("methylod")

Preprocessing = Literal["noob", "raw"]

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
    pairs: Sequence[Pair], given: Manifest | None, found: list[Findings]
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


def _refuse_wrong_manifest(
    pairs: Sequence[Pair], found: list[Findings], manifests: Sequence[Manifest]
) -> None:
    misfits = [row for row, qc in enumerate(found) if qc.get("status", "").startswith(WRONG_MANIFEST)]
    if misfits and not any("undetected" in qc for qc in found):
        name, why = pairs[misfits[0]].name, found[misfits[0]]["status"].partition(": ")[2]
        raise InputError(
            f"The manifest {manifests[0].source} is the wrong one for {name} ({why}). "
            "Pass Illumina's manifest for this array type with --manifest."
        )


def _unreadable(path: PathLike, pairs: Sequence[Pair], found: list[Findings]) -> InputError:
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
    found: list[Findings] = [{} for _ in pairs]
    scouts, others, manifests = _jobs(pairs, None if manifest is None else load_manifest(manifest), found)
    if not scouts:
        _refuse_wrong_manifest(pairs, found, manifests)
        raise _unreadable(path, pairs, found)
    wanted = None if probes is None else tuple(dict.fromkeys(map(str, probes)))
    sources = [source_for(one, wanted, preprocessing == "noob", mask) for one in manifests]
    assembly, kept = Assembly(len(pairs), sources), Checkpoint(checkpoint, scouts + others, sources)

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
    for number in {job.plan for job in scouts if "status" not in found[job.row]}:
        remember(manifests[number])

    obs = describe(pairs, [qc.get("sentrix_id", "") for qc in found], samples)
    qc = qc_table(obs, found, assembly.genotypes)
    platforms = sorted({qc["platform"] for qc in found if "undetected" in qc})
    return AnnData(
        assembly.betas,
        obs=obs,
        var=pd.DataFrame(index=assembly.names.view()),
        obsm={READER_QC: qc},
        layers={} if mask else {"detection_p": assembly.detection_p},
        uns={
            "platform": "+".join(platforms),
            "preprocessing": preprocessing,
            "methylod_input": {"idat": processing(platforms, preprocessing == "noob", mask)},
        },
    )
