"""Seeded mutations of small files, read under a cap on memory and time.

`python tests/support/fuzzing.py PARSER FIRST LAST` tries those seeds, and prints each one that ends in
anything but a result or a refusal. PARSER is r, idat or text.
"""

import bz2
import gzip
import logging
import lzma
import random
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from idat_files import idat_bytes
from paths import ROOT

import methylod as ml
from methylod.io.idat.binary import BadArray, read_scan

SECONDS, MEGABYTES = 5, 1024
NUMBERS = [0, 1, -1, 2, 13, 14, 16, 19, 238, 254, 255, 1 << 16, 1 << 24, (1 << 31) - 1, -(1 << 31)]
TOKENS = [*'",;\t \n\r#!|%<\0', "", "NA", "-1", "1e999", "inf", "cg00000002", "Detection Pval", "é", "\ufeff"]
PROBES = [f"cg{n:08}" for n in range(1, 9)]


def r_files():
    unpack = {b"\x1f": gzip.decompress, b"B": bz2.decompress, b"\xfd": lzma.decompress}
    packed = [path.read_bytes() for path in sorted((ROOT / "tests/io/binary/r_files").glob("*.rd?"))]
    return [unpack.get(data[:1], bytes)(data) for data in packed]


def idat_files():
    return [idat_bytes(np.arange(20) + 100, np.arange(20) * 99, np.full(20, 9), "200000000001_R01C01")]


def text_files():
    betas = pd.DataFrame(np.random.default_rng(0).random((8, 3)).round(3), PROBES, ["A", "B", "C"])
    signals = {
        f"{s} {kind} signal": 1000 * betas[s] for s in betas for kind in ("Methylated", "Unmethylated")
    }
    series = '!Sample_geo_accession\t"A"\t"B"\t"C"\n!Sample_characteristics_ch1\t"age: 1"\t"age: 2"\t""\n'
    table = betas.to_csv(sep="\t", index_label="ID_REF")
    texts = [
        betas.to_csv(),
        betas.to_csv(sep=";", decimal=",", quoting=2, lineterminator="\r\n"),
        betas.to_csv(sep=" ", index_label=False),
        betas["A"].to_csv(sep="\t", header=False),
        betas.T.assign(sex=["f", "m", None], age=[30, 41, 52]).to_csv(),
        betas.join((0 * betas).add_suffix(".Detection Pval")).assign(CHR=1, gene="A;B").to_csv(sep="\t"),
        pd.DataFrame(signals).to_csv(),
        f"{series}!series_matrix_table_begin\n{table}!series_matrix_table_end\n",
        "Scan REF\tS1\tS2\tS3\n"
        + betas.to_csv(sep="\t", index_label="Reporter REF", header=["AVG_Beta"] * 3),
    ]
    return [text.encode() for text in texts]


def mutated(data, rng, parser):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, size = rng.randrange(len(data) + 1), rng.choice([1, 1, 4, 16, 100])
        match rng.randrange(10):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = data[at : at + size] * rng.choice([1, 2, 500])
            case 3:
                data[at : at + 1] = bytes([rng.randrange(256)])
            case _ if parser == "text":
                data[at : at + rng.choice([0, 1, size])] = rng.choice(TOKENS).encode()
            case _:
                # Lengths and types are small numbers, so a change is aimed at one of those.
                at = data.find(b"\0\0\0", at) - (parser == "idat")
                data[at : at + 4] = struct.pack("<i" if parser == "idat" else ">i", rng.choice(NUMBERS))
    return bytes(data)


def read(parser, path, seed):
    if parser == "idat":
        return read_scan(path)
    adata = ml.io.read(path, probes=PROBES if seed % 2 else None)
    assert not (np.abs(adata.X - 0.5) > 0.6 + 1e-9).any()
    return adata


def main(parser, first, last):
    def too_slow(*_):
        raise SystemError(f"more than {SECONDS} s")

    originals = {"r": r_files, "idat": idat_files, "text": text_files}[parser]()
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    signal.signal(signal.SIGPROF, too_slow)
    outcomes = {"read": 0, "refused": 0, "failed": 0}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input")).write_bytes(originals[0])
        read(parser, path, 0)  # Libraries reserve their address space on first use.
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (MEGABYTES << 20), resource.RLIM_INFINITY))
        for seed in range(first, last):
            rng = random.Random(seed)
            path.write_bytes(mutated(rng.choice(originals), rng, parser))
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                read(parser, path, seed)
                outcomes["read"] += 1
            except (ml.InputError, BadArray):
                outcomes["refused"] += 1
            except Exception as error:
                outcomes["failed"] += 1
                place = [
                    frame
                    for frame in traceback.extract_tb(error.__traceback__)
                    if "methylod/" in frame.filename
                ][-1:]
                print(f"seed {seed}: {error!r:.100} at {[(Path(f.filename).name, f.lineno) for f in place]}")
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(*outcomes.values())


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
