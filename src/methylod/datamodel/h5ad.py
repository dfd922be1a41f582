"""Saving to h5ad with a format version, in a way that every supported anndata reads back."""

import io
from collections.abc import Mapping
from typing import Any

import anndata
import h5py
import pandas as pd
from anndata import AnnData

from methylod.errors import InputError
from methylod.files import PathLike, atomic

FORMAT_VERSION = 1
_STAMP = "methylod_format"
# HDF5 reads "/" in a name as a folder, so names hold the division slash on disk.
_STAND_IN = "\u2215"


class _PatientFile(io.FileIO):
    """HDF5 crashes when a write fails, as on a full disk, so this file keeps the error until it closes."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data)
        try:
            while len(left) and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.failure else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.failure:
            raise self.failure


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.rename(columns=lambda name: str(name).replace(old, new))
    if isinstance(value, Mapping):
        return {str(key).replace(old, new): _renamed(item, old, new) for key, item in value.items()}
    return value


def _with_names_changed(adata: AnnData, old: str, new: str) -> AnnData:
    parts = {part: _renamed(getattr(adata, part), old, new) for part in ("obs", "var", "obsm", "varm", "uns")}
    return AnnData(adata.X, **parts)


def save(adata: AnnData, path: PathLike, kind: str) -> None:
    """Write a "reference" or a "result" atomically."""
    portable = _with_names_changed(adata, "/", _STAND_IN)
    portable.uns[_STAMP] = {"kind": kind, "version": FORMAT_VERSION}
    with (
        atomic(path) as scratch,
        _PatientFile(scratch, "w+") as raw,
        h5py.File(raw, "w") as file,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        anndata.io.write_elem(file, "/", portable)


def load(path: PathLike, kind: str) -> AnnData:
    """Read what `save` wrote."""
    try:
        adata = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as h5ad: {error}") from error
    stamp = adata.uns.pop(_STAMP, {})
    if stamp.get("kind") != kind:
        maker = "methylod reference build" if kind == "reference" else "methylod run"
        raise InputError(f"{path} is not a saved methylod {kind}. Make one with `{maker}`.")
    if stamp["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {stamp['version']}, and this methylod reads up to {FORMAT_VERSION}. "
            "Upgrade methylod."
        )
    return _with_names_changed(adata, _STAND_IN, "/")
