"""Several results as one, for a study that was run in batches."""

from collections.abc import Mapping

import anndata
import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import Result
from methylod.errors import InputError, listed
from methylod.options import KEY

FOLDER = "folder"


def _settings(result: Result) -> dict[str, tuple[object, str]]:
    """What must be equal for estimates to be comparable, each with its name for a message."""
    record = result.record
    references = [record["reference"], *record["refinements"].values()]
    method = f"{record['parameters']['method']} ({record['parameters']['constraint']})"
    checksums, names = ([each[part] for each in references] for part in ("checksum", "name"))
    return {"references": (checksums, " + ".join(names)), "methods": (method, method)}


def _definitions(result: Result) -> list[dict[str, str]]:
    return [result.definitions("ratios"), result.definitions("lineages")] if result.has_intervals else []


def joined(batches: Mapping[str, AnnData], key: str = KEY) -> AnnData:
    """The named results' samples together. `obs["folder"]` has the names, unless a sheet had that column."""
    (name, first), *others = batches.items()
    if not others:
        return first
    for other_name, other in others:
        ours, theirs = _settings(Result(first, key)), _settings(Result(other, key))
        for what, (value, said) in ours.items():
            if theirs[what][0] != value:
                raise InputError(
                    f"{name} and {other_name} were run with different {what} ({said}; {theirs[what][1]}), "
                    "which would look like a difference between their samples. Run them again alike."
                )
        if _definitions(Result(first, key)) != _definitions(Result(other, key)):
            raise InputError(
                f"{name} and {other_name} have different ratios or lineages. Run them again with the same "
                "--ratio options."
            )
    names = first.obs_names.append([other.obs_names for _, other in others])
    if not names.is_unique:
        raise InputError(
            f"These samples are in more than one result: {listed(names[names.duplicated()].unique())}. Give "
            "each sample its own name, and each result once."
        )
    whole = anndata.concat(batches.values(), join="outer", uns_merge="first")
    if FOLDER not in whole.obs:
        whole.obs[FOLDER] = pd.Index(list(batches)).repeat([batch.n_obs for batch in batches.values()])
    return whole
