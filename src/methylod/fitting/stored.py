"""A stored result's libraries, and its samples' betas at their CpGs, for the steps that follow a fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from methylod.core.stats import ratios
from methylod.datamodel.reference import Reference
from methylod.datamodel.results import Library, Result
from methylod.datamodel.samples import Samples
from methylod.errors import InputError

# For a result that records no library. It is the usual size of a blood library's stand-ins.
_USUAL_STAND_IN = 0.002


class Level(NamedTuple):
    """One library of a fit. A refinement splits the type at `parent` of those so far into its `own` types."""

    samples: Samples
    parent: int
    own: list[int]
    cell_types: list[str]  # All types, once this library has been applied.

    @property
    def means(self) -> np.ndarray:
        return self.samples.reference.library


def libraries(result: Result) -> list[Library]:
    """The main library, then the refinements; none for a result that does not record them."""
    found = result.record.get("libraries", {}) if result.has_record else {}
    return [found[str(number)] for number in range(len(found))]


def levels(result: Result) -> list[Level]:
    """The fit's libraries, each with the samples' betas."""
    if "libraries" not in result.record:
        raise InputError(
            f"These results are from methylod {result.record['version']}, which did not keep the library "
            "with them. Run the samples again with this version."
        )
    found: list[Level] = []
    for library in libraries(result):
        means = pd.DataFrame(library["means"], library["probes"], library["cell_types"])
        reference = Reference.from_means(means, name=library["name"])
        before = found[-1].cell_types if found else []
        kept = [name for name in before if name != library["parent"]]
        own = [k for k, name in enumerate(reference.cell_types) if name not in kept]
        samples = Samples(result.adata, reference, library["layer"] or None)
        parent = before.index(library["parent"]) if found else -1
        found.append(Level(samples, parent, own, kept + [reference.cell_types[k] for k in own]))
    if set(found[-1].cell_types) != set(result.proportions):
        raise InputError(f"obsm['{result.key}'] no longer has its library's cell types. Call ml.run again.")
    return found


def stand_ins(result: Result) -> np.ndarray:
    """What each of the result's types counts as in a ratio or logarithm, where its estimate is less."""
    found: dict[str, float] = {}
    for library in libraries(result):
        found = dict(zip(library["cell_types"], ratios.stand_ins(library["means"]), strict=True)) | found
    return np.array([found.get(name, _USUAL_STAND_IN) for name in result.proportions])
