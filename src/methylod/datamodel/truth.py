"""Known proportions, lined up with a reference's cell types."""

from collections.abc import Sequence

import pandas as pd

from methylod.datamodel.cell_types import standard_name
from methylod.errors import InputError, listed


def with_cell_types(truth: pd.DataFrame, cell_types: Sequence[str], *, complete: bool = True) -> pd.DataFrame:
    """`truth` under the reference's own names, in its order. "Neutro" matches "Neu", and case is ignored.

    Every column must match a type. With `complete`, every type must have a column too.
    """
    renamed: dict[str, str] = {name: name for name in truth.columns if name in cell_types}
    for spelling in (str.casefold, standard_name):
        for column in truth.columns.difference(list(renamed), sort=False):
            alike = [name for name in cell_types if spelling(name) and spelling(name) == spelling(column)]
            if len(alike) == 1 and alike[0] not in renamed.values():
                renamed[column] = alike[0]
    spare = [name for name in truth.columns if name not in renamed]
    lacking = [name for name in cell_types if name not in renamed.values()]
    if spare or (lacking and complete):
        faults = [f"{listed(spare)} not among them"] * bool(spare) + [
            f"no column for {listed(lacking)}"
        ] * bool(lacking)
        raise InputError(
            f"The truth's columns do not match the cell types ({listed(cell_types, 30)}): "
            f"{'; '.join(faults)}. Rename or remove columns, or merge cell types."
        )
    return truth.rename(columns=renamed)[[name for name in cell_types if name not in lacking]]
