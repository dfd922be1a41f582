"""Opening what `methylod run` wrote."""

from pathlib import Path

from anndata import AnnData

from methylod.datamodel import h5ad
from methylod.files import PathLike


def read_result(source: PathLike) -> AnnData:
    """Open the results that `methylod run` wrote.

    Parameters
    ----------
    source
        A results folder, its `result.h5ad`, or a result that was saved with `write_h5ad`.

    Returns
    -------
    anndata.AnnData
        The samples at the library's CpGs, ready for `ml.get`, `ml.tl` and `ml.pl`.
    """
    path = Path(source)
    return h5ad.load(path / "result.h5ad" if path.is_dir() else path, "result")
