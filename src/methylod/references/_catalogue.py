"""The catalogue: what each name stands for, and where its files are. This module is light to import."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from methylod.errors import unknown
from methylod.files import shipped

BUILT_IN, LIBRARY, DATA_SET = "built-in", "library", "data set"


class Entry(NamedTuple):
    """One file. A data set can have several."""

    name: str
    kind: str
    platform: str
    preprocessing: str
    content: str
    licence: str
    citation: str
    file: str
    sha256: str
    url: str

    @property
    def about(self) -> dict[str, str]:
        return {field: getattr(self, field) for field in ("name", "platform", "preprocessing", "citation")}


@cache
def entries() -> list[Entry]:
    return [Entry(**row) for row in csv.DictReader(shipped("catalogue.csv").read_text().splitlines())]


def fetch(name: str) -> list[Path]:
    """The files of a catalogue entry: built in, in the METHYLOD_DATA folder, cached, or else downloaded."""
    chosen = [entry for entry in entries() if entry.name == name]
    if not chosen:
        raise unknown("catalogue entry", name, (entry.name for entry in entries()))
    if chosen[0].kind == BUILT_IN:
        return [shipped(chosen[0].file)]
    from methylod.io import download

    return [download.fetch(entry.file, entry.url, entry.sha256) for entry in chosen]
