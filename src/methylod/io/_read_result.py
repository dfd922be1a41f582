"""Opening what `methylod run` wrote."""

from pathlib import Path

from anndata import AnnData

from methylod.datamodel import h5ad
from methylod.files import PathLike


def read_result(source: PathLike) -> AnnData:
    """The AnnData in a results folder, or in its `result.h5ad`, ready for `ml.get`, `ml.tl` and `ml.pl`."""
    path = Path(source)
    return h5ad.load(path / "result.h5ad" if path.is_dir() else path, "result")
