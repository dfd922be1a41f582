"""To R and back.

In a warm process with R started. The conversions take a result of 1,000 simulated samples x 1,200 CpGs, and
their floor is R's own `saveRDS` or `readRDS` of the same object. The other rows use real 450K arrays
(GSE72556), and nearly all of their time is minfi's. `import_reference` and `normalize_with_reference` use the
tests' small package of 17 arrays x 8,600 CpGs, which stands in for a FlowSorted package. Rows that lack an R
package are left out.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench_idat import FEW, MINFI, cohort
from harness import HERE, SHARED, Row, best_of
from simulated import mixtures, purified

import methylod as ml
from methylod.r_runtime.session import require


def has(*packages: str) -> bool:
    try:
        return all(map(require, packages))
    except ml.r.RMissingError:
        return False


def once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def conversions(folder: Path) -> Iterator[Row]:
    from rpy2.robjects import r

    reference, path, plain = purified(1200, 12), folder / "result.rds", str(folder / "plain.rds")
    ml.run(adata := mixtures(reference, 1000), reference)
    experiment = ml.r.to_summarized_experiment(adata)
    for work, ours, floor in [
        ("`r.to_summarized_experiment`", partial(ml.r.to_summarized_experiment, adata), None),
        ("`r.from_summarized_experiment`", partial(ml.r.from_summarized_experiment, experiment), None),
        ("`r.write_rds`", partial(ml.r.write_rds, adata, path), partial(r["saveRDS"], experiment, plain)),
        (
            "`r.from_summarized_experiment`, a file",
            partial(ml.r.from_summarized_experiment, path),
            partial(r["readRDS"], plain),
        ),
    ]:
        yield Row(work, best_of(ours, budget=1), floor_seconds=floor and best_of(floor, budget=1))


def imports(folder: Path) -> Iterator[Row]:
    from rpy2.robjects import r

    # Making the package also loads minfi and its manifest, so these slow rows need no warm-up.
    r((HERE.parent / "tests/r/r_sorted_package.R").read_text())(str(SHARED / "idat"), str(folder))
    package, arrays = "FlowSorted.Data.450k", folder / "arrays.rds"
    for work, ours in [
        ("`r.import_reference`", partial(ml.r.import_reference, package, library="TestLibrary")),
        (
            "`r.normalize_with_reference`",
            partial(ml.r.normalize_with_reference, arrays, package, library="TestLibrary"),
        ),
        (f"`r.from_minfi`, {FEW} gzipped arrays", partial(ml.r.from_minfi, cohort(FEW, "gzipped"))),
    ]:
        yield Row(work, once(ours))


def measured() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        if has("SummarizedExperiment"):
            yield from conversions(Path(folder))
        if has(*MINFI, "FlowSorted.Blood.EPIC"):
            yield from imports(Path(folder))


def rows() -> Iterator[Row]:
    """The rows are measured by the Python that has rpy2, and come back in a file, since R prints too."""
    with tempfile.NamedTemporaryFile("r") as file:
        python = os.environ.get("METHYLOD_BENCH_RPY2", sys.executable)
        subprocess.run([python, __file__, file.name], stdout=subprocess.DEVNULL, check=True)
        yield from (Row(**row) for row in json.load(file))


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps([vars(row) for row in measured()]))
