"""Raw arrays.

The cohorts repeat three real 450K arrays (GSE72556), gzipped as GEO serves them or plain as a scanner writes
them, from the page cache. Every tool is timed after a warm-up that leaves its manifest in memory. methylod's
time includes quality control and uses all cores; the peers' do neither. minfi's `read.metharray` and
`preprocessNoob` run on 4 arrays of each form, and its time is scaled to the other sizes. The floor is
decompressing the files on all cores. `methylod run` is a whole process, start-up and report included.
"""

import gzip
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HERE, METHYLOD, SHARED, Row, best_of, process, r_timings, scratch
from isal import igzip

import methylod as ml
from methylod.io.idat import read_idats
from methylod.parallel import each

sys.path.append(str(HERE.parent / "tests" / "support"))
from idat_files import REAL_SAMPLES, write_450k_manifest

MINFI = ["minfi", "IlluminaHumanMethylation450kmanifest", "IlluminaHumanMethylation450kanno.ilmn12.hg19"]
SUFFIXES = {"gzipped": ".idat.gz", "plain": ".idat"}
FEW, SOME, MANY = 4, 24, 400


def cohort(size: int, form: str) -> Path:
    folder = scratch() / f"idat-{size}-{form}"
    folder.mkdir(exist_ok=True)
    for number in range(size):
        for colour in ("Grn", "Red"):
            source = SHARED / f"idat/{REAL_SAMPLES[number % 3]}_{colour}.idat.gz"
            if form == "plain":
                packed, source = source, scratch() / source.stem
                if not source.exists():
                    source.write_bytes(gzip.decompress(packed.read_bytes()))
            link = folder / f"GSM{number:04}_{colour}{SUFFIXES[form]}"
            link.unlink(missing_ok=True)
            link.symlink_to(source)
    return folder


def mepylome(manifest: Path, folders: list[Path]) -> tuple[str, dict[Path, float]]:
    """Its name with its version, and its seconds for each folder."""
    python = os.environ.get("METHYLOD_BENCH_PYTHON", sys.executable)
    ask = "from importlib.metadata import version; print(version('mepylome'))"
    version = subprocess.run([python, "-c", ask], capture_output=True, text=True).stdout.strip()
    if not version:
        return "mepylome", {}
    command = [python, HERE / "idat_mepylome.py", manifest, *folders]
    seconds = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return f"mepylome {version}", dict(zip(folders, map(float, seconds[-len(folders) :]), strict=True))


def decompress(folder: Path) -> None:
    each(lambda file: len(igzip.decompress(file.read_bytes())), sorted(folder.iterdir()))


def rows() -> Iterator[Row]:
    os.environ["METHYLOD_CACHE"] = str(scratch() / "idat-cache")
    manifest = scratch() / "450k-manifest.csv"
    if not manifest.exists():
        write_450k_manifest(SHARED, manifest)
    library = ml.references.load("blood-450k").probes
    folders = {(size, form): cohort(size, form) for form in SUFFIXES for size in (FEW, SOME)}
    minfi = {form: r_timings("idat_minfi.R", MINFI, folders[FEW, form]).get("noob") for form in SUFFIXES}
    peer, peer_seconds = mepylome(manifest, list(folders.values()))

    def scaled_minfi(size: int, form: str) -> float | None:
        return minfi[form] and minfi[form] * size / FEW

    for (size, form), folder in folders.items():
        floor = best_of(partial(decompress, folder)) if form == "gzipped" else None
        for wanted, probes in (("all CpGs", None), ("a library", library)):
            work = f"Noob betas of {wanted}, {size} {form} arrays"
            seconds = best_of(partial(read_idats, folder, probes=probes, manifest=manifest))
            yield Row(work, seconds, "minfi", scaled_minfi(size, form), 40, floor_seconds=floor)
            yield Row(work, seconds, peer, peer_seconds.get(folder), 2, floor_seconds=floor)
    for size in (FEW, MANY):
        command = [
            *METHYLOD,
            "run",
            cohort(size, "gzipped"),
            "--manifest",
            manifest,
            "-o",
            scratch() / "idat-run",
        ]
        seconds, megabytes = process(command, repeats=3 if size == FEW else 1)
        work = f"`methylod run`, {size} gzipped arrays"
        yield Row(work, seconds, "minfi, betas only", scaled_minfi(size, "gzipped"), None, megabytes, 600)
