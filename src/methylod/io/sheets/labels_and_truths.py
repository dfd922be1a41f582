"""Label sheets and tables of true proportions."""

import logging
import re
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd

from methylod.datamodel.cell_types import lineage, standard_name
from methylod.datamodel.probes import texts
from methylod.datamodel.variables import spelt_alike
from methylod.errors import InputError, listed
from methylod.io import dialect
from methylod.io.numbers import numbers
from methylod.io.sheets import sample_columns
from methylod.io.sheets.cells import (
    ROW_NAMES,
    Cells,
    Table,
    column_called,
    described,
    plain,
    read_cells,
    without_repeats,
)
from methylod.io.sheets.sample_columns import IDENTIFIER, SENTRIX, Claim, claim_of, names_in
from methylod.io.sheets.sample_sheets import with_types

log = logging.getLogger("methylod")

_PERCENT = re.compile(r"(?i)[ _]*[(\[]?(%|percent|pct)[)\]]?$|^(%|percent[ _]|pct[ _]) *")
_CHOOSING = "name it with --sample-column (in Python, with ml.io.read_truth's sample_column=)"
_LABEL_COLUMNS = ("celltype", "celltypes", "cell", "label", "type")


def _row_names(
    cells: Cells, samples: Iterable[str] | None, column: str | None, choosing: str
) -> tuple[str, list[str]]:
    """The column that names the rows, and each row's name: as `samples` spell it, if it is among them."""
    if samples is None:
        column = sample_columns.header(cells.table, column)
        names = names_in(cells.table[column])
        if len(set(names)) < len(names) and (keys := sample_columns.sentrix_keys(cells.table)):
            column, names = SENTRIX, keys
        return column, names
    samples = list(map(str, samples))
    if (found := sample_columns.pair(samples, cells, column, choosing)) is None:
        raise sample_columns.no_match(samples, cells, column)
    spelt = dict(zip(found.rows.tolist(), samples, strict=True))
    return found.column, [spelt.get(row, name) for row, name in enumerate(found.names)]


def _by_sample(table: pd.DataFrame, column: str, names: list[str], source: Table) -> pd.DataFrame:
    if "" in names:
        raise InputError(
            f"{described(source)}: row {names.index('') + 1} has no sample name. Add one or delete the row."
        )
    index = pd.Index(names)
    if not index.is_unique:
        repeated = listed(index[index.duplicated()].unique())
        raise InputError(
            f"{described(source)} lists these samples more than once: {repeated}. Keep one row each."
        )
    return table.drop(columns=column, errors="ignore").set_axis(index)


