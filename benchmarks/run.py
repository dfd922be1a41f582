"""Time methylod beside its peers and print Markdown tables.

python benchmarks/run.py              # every suite
python benchmarks/run.py core files   # only bench_core.py and bench_files.py
"""

import importlib
import logging
import os
import sys

from harness import HERE, SHARED, Row


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return (
        f"{seconds * 1000:.3g} ms"
        if seconds < 0.9995
        else f"{seconds:.3g} s"
        if seconds < 999
        else f"{seconds:,.0f} s"
    )


def line(row: Row) -> str:
    ratio = target = memory = ""
    if row.peer:
        ratio = "not installed"
    if row.peer_seconds is not None:
        times = row.peer_seconds / row.seconds
        ratio = f"{times:,.0f}x" if times >= 10 else f"{times:.2f}x"
        if row.target:
            target = f"{row.target:.3g}x" + ("" if times >= row.target else " **missed**")
    if row.megabytes is not None:
        memory = f"{row.megabytes:,.0f}"
        if row.megabytes_limit:
            missed = "" if row.megabytes <= row.megabytes_limit else " **missed**"
            memory += f" (limit {row.megabytes_limit:,.0f}){missed}"
    cells = [row.work, duration(row.seconds), memory, duration(row.floor_seconds), row.peer]
    return "| " + " | ".join([*cells, duration(row.peer_seconds), ratio, target]) + " |"


def main() -> None:
    logging.getLogger("methylod").disabled = True  # Its notices would land between the rows.
    if SHARED.is_dir():
        os.environ.setdefault("METHYLOD_DATA", str(SHARED / "downloads"))
    for name in sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py")):
        suite = importlib.import_module(f"bench_{name}")
        title, _, method = (suite.__doc__ or name).partition("\n")
        print(f"## {title.rstrip('.')}\n{method}")
        print(
            "| Work | methylod | Peak MB | Floor | Peer | Peer's time | Ratio | Target |\n" + "|---" * 8 + "|"
        )
        for row in suite.rows():
            print(line(row), flush=True)
        print()


if __name__ == "__main__":
    main()
