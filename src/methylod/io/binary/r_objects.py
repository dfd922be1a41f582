"""Matrices, data frames and SummarizedExperiments in R's .rds and .rda files, without R."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylod.datamodel.matrix_columns import runs
from methylod.datamodel.variables import storable
from methylod.errors import InputError, listed, unknown
from methylod.files import PathLike
from methylod.io.binary import r_serialization
from methylod.io.binary.data_frames import Columns, names_probes, read_columns
from methylod.io.binary.r_serialization import Node
from methylod.io.blocks import Measured, Request

_CELLS_AT_ONCE = 1 << 18
_NUMERIC = (r_serialization.LOGICAL, r_serialization.INTEGER, r_serialization.REAL)


def _floats(stored: Any) -> np.ndarray:
    values = np.asarray(stored)
    if values.dtype.kind == "i":
        return np.where(values == r_serialization.NA_INTEGER, np.nan, values)
    return np.where(np.isnan(values), np.nan, values)  # R's NA is a signalling NaN, which numpy warns about.


def _is_numeric(node: Node) -> bool:
    return node.kind in _NUMERIC and "levels" not in node.attributes


def _vector(node: Node) -> Any:
    """A column of a data frame, or None for one that is no plain vector."""
    if node.kind == r_serialization.STRINGS:
        return node.value
    if node.kind not in _NUMERIC:
        return None
    values = _floats(node.value[:])
    if not _is_numeric(node):
        return pd.Categorical.from_codes(np.nan_to_num(values).astype(np.int64) - 1, node["levels"].value)
    if node.kind == r_serialization.REAL or np.isnan(values).any():
        return values
    return values.astype(bool if node.kind == r_serialization.LOGICAL else np.int64)


def _named(node: Node) -> dict[str, Node]:
    names = node["names"].value or [str(number + 1) for number in range(len(node.value))]
    return dict(zip(names, node.value, strict=True))


def _frame(columns: Node, index: Any) -> pd.DataFrame:
    vectors = {name: _vector(column) for name, column in _named(columns).items() if not column["dim"].value}
    return pd.DataFrame({name: cells for name, cells in vectors.items() if cells is not None}, index=index)


def _row_names(frame: Node) -> list[str] | None:
    return frame["row.names"].value if frame["row.names"].kind == r_serialization.STRINGS else None


def _is_frame(node: Node) -> bool:
    return node.kind == r_serialization.LIST and "data.frame" in node["class"].value


def _is_matrix(node: Node) -> bool:
    return node.kind in _NUMERIC and len(node["dim"].value) == 2


def _dimnames(matrix: Node) -> list[Any]:
    return [names.value or None for names in matrix["dimnames"].value] or [None, None]


def _part(matrix: Node, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Rows x columns, read a few whole columns at a time."""
    height = int(matrix["dim"].value[:][0])
    table = np.empty((len(columns), len(rows)))
    for run in runs(columns, max(1, _CELLS_AT_ONCE // max(1, height))):
        low, high = columns[run][0], columns[run][-1] + 1
        block = np.asarray(matrix.value[low * height : high * height]).reshape(high - low, height)
        table[run] = _floats(block[np.ix_(columns[run] - low, rows)])
    return table.T


def read_objects(path: PathLike) -> dict[str, pd.DataFrame]:
    """The numeric matrices and the data frames in an .rda or .rds file, with their dimnames."""
    tables = {}
    with r_serialization.objects_in(Path(path)) as objects:
        for name, node in objects.items():
            if _is_frame(node):
                tables[name] = _frame(node, _row_names(node))
            elif _is_matrix(node):
                tables[name] = pd.DataFrame(
                    _part(node, *map(np.arange, node["dim"].value[:])), *_dimnames(node)
                )
    return tables


def _matrix_columns(matrix: Node, source: str, rows: Any = None, columns: Any = None) -> Columns:
    own_rows, own_columns = _dimnames(matrix)
    if not (rows or own_rows) or not (columns or own_columns):
        raise InputError(f"{source}: the matrix lacks row or column names. In R, set its dimnames.")
    return Columns(source, columns or own_columns, rows or own_rows, {}, lambda r, c: _part(matrix, r, c))


def _frame_columns(frame: Node, source: str) -> Columns:
    def numeric(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        parts = [_floats(np.asarray(frame.value[column].value[:])[rows]) for column in columns]
        return np.reshape(parts, (len(columns), len(rows))).T

    others = {n: _vector(column) for n, column in enumerate(frame.value) if not _is_numeric(column)}
    if any(cells is None for cells in others.values()) or any(column["dim"].value for column in frame.value):
        raise InputError(f"{source}: the data frame has lists or matrices as columns. Save the betas alone.")
    return Columns(source, frame["names"].value, _row_names(frame), others, numeric)


def _assays(experiment: Node) -> dict[str, Node]:
    assays = experiment["assays"]
    fields = dict(assays[".xData"].value)  # Before Bioconductor 3.10, assays were fields of an environment.
    return _named(fields.get(".->data", fields.get("data", assays["data"]))["listData"])


def _read_experiment(experiment: Node, source: str, request: Request) -> Measured:
    assays, samples = _assays(experiment), experiment["colData"]["rownames"]
    probes = (
        experiment["NAMES"]
        if "rowRanges" not in experiment.attributes
        else experiment["rowRanges"]["ranges"]["NAMES"]
    )
    rows, columns = (
        names.value if names.kind == r_serialization.STRINGS else None for names in (probes, samples)
    )

    def read(name: str) -> Measured:
        if not _is_matrix(assays[name]):
            raise InputError(
                f"{source}: the assay {name} is not a plain matrix; it may live in an HDF5 file. "
                "In R, save as.matrix(assay(x))."
            )
        return read_columns(_matrix_columns(assays[name], source, rows, columns), request)

    if request.layer is not None and request.layer not in assays:
        raise unknown("assay", request.layer, assays)
    betas = [name for name in assays if name.lower() in ("beta", "betas", "b")]
    m_values = ["M"] if "M" in assays and "Cov" not in assays else []  # Beside Cov, M is a count of reads.
    order = [*m_values, *betas] if request.scale == "m" else [*betas, *m_values]
    if chosen := request.layer or next(iter(order or (assays if len(assays) == 1 else [])), None):
        measured = replace(read(chosen), scale="m" if chosen in m_values else None)
    elif "Meth" in assays and "Unmeth" in assays:
        measured = read("Meth")
        with np.errstate(invalid="ignore"):
            measured = replace(
                measured, values=measured.values / (measured.values + read("Unmeth").values), scale="beta"
            )
    else:
        raise InputError(
            f"{source} has no assay Beta or M; it has {listed(assays)}. "
            "Name one as the layer, or save getBeta(x) in R."
        )
    if columns and len(set(columns)) == len(columns):
        measured.obs = storable(_frame(experiment["colData"]["listData"], columns).reindex(measured.samples))
    return measured


def _holds_probes(node: Node, request: Request) -> bool:
    if _is_frame(node):
        texts = [column.value for column in node.value[:3] if column.kind == r_serialization.STRINGS]
        candidates = [_row_names(node), node["names"].value, *texts]
    else:
        candidates = _dimnames(node)
    return node.kind == r_serialization.S4 or any(
        names and names_probes(names, request) for names in candidates
    )


def read_r(path: Path, request: Request) -> Measured:
    """Of several objects, the one named as the layer is read, or else the only one that has probes."""
    with r_serialization.objects_in(path) as objects:
        if (
            len(objects) == 1
            and (only := next(iter(objects.values()))).kind == r_serialization.LIST
            and not _is_frame(only)
        ):
            objects = _named(only)
        tables = {
            name: node
            for name, node in objects.items()
            if _is_frame(node)
            or _is_matrix(node)
            or (node.kind == r_serialization.S4 and "assays" in node.attributes)
        }
        if not tables:
            classes = [
                f"{name} ({', '.join(node['class'].value) or 'no table'})" for name, node in objects.items()
            ]
            raise InputError(
                f"{path} holds no numeric matrix, data frame or SummarizedExperiment: {listed(classes)}."
            )
        if request.layer in tables:
            tables, request = {request.layer: tables[request.layer]}, replace(request, layer=None)
        likely = [node for node in tables.values() if len(tables) == 1 or _holds_probes(node, request)]
        if len(likely) != 1:
            raise InputError(f"{path} holds several tables: {listed(tables)}. Name one as the layer.")
        if likely[0].kind == r_serialization.S4:
            return _read_experiment(likely[0], str(path), request)
        if request.layer is not None:
            raise unknown("object", request.layer, tables)
        return read_columns(
            (_frame_columns if _is_frame(likely[0]) else _matrix_columns)(likely[0], str(path)), request
        )
