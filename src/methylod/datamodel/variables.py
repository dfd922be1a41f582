"""Columns of `obs`: as numbers, as groups, or ready to be saved."""

import re
from collections import Counter
from collections.abc import Collection
from unicodedata import normalize

import numpy as np
import pandas as pd

from methylod.errors import InputError, listed, unknown

# Numbers by their decimal mark. Thousands may be set off by the other mark, a space or an apostrophe.
_GROUPING = {".": r"[, '\u00a0\u202f\u2019]", ",": r"[. '\u00a0\u202f\u2019]"}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(\d*|[1-9]\d{{0,2}}({between}\d{{3}})+)([{mark}]\d+)?(?<=\d)([eE][-+]?\d+)?", re.ASCII
    )
    for mark, between in _GROUPING.items()
}


def readings(cells: Collection[str]) -> dict[str, dict[str, float]]:
    """The cells' values under each decimal mark with which all of them are numbers.

    >>> readings(["7.500", "950,5"])
    {',': {'7.500': 7500.0, '950,5': 950.5}}
    """
    found = {}
    for mark, number in _NUMBER.items():
        if all(map(number.fullmatch, cells)):
            digits = re.sub(_GROUPING[mark], "", "\n".join(cells)).replace(",", ".").replace("\u2212", "-")
            found[mark] = dict(zip(cells, map(float, digits.split()), strict=True))
    return found


def own_spelling(obs: pd.DataFrame, name: str) -> str:
    """A column's name, which may be given in any letter case if that is unambiguous."""
    alike = [name] if name in obs else [own for own in obs if str(own).casefold() == str(name).casefold()]
    if len(alike) != 1:
        if not len(obs.columns):
            raise InputError(
                f"Unknown column '{name}': the samples have no columns. Join a sample sheet with --samples "
                "(ml.io.join_sheet in Python)."
            )
        raise unknown("column", name, obs.columns)
    return alike[0]


def column(obs: pd.DataFrame, name: str) -> pd.Series:
    """One column. Blank text is missing."""
    values = obs[own_spelling(obs, name)].rename(name)
    return values.mask(values.astype(str).str.strip() == "") if values.dtype.kind == "O" else values


def _plain_numbers(values: pd.Series) -> pd.Series:
    if values.dtype.kind in "fiu":
        return values.astype(float)
    return pd.to_numeric(values.astype(object), errors="coerce").astype(float)


def as_numbers(values: pd.Series) -> pd.Series:
    """Floats, with NaN for whatever looks like no number. For their values, use `numbers`."""
    if values.dtype.kind != "O":
        return _plain_numbers(values)
    texts = values.astype(str).str.replace(r"^[<>] ?| ?%$|[., ](?=\d{3}[.,])", "", regex=True)
    return _plain_numbers(texts.str.replace(",", "."))


def numbers(values: pd.Series, advice: str = "Give numbers, and leave unknown values empty.") -> pd.Series:
    """A column as floats. Missing values stay missing; any other text is refused."""
    found = _plain_numbers(values)
    if values.dtype.kind == "O":
        texts = values.astype(object).map(lambda cell: str(cell).strip(), na_action="ignore")
        commas = [cell for cell in texts.dropna() if "," in cell]
        if len(ways := readings(set(texts.dropna()))) == 1:
            found = texts.map(*ways.values()).astype(float)
        elif commas and as_numbers(values.dropna()).notna().all():
            raise InputError(
                f"The column '{values.name}' has '{commas[0]}', and its other values do not settle whether "
                "the comma marks decimals or thousands. Write all of them with one decimal mark, and without "
                "thousands separators."
            )
    if len(odd := values[values.notna() & ~np.isfinite(found)]):
        raise InputError(
            f"The column '{values.name}' has '{odd.iloc[0]}' for sample {odd.index[0]}, which is not a "
            f"finite number. {advice}"
        )
    return found


def label_of(value: object) -> str:
    """A cell as a name. pandas turns whole numbers into floats where some are missing."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def spelt_alike(names: Collection[str]) -> list[str]:
    """The names that are another one, typed in another way."""
    keys = {name: " ".join(normalize("NFKC", name).casefold().split()).removesuffix(".") for name in names}
    uses = Counter(keys[name] for name in names)
    return [name for name, key in keys.items() if uses[key] > 1]


def groups(values: pd.Series) -> pd.Categorical:
    """A column without missing values as named groups: in its own order of categories, or else sorted."""
    found = pd.Categorical(values).remove_unused_categories()
    names = pd.Index([label_of(value) for value in found.categories])
    if alike := spelt_alike(names):
        raise InputError(
            f"The column '{values.name}' has groups that differ only in case, spacing or a full stop: "
            f"{listed(alike)}. Spell each group one way."
        )
    return found.rename_categories(names)


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its text as categories, which h5ad can store even where values are missing."""
    texts = table.select_dtypes(exclude=["number", "bool", "category"])
    return table.assign(**{name: pd.Categorical(texts[name].map(str, na_action="ignore")) for name in texts})
