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
from methylod.references._catalogue import DATA_SET, Entry, entries, fetch

log = logging.getLogger("methylod")

ReferenceLike: TypeAlias = Reference | PathLike | pd.DataFrame


@cache
def _tables_in(path: Path) -> dict[str, pd.DataFrame]:
    if path.suffix != ".rda":
        return {"": io.read_means(path)}
    from methylod.io.binary.r_objects import read_objects

    return read_objects(path)


def _from_catalogue(entry: Entry) -> Reference:
    tables = _tables_in(fetch(entry.name)[0])
    (means,) = [tables[entry.table]] if entry.table else tables.values()
    return Reference.from_means(means.rename(columns=entry.names), **entry.about)


def load(source: ReferenceLike) -> Reference:
    """A reference from a catalogue name, a saved `.h5ad`, or a table of means (CpGs x cell types)."""
    if isinstance(source, Reference):
        return source
    if isinstance(source, pd.DataFrame):
        return Reference.from_means(io.read_means(source))
    if isinstance(source, AnnData):
        raise InputError("A reference is not a plain AnnData. Make one with ml.references.build.")
    libraries = {name: entry for name, entry in entries().items() if entry.kind != DATA_SET}
    if isinstance(source, str) and source in libraries:
        return _from_catalogue(libraries[source])
    path = Path(source)
    if not path.exists() and not path.suffix:
        raise unknown("reference", source, libraries)
    if path.exists() and compression.kind(path) == "h5ad":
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
