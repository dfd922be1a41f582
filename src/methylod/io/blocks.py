"""What every reader returns, and the one way in which that becomes an AnnData of betas."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.probe_names import plain
from methylod.datamodel.probes import average, match
from methylod.datamodel.results import READER_QC
from methylod.datamodel.scale import to_betas
from methylod.errors import InputError, listed
from methylod.files import PathLike
from methylod.io.csv_output import unguarded
from methylod.io.text.sniffing import check_sample_count
from methylod.options import Scale
from methylod.parallel import blocks


@dataclass(frozen=True)
class Request:
    """What the caller of `read` asked for."""

    probes: list[str] | None = None
    scale: Scale = "beta"
    mask: bool = True
    layer: str | None = None
    coordinates: PathLike | pd.DataFrame | None = None
    min_depth: int = 1

    @cached_property
    def library(self) -> frozenset[str]:
        return frozenset(map(plain, self.probes or ()))

    def positions(self, names: Any) -> np.ndarray:
        """Which of these names a reader should keep."""
        return np.arange(len(names)) if self.probes is None else match(names, self.probes).positions


@dataclass
class Measured:
    """Values as a source holds them: on its scale, with its replicates and repeats."""

    source: str
    values: np.ndarray  # samples x names
    samples: Sequence[object]
    names: Any
    lines: np.ndarray | None = None  # where in a text file each name stands
    failed: np.ndarray | None = None  # like `values`: which failed detection
    scale: Scale | None = None  # if the source itself says
    obs: pd.DataFrame | None = None
    var: pd.DataFrame | None = None
    qc: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None  # what makes the values unusable, if other files of the same folder may be fine

    def where(self, positions: Sequence[int]) -> str:
        if self.lines is None:
            return self.source
        return f"{self.source}, lines {' and '.join(f'{self.lines[at]:,}' for at in positions)}"

    @property
    def sample_names(self) -> pd.Index:
        check_sample_count(len(self.samples), self.source)
        names = pd.Index([unguarded(str(name).strip()) for name in self.samples])
        if names.empty:
            raise InputError(f"{self.source} holds no samples.")
        if not names.is_unique:
            repeated = listed(names[names.duplicated()].unique())
            raise InputError(f"{self.source} repeats these names: {repeated}. Make each one different.")
        return names


def _reordered(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """values[:, columns] with samples contiguous. `take` would first copy all of a transposed table."""
    out = np.empty((len(values), len(columns)), values.dtype)
    for rows in blocks(len(values), 256):
        out[rows] = values[rows][:, columns]
    return out


def assemble(measured: Measured, request: Request) -> AnnData:
    """Mask, convert to betas, average replicates, and put the probes in the library's order."""
    samples, found = measured.sample_names, match(measured.names, request.probes)
    kept = slice(None) if len(found.positions) == measured.values.shape[1] else found.positions
    values, qc = measured.values[:, kept], dict(measured.qc)
    if measured.failed is not None:
        qc["n_masked"] = measured.failed[:, kept].sum(axis=1)
        values = np.where(measured.failed[:, kept], np.nan, values)
    try:
        values = to_betas(values, measured.scale or request.scale, samples)
    except InputError as error:
        raise InputError(f"{measured.source}: {error}") from None
    values, groups = average(values, found, measured.where), found.library[found.library >= 0]
    if request.probes is None:
        probes = found.group_names
    else:
        values, probes = _reordered(values, groups), pd.Index(request.probes)[found.library >= 0]
    obs = pd.DataFrame(index=samples) if measured.obs is None else measured.obs.set_axis(samples)
    var = pd.DataFrame(index=probes)
    if measured.var is not None:
        var = measured.var.iloc[found.positions[found.firsts[groups]]].set_axis(probes)
    adata = AnnData(np.require(values, requirements="W"), obs=obs, var=var)
    if qc:
        adata.obsm[READER_QC] = pd.DataFrame(qc, index=adata.obs_names)
    return adata
