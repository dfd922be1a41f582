"""Converting to zarr.

Whole processes, on the simulated files of "From a file to proportions": 866,000 CpGs. The peer loads the
whole table with pandas and saves it with anndata, so its memory grows with the samples.
"""

import sys
from collections.abc import Iterator

from bench_files import csv, gdc_folder, made, write_transposed
from harness import METHYLOD, Row, process, scratch

PANDAS = """
import sys, anndata, pandas
anndata.AnnData(pandas.read_csv(sys.argv[1], index_col=0).T.astype("float32")).write_zarr(sys.argv[2])
"""


def rows() -> Iterator[Row]:
    for work, path, has_peer in [
        ("CSV, 100 samples (1 GB)", csv(100), True),
        ("CSV with samples in rows, 100 samples", made("transposed.csv", write_transposed), False),
        ("GDC folder, 40 samples", gdc_folder(40), False),
    ]:
        seconds, megabytes = process([*METHYLOD, "convert", path, "-o", scratch() / "converted.zarr"], 1)
        row = Row(f"`convert`, {work}", seconds, megabytes=megabytes)
        if has_peer:
            row.peer_seconds, peak = process([sys.executable, "-c", PANDAS, path, scratch() / "peer.zarr"], 1)
            row.peer = f"pandas and anndata ({peak:,.0f} MB)"
        yield row
