"""Known proportions, lined up with a reference's cell types."""

import logging
from collections.abc import Collection, Sequence

import pandas as pd

from methylod.datamodel.cell_types import lineage, members, standard_name
from methylod.errors import InputError, listed

log = logging.getLogger("methylod")


def _renaming(columns: pd.Index, cell_types: Sequence[str]) -> dict[str, str]:
    """The columns that are one of the cell types. "Neutro" matches "Neu", and case is ignored."""
    renamed: dict[str, str] = {name: name for name in columns if name in cell_types}
    for spelling in (str.casefold, standard_name):
        for column in columns.difference(list(renamed), sort=False):
            alike = [name for name in cell_types if spelling(name) and spelling(name) == spelling(column)]
            if len(alike) == 1 and alike[0] not in renamed.values():
                renamed[column] = alike[0]
    return renamed


def _mismatch(cell_types: Sequence[str], fault: str) -> InputError:
    return InputError(f"The truth's columns do not match the cell types ({listed(cell_types, 30)}): {fault}")


def with_lineages(
    truth: pd.DataFrame, cell_types: Sequence[str]
) -> tuple[pd.DataFrame, dict[str, list[int]]]:
    """What a truth says of these cell types, and the positions of the types that each column sums.

    A column is a type, under the reference's name, or a lineage, such as a blood count's lymphocytes.
    Columns that are finer than a type are added up. Other known cell types are left out, with a notice.
    """
    renamed = _renaming(truth.columns, cell_types)
    table, rest = truth.rename(columns=renamed), [name for name in truth if name not in renamed]
    if strangers := [name for name in rest if standard_name(name) is None]:
        raise _mismatch(cell_types, f"{listed(strangers)} not among them. Rename or remove those columns.")
    columns, parts, used = {}, {}, set()
    for k, name in enumerate(cell_types):
        finer = [rest[at] for at in members(standard_name(name) or "", rest)]
        # A lineage that stands beside its own members counts once.
        finer = [one for one in finer if not {*lineage(one)[1:]} & {*map(standard_name, finer)}]
        if name in table or (finer and standard_name(name) not in map(standard_name, finer)):
            columns[name] = table[name] if name in table else table[finer].sum(axis=1, skipna=False)
            parts[name] = [k]
            used.update([] if name in table else finer)
    for column in rest:
        name = str(standard_name(column))
        if column not in used and name not in columns and (found := members(name, cell_types)):
            columns[name], parts[name] = table[column], found
            used.add(column)
    if not columns:
        raise _mismatch(cell_types, f"it has only {listed(rest)}. Give a column for a type or a lineage.")
    if unused := [name for name in rest if name not in used]:
        log.info("Left out the truth's %s, which the reference does not estimate.", listed(unused))
    return pd.DataFrame(columns), parts


def _refuse_incomplete(
    truth: pd.DataFrame, cell_types: Sequence[str], lacking: list[str], used: Collection[str]
) -> None:
    """Mixtures may hold nothing that the reference lacks, and every one of its types needs a truth."""
    known = {*map(standard_name, cell_types), *used}
    spare = [name for name in truth if lineage(name) and not known & {*lineage(name)} and truth[name].any()]
    faults = [f"{listed(spare)} not among them"] if spare else []
    faults += [f"no column for {listed(lacking)}"] if lacking else []
    if faults:
        raise _mismatch(
            cell_types,
            f"{'; '.join(faults)}. This needs a column for each of the reference's types, with zeros where "
            "one is absent, and no others. `methylod evaluate` also takes fewer types, or lineages.",
        )


def with_cell_types(truth: pd.DataFrame, cell_types: Sequence[str], *, complete: bool = True) -> pd.DataFrame:
    """The columns of `with_lineages` that are single cell types, in the reference's names and order.

    With `complete`, every type must have one, and nothing may be left over.
    """
    table, parts = with_lineages(truth, cell_types)
    single = {cell_types[own[0]]: name for name, own in reversed(parts.items()) if len(own) == 1}
    if complete:
        _refuse_incomplete(truth, cell_types, [name for name in cell_types if name not in single], parts)
    found = {name: table[single[name]] for name in cell_types if name in single}
    return pd.DataFrame(found, table.index).rename_axis(columns=truth.columns.name)