def read_labels(
    source: Table, *, samples: Iterable[str] | None = None, sample_column: str | None = None
) -> pd.DataFrame:
    """Read a sheet of purified samples and their cell types.

    Parameters
    ----------
    source
        A text file, a workbook or a DataFrame, with the columns `sample` and `cell_type`.
    samples
        The arrays' names. The sheet's column of names is then found as for a sample sheet, and rows are
        indexed by these spellings.
    sample_column
        The column that names the samples, where it cannot be told.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample, with `cell_type`, missing where it is empty, and the other columns.
    """
    cells = without_repeats(read_cells(source))
    label = column_called(cells.table, *_LABEL_COLUMNS)
    if label is None or cells.table.shape[1] < 2:
        raise InputError(
            f"{cells.source} needs the columns 'sample' and 'cell_type'; it has {listed(cells.table)}."
        )
    others = cells._replace(table=cells.table.drop(columns=label))
    column, names = _row_names(others, samples, sample_column, sample_columns.BY_OPTION)
    table = with_types(cells._replace(table=cells.table.rename(columns={label: "cell_type"})), column)
    table = _by_sample(table, column, names, source)
    types = table["cell_type"].astype(object).map(lambda name: str(name).strip(), na_action="ignore")
    if alike := spelt_alike(types.dropna().unique()):
        raise InputError(
            f"{described(source)} has cell types that differ only in letter case, spacing or a full stop: "
            f"{listed(alike)}. Spell each in one way."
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
        stated = truth.dropna(how="all")
        totals, small = stated.sum(axis=1), stated.loc[:, stated.max() <= 1].sum(axis=1)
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
    _check_totals(truth, marked, source)
    return truth


def _check_totals(truth: pd.DataFrame, marked: list[str], source: Table) -> None:
    """A sample's total shows columns in different units, and fractions under a header that says %."""
    wholes = {whole for name in truth for whole in lineage(name)[1:]}
    finest = [name for name in truth if standard_name(name) not in {None, *wholes}]
    totals = truth[finest].dropna(how="all").sum(axis=1)
    is_mixed = 0 < len(marked) < truth.shape[1]
    if totals.max() > (1.05 if is_mixed else 1.25) or (
        marked and len(finest) > 1 and len(totals) and totals.between(0.009, 0.0105).all()
    ):
        raise InputError(
            f"{described(source)}: {listed(finest)} sum to {100 * totals.max():.3g}% in sample "
            f"{totals.idxmax()}. Give fractions with no % sign, or percentages with % in every header."
        )


def _is_cell_type(name: str) -> bool:
    return standard_name(_PERCENT.sub("", name)) is not None


def _is_quantity(name: str, column: pd.Series) -> bool:
    """Totals, row numbers and further identifiers are not proportions."""
    is_counter = claim_of(name, names_in(column)) == Claim.ROW_NUMBER or name == ROW_NAMES
    is_other = plain(name) in ("total", "sum", "no", "nr", "number") or sample_columns.is_meant(name)
    return _is_cell_type(name) or not (is_other or IDENTIFIER.search(name) or is_counter)


def _samples_in_rows(cells: Cells) -> Cells:
    """Known cell types may be in the rows."""
    table, first = cells.table, sample_columns.usual_column(cells.table)
    types = names_in(table[first])
    if (
        len(types) < 2
        or not all(map(_is_cell_type, types))
        or 2 * sum(map(_is_cell_type, table)) >= table.shape[1]
    ):
        return cells
    turned = table.drop(columns=[first, ROW_NAMES], errors="ignore").set_axis(types).T.infer_objects()
    return cells._replace(table=read_cells(turned.rename_axis("sample")).table)


def _quantities(
    source: Table, samples: Iterable[str] | None, column: str | None, choosing: str
) -> tuple[pd.DataFrame, list[str]]:
    """The columns of numbers by sample, and which of them were marked as percentages."""
    samples = None if samples is None else list(map(str, samples))
    cells = _samples_in_rows(without_repeats(read_cells(source)))
    keys = [name for at, name in enumerate(cells.table) if not (at and _is_cell_type(name))]
    column, names = _row_names(cells._replace(table=cells.table[keys]), samples, column, choosing)
    wanted = pd.Index(names).isin(names if samples is None else samples)  # Rows of totals or units are not.
    table = _by_sample(cells.table[wanted], column, list(compress(names, wanted)), source)
    columns, marked = {}, []
    for name in table:
        if _is_quantity(name, table[name]) and (found := _proportions(table[name], name, source)):
            if _PERCENT.sub("", name) in columns:
                raise InputError(
                    f"{described(source)} has two columns for {_PERCENT.sub('', name)}. Keep one."
                )
            columns[_PERCENT.sub("", name)] = found[0]
            marked += [name] if found[1] else []
    if not columns:
        raise InputError(f"{described(source)} has no column of proportions. It needs one per cell type.")
    return pd.DataFrame(columns, index=table.index).reindex(samples), marked


def read_proportions(source: Table, *, samples: Iterable[str] | None = None) -> pd.DataFrame:
    """Estimates as samples x cell types, read as a truth is. They may lie outside 0 to 1."""
    return _quantities(source, samples, None, sample_columns.BY_RENAMING)[0]


def read_truth(
    source: Table, *, samples: Iterable[str] | None = None, sample_column: str | None = None
) -> pd.DataFrame:
    """Read true proportions as fractions.

    Percentages are recognised by a % in the cells or the header, or by rows that sum to about 100.
    Columns of text, identifiers and totals are left out. Known cell types may also be in the rows.

    Parameters
    ----------
    source
        A text file, a workbook or a DataFrame: the samples' names, and one column per cell type.
    samples
        The names of the samples wanted. The table's column of names is then found as for a sample sheet.
    sample_column
        The column that names the samples, where it cannot be told. What is returned serves as any `truth=`.

    Returns
    -------
    pandas.DataFrame
        Samples x cell types. With `samples`, the rows are theirs, and NaN for those that the table lacks.
    """
    return _as_fractions(*_quantities(source, samples, sample_column, _CHOOSING), source)
