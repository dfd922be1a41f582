"""Columns of `obs`: as numbers, as groups, or ready to be saved."""

import numpy as np
import pandas as pd

from methylod.errors import InputError, listed, unknown


def column(obs: pd.DataFrame, name: str) -> pd.Series:
    """One column, in any letter case if that is unambiguous. Blank text is missing."""
    alike = [name] if name in obs else [own for own in obs if str(own).casefold() == str(name).casefold()]
    if len(alike) != 1:
        if not len(obs.columns):
            raise InputError(
                f"Unknown column '{name}': the samples have no columns. Join a sample sheet with --samples "
                "(samples= in Python)."
            )
        raise unknown("column", name, obs.columns)
    values = obs[alike[0]].rename(name)
    return values.mask(values.astype(str).str.strip() == "") if values.dtype.kind == "O" else values


def as_numbers(values: pd.Series) -> pd.Series:
    """Floats, with NaN for whatever is not a number."""
    return pd.to_numeric(values.astype(object), errors="coerce").astype(float)


def numbers(values: pd.Series, advice: str = "Give numbers, and leave unknown values empty.") -> pd.Series:
    """A column as floats. Missing values stay missing; any other text is refused."""
    found = as_numbers(values)
    if len(odd := values[values.notna() & ~np.isfinite(found)]):
        raise InputError(
            f"The column '{values.name}' has '{odd.iloc[0]}' for sample {odd.index[0]}, which is not a "
            f"finite number. {advice}"
        )
    return found


def label_of(value: object) -> str:
    """A cell as a name. pandas turns whole numbers into floats where some are missing."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def groups(values: pd.Series) -> pd.Categorical:
    """A column without missing values as named groups: in its own order of categories, or else sorted."""
    found = pd.Categorical(values).remove_unused_categories()
    names = pd.Index([label_of(value) for value in found.categories])
    if len(alike := names[names.str.casefold().duplicated(keep=False)]):
        raise InputError(
            f"The column '{values.name}' has groups that differ only in case or spacing: {listed(alike)}. "
            "Spell each group one way."
        )
    return found.rename_categories(names)


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its text as categories, which h5ad can store even where values are missing."""
    texts = table.select_dtypes(exclude=["number", "bool", "category"])
    return table.assign(**{name: pd.Categorical(texts[name].map(str, na_action="ignore")) for name in texts})
