"""Scanning a large text file in a second process while this one imports its libraries.

A thread would wait for the interpreter lock, which imports hold. This module is light to import.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from methylod.datamodel.probe_names import plain
from methylod.errors import InputError
from methylod.io import compression
from methylod.io.dialect import split
from methylod.io.text.sniffing import Layout, numbered_lines, sniff

if TYPE_CHECKING:
    from methylod.io.text.line_filter import Batch

LEADING = " \t\"'"  # What may stand before a name in its field.
# Below these sizes the scan takes less than starting a process does.
WORTHWHILE_BYTES = {"plain": 200_000_000, "compressed": 10_000_000}


class Plan(NamedTuple):
    """Which lines to keep: those from `first_line` on whose `key` field starts with one of `prefixes`."""

    path: Path
    newline: bytes
    separator: str
    first_line: int
    key: int
    prefixes: frozenset[str] | None


def plan_for(layout: Layout, probes: Iterable[str] | None) -> Plan:
    prefixes = None
    if probes is not None and not layout.transposed:
        # Bytes are compared, so a prefix stops where case or quoting could spell a name in two ways.
        prefixes = frozenset(re.split(r"[^ !#-~]", plain(name).lstrip(LEADING))[0] for name in probes)
    return Plan(layout.path, layout.newline, layout.separator, layout.first_line, layout.key, prefixes)


@dataclass
class Scanning(os.PathLike[str]):
    """A path whose scan is under way. `ml.io.read` takes it like any other."""

    plan: Plan
    process: subprocess.Popen[bytes]
    output: IO[bytes]

    def __fspath__(self) -> str:
        return str(self.plan.path)

    def covers(self, plan: Plan) -> bool:
        """Wait for the scan if it keeps every line that `plan` would, and say whether it can be used."""
        same_file = plan._replace(prefixes=None) == self.plan._replace(prefixes=None)
        enough = plan.prefixes is not None and plan.prefixes <= (self.plan.prefixes or frozenset())
        return same_file and enough and self.process.wait() == 0

    def batches(self) -> Iterator["Batch"]:
        self.output.seek(0)
        while True:
            batch = pickle.load(self.output)  # Written by our own process, to a file that has no name.
            if isinstance(batch, InputError):
                raise batch
            yield batch
            if batch.ending:
                return


def is_worthwhile(path: Path) -> bool:
    """Whether this is a text file large enough to scan ahead."""
    size = path.stat().st_size if path.is_file() else 0
    if size < WORTHWHILE_BYTES["compressed"] or compression.kind(path) != "text":
        return False
    return size >= WORTHWHILE_BYTES["plain"]


def likely_probes(reference: Path) -> list[str]:
    """The probes of a reference's file, without importing pandas; none if they are not found so simply.

    This is a hint. If the reference turns out to have others, the input is scanned again.
    """
    try:
        kind = compression.kind(reference)
        if kind == "h5ad":
            import h5py

            with h5py.File(reference) as file:
                index = file["var"][file["var"].attrs["_index"]]
                return list((index if isinstance(index, h5py.Dataset) else index["values"]).asstr()[:])
        if kind == "r":
            from methylod.io.binary.r_serialization import objects_in

            with objects_in(reference) as objects:
                return [
                    n for node in objects.values() for rows in node["dimnames"].value[:1] for n in rows.value
                ]
        if kind == "text" and not (layout := sniff(reference)).transposed:
            lines = (line for number, line in numbered_lines(reference) if number >= layout.first_line)
            rows = (split(line.decode(errors="replace"), layout.separator, str(reference)) for line in lines)
            return [name for row in rows for name in row[layout.key : layout.key + 1] if name]
    except (InputError, OSError, KeyError):
        pass  # Loading the reference will say what is wrong with it.
    return []


@contextmanager
def scanning(path: Path, probes: list[str]) -> Iterator[Scanning | Path]:
    """Start the scan of a text matrix for `probes`, which may be more than are asked for later."""
    layout = sniff(path, {plain(name) for name in probes})
    if layout.transposed or layout.sequencing:
        yield path
        return
    with ExitStack() as stack:
        plan, output = plan_for(layout, probes), stack.enter_context(tempfile.TemporaryFile())
        request = stack.enter_context(tempfile.TemporaryFile())
        pickle.dump(plan, request)
        request.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=request,
            stdout=output,
            stderr=subprocess.DEVNULL,  # If it fails, this process scans the file and meets the fault itself.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        yield Scanning(plan, process, output)


def serve() -> None:
    """The second process: a plan comes in, and batches go out."""
    from methylod.io.text.line_filter import batches

    try:
        for batch in batches(pickle.load(sys.stdin.buffer)):
            pickle.dump(batch, sys.stdout.buffer)
    except InputError as error:
        pickle.dump(error, sys.stdout.buffer)
