"""Write array_coverage.csv: how many of each catalogue library's CpGs each array has.

    python data/count_coverage.py 450K=FILE EPIC=FILE EPICv2=FILE MSA=FILE

Each file is a manifest or a list of an array's probes. A reference in several steps counts all their CpGs.
"""

import sys
from pathlib import Path

import pandas as pd

import methylod as ml
from methylod.datamodel.probes import canonical
from methylod.io.probe_lists import read_probes
from methylod.references._catalogue import ARRAYS, DATA_SET, entries


def main(files: dict[str, str]) -> None:
    arrays = {name: canonical(read_probes(files[name])).unique() for name in ARRAYS}
    rows = {}
    for name in (name for name, entry in entries().items() if entry.kind != DATA_SET):
        probes = canonical(ml.references.load(name).probes)
        found = {array: (listed.get_indexer(probes) >= 0).sum() for array, listed in arrays.items()}
        rows[name] = {"cpgs": len(probes), **found}
    pd.DataFrame(rows).T.rename_axis("name").to_csv(Path(__file__).with_name("array_coverage.csv"))


if __name__ == "__main__":
    main(dict(argument.split("=", 1) for argument in sys.argv[1:]))
