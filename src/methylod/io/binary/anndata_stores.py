"""AnnData in memory, in h5ad files and in zarr stores. Only the library's columns are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset

from methylod.datamodel.matrix_columns import floats, in_memory, take_columns
from methylod.datamodel.probes import matrix_of
from methylod.datamodel.results import READER_QC, checked_findings
from methylod.errors import InputError
from methylod.io.binary.data_frames import names_probes
from methylod.io.blocks import Measured, Request


def _measured(
    source: str, matrix: Any, obs: pd.DataFrame, var: pd.DataFrame, qc: Any, request: Request
) -> Measured:
    if not names_probes(var.index, request) and names_probes(obs.index, request):
        rows = request.positions(obs.index)
        values = floats(matrix[rows]).T if len(rows) else np.empty((len(var), 0))
        return Measured(source, values, var.index, obs.index[rows], obs=var.copy(), var=obs.iloc[rows])
    columns = request.positions(var.index)
    findings = {name: column.to_numpy() for name, column in checked_findings(qc, obs.index).items()}
    values, var = take_columns(matrix, columns), var.iloc[columns]
    return Measured(source, values, obs.index, var.index, obs=obs.copy(), var=var, qc=findings)


def read_anndata(adata: AnnData, request: Request) -> Measured:
    matrix = matrix_of(adata.layers, request.layer, lambda: adata.X)
    return _measured(
        "The AnnData", matrix, in_memory(adata.obs), in_memory(adata.var), adata.obsm.get(READER_QC), request
    )


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


@contextmanager
def _store(path: Path) -> Iterator[Any]:
    if path.is_dir():
        import zarr

        yield zarr.open_group(path, mode="r")
    else:
        with h5py.File(path, "r") as file:
            yield file


def read_store(path: Path, request: Request) -> Measured:
    """anndata's backed mode would load every layer, so the elements are opened one by one."""
    try:
        with _store(path) as store:
            if "obs" not in store or "var" not in store:
                raise InputError(f"{path} is not an AnnData: it has no obs and var. Write it with anndata.")
            matrix = matrix_of(store.get("layers", {}), request.layer, lambda: store.get("X"))
            matrix = matrix if hasattr(matrix, "dtype") else sparse_dataset(matrix)
            qc = read_elem(store["obsm"][READER_QC]) if READER_QC in store.get("obsm", {}) else None
            return _measured(str(path), matrix, read_elem(store["obs"]), read_elem(store["var"]), qc, request)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be read as an AnnData; it may be truncated or damaged: {error}"
        ) from error
