"""Matrices, data frames and SummarizedExperiments in R's .rds and .rda files, without R."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from methylod.datamodel.matrix_columns import runs
from methylod.datamodel.variables import storable
from methylod.errors import InputError, listed, unknown
from methylod.files import PathLike
from methylod.io.binary.data_frames import ROW_NAMES, Columns, names_probes, read_columns
from methylod.io.binary.r_serialization import (
    INTEGER,
    LIST,
    LOGICAL,
    REAL,
    S4,
    STRINGS,
    Node,
    floats,
    objects_in,
)
from methylod.io.blocks import Block, Request

_CELLS_AT_ONCE = 1 << 18
_NUMERIC = (LOGICAL, INTEGER, REAL)


def _is_numeric(node: Node) -> bool:
    is_date = "Date" in node["class"].value
    return node.kind in (INTEGER, REAL) and "levels" not in node.attributes and not is_date


def _vector(node: Node) -> list[str | None] | np.ndarray | pd.Categorical | None:
    """A column of a data frame, or None for one that is no plain vector."""
    if node.kind == STRINGS:
        return list(node.value)
    if node.kind not in _NUMERIC:
        return None
    values = floats(node.value[:])
    if "levels" in node.attributes:
        codes, levels = pd.factorize(pd.Series(node["levels"].value, dtype=object))  # NA may be a level.
        return pd.Categorical.from_codes(np.append(-1, codes)[np.nan_to_num(values).astype(np.int64)], levels)
    if "Date" in node["class"].value:
        return [None if np.isnan(day) else str(np.datetime64(int(day), "D")) for day in values]
    if node.kind == LOGICAL and np.isnan(values).any():
        return pd.Categorical.from_codes(np.where(np.isnan(values), -1, values != 0), [False, True])
    if node.kind == REAL or np.isnan(values).any():
        return values
    return values.astype(bool if node.kind == LOGICAL else np.int64)


def _named(node: Node) -> dict[str, Node]:
    names = node["names"].value or [str(number + 1) for number in range(len(node.value))]
    return dict(zip(names, node.value, strict=True))


def _frame(columns: Node, index: list[str] | None) -> pd.DataFrame:
    vectors = {name: _vector(column) for name, column in _named(columns).items() if not column["dim"].value}
    return pd.DataFrame({name: cells for name, cells in vectors.items() if cells is not None}, index=index)


def _row_names(frame: Node) -> list[str] | None:
    """None where R only numbers the rows."""
    names = frame["row.names"]
    if names.kind == STRINGS:
        return list(names.value)
    numbers = floats(names.value[:])
    is_count = np.isnan(numbers[:1]).all() or np.array_equal(numbers, np.arange(1, len(numbers) + 1))
    return None if is_count else [f"{number:.0f}" for number in numbers]


def _is_frame(node: Node) -> bool:
    return node.kind == LIST and "data.frame" in node["class"].value


def _is_matrix(node: Node) -> bool:
    shape = node["dim"].value
    return node.kind in _NUMERIC and len(shape) == 2 and math.prod(map(int, shape[:])) == len(node.value) > 0


def _as_column(node: Node, sample: str) -> Node:
    """A vector of named numbers as a matrix of one sample. R gives one for x[, 1]."""
    if not (_is_numeric(node) and node["names"].value and not node["dim"].value):
        return node
    dimnames = Node(LIST, [node["names"], Node(STRINGS, [sample])])
    shape = Node(INTEGER, np.array([len(node.value), 1]))
    return Node(node.kind, node.value, {"dim": shape, "dimnames": dimnames})


def _dimnames(matrix: Node) -> list[list[str] | None]:
    return [names.value or None for names in matrix["dimnames"].value] or [None, None]


def _part(matrix: Node, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Rows x columns, read a few whole columns at a time."""
    height = int(matrix["dim"].value[:][0])
    table = np.empty((len(columns), len(rows)))
    for run in runs(columns, max(1, _CELLS_AT_ONCE // max(1, height))):
        low, high = columns[run][0], columns[run][-1] + 1
        block = np.asarray(matrix.value[low * height : high * height]).reshape(high - low, height)
        table[run] = floats(block[np.ix_(columns[run] - low, rows)])
    return table.T


def _tables(name: str, node: Node) -> Iterator[tuple[str, pd.DataFrame]]:
    if _is_frame(node):
        yield name, _frame(node, _row_names(node))
    elif _is_matrix(node):
        yield name, pd.DataFrame(_part(node, *map(np.arange, node["dim"].value[:])), *_dimnames(node))
    elif node.kind == S4 and "assays" in node.attributes:
        yield from _tables(name, next(iter(_assays(node).values())))
    elif node.kind == LIST:
        for part, inner in _named(node).items():
            yield from _tables(f"{name}${part}", inner)


def read_objects(path: PathLike) -> dict[str, pd.DataFrame]:
    """The matrices, data frames and first assays in an R file. Those in lists are named `list$part`."""
    with objects_in(Path(path)) as objects:
        return dict(table for name, node in objects.items() for table in _tables(name, node))


def _read_matrix(
    matrix: Node, dimnames: list[list[str] | None], source: str, request: Request
) -> Iterator[Block]:
    rows, columns = dimnames
    if not rows or not columns:
        raise InputError(f"{source}: the matrix lacks row or column names. In R, set its dimnames.")
    if [len(rows), len(columns)] != list(matrix["dim"].value[:]):
        raise ValueError("its names do not fit its shape")
    table = Columns(source, columns, {ROW_NAMES: rows}, partial(_part, matrix), len(rows), len(rows))
    return read_columns(table, request)


def _as_written(column: Node) -> list[str | None] | np.ndarray | pd.Categorical | None:
    if column.kind != LOGICAL:
        return _vector(column)
    return [None if np.isnan(cell) else "TRUE" if cell else "FALSE" for cell in floats(column.value[:])]


def _read_frame(frame: Node, source: str, request: Request) -> Iterator[Block]:
    def numeric(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        parts = [floats(np.asarray(frame.value[column].value[:])[rows]) for column in columns]
        return np.reshape(parts, (len(columns), len(rows))).T

    words = {n: _as_written(column) for n, column in enumerate(frame.value) if not _is_numeric(column)}
    if any(cells is None for cells in words.values()) or any(column["dim"].value for column in frame.value):
        raise InputError(f"{source}: the data frame has lists or matrices as columns. Save the betas alone.")
    if rows := _row_names(frame):
        words[ROW_NAMES] = rows
    height, *others = {len(column.value) for column in frame.value} | ({len(rows)} if rows else set())
    if others or len(frame["names"].value) != len(frame.value):
        raise ValueError("its columns differ in length")
    return read_columns(Columns(source, frame["names"].value, words, numeric, height, height), request)


def _assays(experiment: Node) -> dict[str, Node]:
    assays = experiment["assays"]
    fields = dict(assays[".xData"].value)  # Before Bioconductor 3.10, assays were fields of an environment.
    return _named(fields.get(".->data", fields.get("data", assays["data"]))["listData"])


def _read_experiment(experiment: Node, source: str, request: Request) -> Iterator[Block]:
    assays, samples = _assays(experiment), experiment["colData"]["rownames"]
    probes = (
        experiment["NAMES"]
        if "rowRanges" not in experiment.attributes
        else experiment["rowRanges"]["ranges"]["NAMES"]
    )
    rows, columns = (names.value if names.kind == STRINGS else None for names in (probes, samples))

    def read(name: str) -> Iterator[Block]:
        if not _is_matrix(assays[name]):
            raise InputError(
                f"{source}: the assay {name} is not a plain matrix; it may live in an HDF5 file. "
                "In R, save as.matrix(assay(x))."
            )
        own_rows, own_columns = _dimnames(assays[name])
        return _read_matrix(assays[name], [rows or own_rows, columns or own_columns], source, request)

    if request.layer is not None and request.layer not in assays:
        raise unknown("assay", request.layer, assays)
    betas = [name for name in assays if name.lower() in ("beta", "betas", "b")]
    if {"M", "Cov"} <= set(assays) and (request.layer or next(iter(betas), "M")) in ("M", "Cov"):
        raise InputError(
            f"{source} holds read counts by position (the assays M and Cov of a BSseq), not betas by probe. "
            "Give the coverage files that it was made from."
        )
    m_values = ["M"] if "M" in assays and "Cov" not in assays else []  # Beside Cov, M is a count of reads.
    order = [*m_values, *betas] if request.scale == "m" else [*betas, *m_values]
    if chosen := request.layer or next(iter(order or (assays if len(assays) == 1 else [])), None):
        blocks = (replace(block, scale="m" if chosen in m_values else None) for block in read(chosen))
    elif "Meth" in assays and "Unmeth" in assays:
        blocks = (_from_signals(*pair) for pair in zip(read("Meth"), read("Unmeth"), strict=True))
    else:
        raise InputError(
            f"{source} has no assay Beta or M; it has {listed(assays)}. "
            "Name one with --layer (layer= in Python), or save getBeta(x) in R."
        )
    is_described = columns and len(set(columns)) == len(columns)
    obs = storable(_frame(experiment["colData"]["listData"], columns)) if is_described else None
    for block in blocks:
        yield block if obs is None else replace(block, obs=obs.reindex(block.samples))


def _from_signals(methylated: Block, unmethylated: Block) -> Block:
    with np.errstate(invalid="ignore"):
        return replace(
            methylated, values=methylated.values / (methylated.values + unmethylated.values), scale="beta"
        )


def _holds_probes(node: Node, request: Request) -> bool:
    if _is_frame(node):
        texts = [column.value for column in node.value[:3] if column.kind == STRINGS]
        candidates = [_row_names(node), node["names"].value, *texts]
    else:
        candidates = _dimnames(node)
    return node.kind == S4 or any(names and names_probes(names, request) for names in candidates)


def _is_table(node: Node) -> bool:
    return _is_frame(node) or _is_matrix(node) or (node.kind == S4 and "assays" in node.attributes)


def read_r(path: Path, request: Request) -> Iterator[Block]:
    """Of several objects, the one named as the layer is read, or else the only one that has probes."""
    with objects_in(path) as objects:
        if len(objects) == 1 and (only := next(iter(objects.values()))).kind == LIST and not _is_frame(only):
            objects = _named(only)
        tables = {name: node for name, node in objects.items() if _is_table(node)}
        if not tables or (request.layer in objects and request.layer not in tables):
            vectors = {name: _as_column(node, name) for name, node in objects.items()}
            tables = {name: node for name, node in vectors.items() if _is_table(node)}
        if not tables:
            classes = [
                f"{name} ({', '.join(node['class'].value) or 'no table'})" for name, node in objects.items()
            ]
            raise InputError(
                f"{path} holds no numeric matrix, data frame or SummarizedExperiment: {listed(classes)}. "
                "In R, save the matrix of betas with saveRDS."
            )
        if request.layer in tables:
            tables, request = {request.layer: tables[request.layer]}, replace(request, layer=None)
        likely = [node for node in tables.values() if len(tables) == 1 or _holds_probes(node, request)]
        if len(likely) != 1:
            example = f"{path}:{next(iter(tables))}"
            raise InputError(f"{path} holds several tables: {listed(tables)}. Name one, as in {example}")
        if (node := likely[0]).kind == S4:
            yield from _read_experiment(node, str(path), request)
        elif request.layer is not None:
            raise unknown("object", request.layer, tables)
        elif _is_frame(node):
            yield from _read_frame(node, str(path), request)
        else:
            yield from _read_matrix(node, _dimnames(node), str(path), request)
