"""Label sheets and tables of true proportions."""

import logging
import re

import numpy as np
import pandas as pd

from methylod.datamodel.cell_types import standard_name
from methylod.datamodel.probes import texts
from methylod.errors import InputError, listed
from methylod.io import dialect
from methylod.io.numbers import numbers
from methylod.io.sheets.sample_sheets import (
    Table,
    column_called,
    described,
    read_sheet,
    sample_column,
    sentrix_keys,
)

log = logging.getLogger("methylod")

_PERCENT = re.compile(r"(?i)[ _]*[(\[]?(%|percent|pct)[)\]]?$|^(%|percent[ _]|pct[ _]) *")
_LABEL_COLUMNS = ("celltype", "celltypes", "cell", "label", "type")


def _by_sample(table: pd.DataFrame, source: Table, column: str) -> pd.DataFrame:
    table = table.drop_duplicates()
    if table[column].isna().any():
        raise InputError(f"{described(source)}: row {table[column].isna().idxmax() + 1} has no sample name.")
    names = pd.Index([str(name).strip() for name in table[column]])
    if not names.is_unique:
        repeated = listed(names[names.duplicated()].unique())
        raise InputError(
            f"{described(source)} lists these samples more than once: {repeated}. Keep one row each."
        )
    return table.drop(columns=column).set_axis(names)


def read_labels(source: Table) -> pd.DataFrame:
    """Read a sheet of purified samples: indexed by sample, with `cell_type` and the sheet's other columns.

    A sample whose cell type is empty keeps a missing one.
    """
    table = read_sheet(source)
    label = column_called(table, *_LABEL_COLUMNS)
    if label is None or table.shape[1] < 2:
        raise InputError(
            f"{described(source)} needs the columns 'sample' and 'cell_type'; it has {listed(table.columns)}."
        )
    others = table.drop(columns=label)
    column = sample_column(others)
    if (keys := sentrix_keys(table)) and not table[column].is_unique:
        table, column = table.assign(sentrix_key=keys), "sentrix_key"
    table = _by_sample(table, source, column).rename(columns={label: "cell_type"})
    types = table["cell_type"].astype(object).map(lambda name: str(name).strip(), na_action="ignore")
    spellings = pd.Series(types.dropna().unique(), dtype=object)
    if len(alike := spellings[spellings.map(str.lower).duplicated(keep=False)]):
        raise InputError(
            f"{described(source)} has cell types that differ only in letter case: {listed(alike)}. "
            "Spell each in one way."
        )
    return table.assign(cell_type=types)


def _proportions(column: pd.Series, name: str, source: Table) -> tuple[np.ndarray, bool] | None:
    """A column's values, and whether it says that they were percentages; None for a column of words."""
    if pd.api.types.is_numeric_dtype(column):
        values, signs = column.to_numpy(np.float64, na_value=np.nan), False
    else:
        cells = ["" if pd.isna(cell) else str(cell).strip() for cell in column]
        if set(cells) - dialect.MISSING and not any(map(dialect.NUMBER.fullmatch, cells)):
            return None
        values = numbers(
            texts(cells), lambda row: f"{described(source)}, sample {column.index[row]}, column {name}"
        )
        signs = any(cell.endswith("%") for cell in cells)
        if signs and any(
            value > 0 and not cell.endswith("%") for cell, value in zip(cells, values, strict=True)
        ):
            raise InputError(f"{described(source)}: only some values of {name} have a % sign. Use one form.")
    in_header = bool(_PERCENT.search(name))
    return values / 100 if in_header and not signs else values, signs or in_header


def _as_fractions(truth: pd.DataFrame, marked: list[str], source: Table) -> pd.DataFrame:
    """Unmarked values are percentages only if whole rows say so; a stray column such as age does not."""
    if truth.max().max() > 1.05 and not marked:
        totals = truth.sum(axis=1)
        small = truth.loc[:, truth.max() <= 1].sum(axis=1)
        if (
            totals[totals > 0].between(1.5, 110).all()
            and totals.median() >= 80
            and not 0.9 < small.median() < 1.1
        ):
            log.info("Read the true proportions as percentages.")
            truth = truth / 100
    wrong = ((truth < -1e-9) | (truth > 1.05)).to_numpy()
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{described(source)}: {truth.columns[column]} is {truth.iloc[row, column]:g} in sample "
            f"{truth.index[row]}. Give fractions, or percentages that sum to about 100 or have % in each "
            "header, and no columns but cell types."
        )
    return truth


def read_truth(source: Table) -> pd.DataFrame:
    """Read true proportions as fractions, samples x cell types.

    Percentages are recognised by a % in the cells or the header, or by rows that sum to about 100.
    Columns of text and a column of totals are left out. Known cell types may also be in the rows.
    """
    table = read_sheet(source)
    table = _by_sample(table, source, sample_column(table))
    types_in_header = sum(bool(standard_name(_PERCENT.sub("", name))) for name in table)
    if len(table) > 1 and all(map(standard_name, table.index)) and 2 * types_in_header <= table.shape[1]:
        table = table.T
    columns, marked = {}, []
    for name in table:
        if name.lower() not in ("total", "sum") and (found := _proportions(table[name], name, source)):
            columns[_PERCENT.sub("", name)] = found[0]
            marked += [name] if found[1] else []
    if not columns:
        raise InputError(f"{described(source)} has no column of proportions. It needs one per cell type.")
    return _as_fractions(pd.DataFrame(columns, index=table.index), marked, source)
