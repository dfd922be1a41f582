"""From a name, a file or a table to a Reference."""

import logging
from functools import cache
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from anndata import AnnData

from methylod import io
from methylod.datamodel import h5ad
from methylod.datamodel.probes import match
from methylod.datamodel.reference import Reference
from methylod.errors import InputError, unknown
from methylod.files import PathLike
from methylod.io import compression
from methylod.references._catalogue import BUILT_IN, DATA_SET, Entry, entries, fetch

log = logging.getLogger("methylod")

ReferenceLike: TypeAlias = Reference | PathLike | pd.DataFrame


def catalogue() -> pd.DataFrame:
    """The names that `load` and `fetch` take, and whether each can be used without a download."""
    from methylod.io.download import find

    table = pd.DataFrame(entries())
    table["available"] = [
        entry.kind == BUILT_IN or bool(find(entry.file, entry.sha256)) for entry in entries()
    ]
    table["available"] = table.groupby("name")["available"].transform("all")
    return table.drop_duplicates("name", ignore_index=True)[
        ["name", "kind", "platform", "content", "licence", "available", "citation"]
    ]


@cache
def _means_in(path: Path) -> pd.DataFrame:
    if path.suffix == ".csv":
        return io.read_means(path)
    from methylod.io.binary.r_objects import read_objects

    (means,) = read_objects(path).values()
    return means


def _from_catalogue(entry: Entry) -> Reference:
    return Reference.from_means(_means_in(fetch(entry.name)[0]), **entry.about)


def load(source: ReferenceLike) -> Reference:
    """A reference from a catalogue name, a saved `.h5ad`, or a table of means (CpGs x cell types)."""
    if isinstance(source, Reference):
        return source
    if isinstance(source, pd.DataFrame):
        return Reference.from_means(io.read_means(source))
    if isinstance(source, AnnData):
        raise InputError("A reference is not a plain AnnData. Make one with ml.references.build.")
    libraries = {entry.name: entry for entry in entries() if entry.kind != DATA_SET}
    if isinstance(source, str) and source in libraries:
        return _from_catalogue(libraries[source])
    path = Path(source)
    if not path.exists() and not path.suffix:
        raise unknown("reference", source, libraries)
    if compression.kind(path) == "h5ad":
        return Reference(h5ad.load(path, "reference"))
    return Reference.from_means(io.read_means(path), name=path.name)


def choose(adata: AnnData) -> Reference:
    """The built-in reference for these data.

    EPIC arrays have nearly all CpGs of both; the 450K has all of blood-450k and 43% of blood-epic.
    """
    epic, legacy = load("blood-epic"), load("blood-450k")
    in_epic, in_legacy = ((match(adata.var_names, each.probes).library >= 0).sum() for each in (epic, legacy))
    chosen = epic if in_epic >= 0.7 * in_legacy else legacy
    log.info(
        "Using the reference %s: the data have %d CpGs of blood-epic and %d of blood-450k.",
        chosen.name,
        in_epic,
        in_legacy,
    )
    return chosen
