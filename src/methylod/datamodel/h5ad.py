"""Saving to h5ad with a format version, in a way that every supported anndata reads back."""

import io
from collections.abc import Mapping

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


def _renamed(value: object, old: str, new: str) -> object:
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
    image = io.BytesIO()  # HDF5 crashes when a write of its own fails, as on a full disk.
    with h5py.File(image, "w") as file, anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(file, "/", portable)
    with atomic(path) as scratch:
        scratch.write_bytes(image.getbuffer())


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
