"""A reference that reports other types than one library's: some are split by finer libraries, or added up."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel import h5ad
from methylod.datamodel.cell_types import pooled_names, usual_abundance
from methylod.datamodel.reference import Reference
from methylod.errors import InputError, listed, unknown
from methylod.files import PathLike

_LAYERS = "layers"


class Split(NamedTuple):
    """How one library splits the type at `parent` of those before it. The first library has the parent -1."""

    parent: int
    own: list[int]  # Its types that are reported. It may also fit the coarse types, to allow for them.
    cell_types: list[str]  # All types, once this library has been applied.


def splits(libraries: Sequence[Reference], parents: Sequence[str]) -> list[Split]:
    """One for each library. The first has no parent."""
    found = [Split(-1, list(range(len(libraries[0].cell_types))), libraries[0].cell_types)]
    coarse = set(libraries[0].cell_types)
    for finer, parent in zip(libraries[1:], parents[1:], strict=True):
        before = found[-1].cell_types
        if parent not in before:
            raise unknown("cell type", parent, before)
        others = (coarse | set(before)) - {parent}
        own = [k for k, name in enumerate(finer.cell_types) if name not in others]
        repeated = others.intersection(finer.cell_types)
        if repeated and (len(own) < 2 or not coarse - {parent} <= repeated):
            raise InputError(
                f"{finer.name} repeats the cell types {listed(sorted(repeated))}. To split {parent}, it "
                "needs two types of its own, and all or none of the first library's others. Rename them."
            )
        names = [name for name in before if name != parent] + [finer.cell_types[k] for k in own]
        found.append(Split(before.index(parent), own, names))
    return found


def members_of(cell_types: Sequence[str], sums: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """The positions that make up each reported type.

    >>> members_of(["CD4T", "NK", "CD8T"], {"T": ["CD4T", "CD8T"]})
    {'T': [0, 2], 'NK': [1]}
    """
    found: dict[str, list[int]] = {}
    for position, name in enumerate(pooled_names(cell_types, sums).values()):
        found.setdefault(name, []).append(position)
    return found


class Layered(Reference):
    """`cell_types` are those that it reports, and `probes` those of all its libraries.

    What needs a single library, such as `means`, is refused; `libraries` holds each of them.
    """

    def __init__(
        self,
        first: Reference,
        refinements: Sequence[tuple[str, Reference]] = (),
        sums: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.libraries = [first, *(finer for _, finer in refinements)]
        self.parents = ["", *(parent for parent, _ in refinements)]
        self.splits, self.sums = splits(self.libraries, self.parents), dict(sums or {})
        self.members = members_of(self.splits[-1].cell_types, self.sums)
        if len(self.members) < 2:
            raise InputError(
                f"That would leave {first.name} one cell type. Leave some types out of the merge."
            )

    @classmethod
    def of(cls, reference: Reference) -> "Layered":
        return reference if isinstance(reference, Layered) else cls(reference)

    @property
    def refinements(self) -> list[tuple[str, Reference]]:
        return list(zip(self.parents[1:], self.libraries[1:], strict=True))

    @property
    def reported_as(self) -> list[str]:
        """The name under which each fitted type is reported. Files hold the sums in this form."""
        return list(pooled_names(self.splits[-1].cell_types, self.sums).values())

    @classmethod
    def stored(
        cls, libraries: Sequence[Reference], parents: Sequence[str], reported_as: Sequence[str]
    ) -> "Layered":
        whole = cls(libraries[0], list(zip(map(str, parents[1:]), libraries[1:], strict=True)))
        sums: dict[str, list[str]] = {}
        for old, new in zip(whole.cell_types, reported_as, strict=False):  # Empty if there are no sums.
            sums.setdefault(str(new), []).append(old)
        return whole.merge(sums)

    def with_first(self, first: Reference) -> Reference:
        """The same layers on another version of the first library."""
        return Layered(first, self.refinements, self.sums) if self.refinements or self.sums else first

    def refined(self, finer: Mapping[str, Reference]) -> "Layered":
        added = []
        for parent, reference in finer.items():
            if parent in self.sums or (layers := Layered.of(reference)).sums:
                raise InputError(
                    "A merged cell type cannot be part of a split. Refine first, and then merge."
                )
            added += [(parent, layers.libraries[0]), *layers.refinements]
        return Layered(self.libraries[0], [*self.refinements, *added], self.sums)

    def merge(self, groups: Mapping[str, Sequence[str]]) -> "Layered":
        """Report the sums of these types, which are still fitted one by one."""
        fitted, renamed = self.splits[-1].cell_types, pooled_names(self.cell_types, groups)
        sums: dict[str, list[str]] = {}
        for old, new in renamed.items():
            sums.setdefault(new, []).extend(fitted[k] for k in self.members[old])
        changed = {name: parts for name, parts in sums.items() if parts != [name]}
        return Layered(self.libraries[0], self.refinements, changed)

    def select(self, cell_types: Sequence[str]) -> Reference:
        """Each library that loses types must keep two."""
        self.positions(cell_types)
        kept = {self.splits[-1].cell_types[k] for name in cell_types for k in self.members[name]}
        libraries = list(self.libraries)
        for number, split in enumerate(self.splits):
            names = libraries[number].cell_types
            unwanted = {names[k] for k in split.own} - kept - set(self.parents)
            if unwanted:
                libraries[number] = libraries[number].select([name for name in names if name not in unwanted])
        sums = {name: parts for name, parts in self.sums.items() if name in cell_types}
        return Layered(libraries[0], list(zip(self.parents[1:], libraries[1:], strict=True)), sums)

    def subset(self, probes: Iterable[str]) -> "Layered":
        probes = list(probes)
        first, *finer = (library.subset(probes) for library in self.libraries)
        return Layered(first, list(zip(self.parents[1:], finer, strict=True)), self.sums)

    @property
    def adata(self) -> NoReturn:  # type: ignore[override]
        how = f"fits {len(self.libraries)} libraries in turn" if self.refinements else "reports merged types"
        raise InputError(
            f"{self.name} {how}, and this step needs a single library. Use one of its libraries alone; "
            "`methylod reference list --tissue TISSUE` names those of the catalogue."
        )

    @property
    def about(self) -> dict[str, str]:
        return self.libraries[0].about

    @property
    def cell_types(self) -> list[str]:
        return list(self.members)

    @cached_property
    def probes(self) -> pd.Index:
        return self.libraries[0].probes.append([each.probes for each in self.libraries[1:]]).unique()

    @cached_property
    def checksum(self) -> str:
        layers = [each.checksum for each in self.libraries], self.parents, self.members
        return hashlib.sha256(repr(layers).encode()).hexdigest()

    def compositions(self, reported: np.ndarray) -> tuple[list[np.ndarray], list[float]]:
        """A composition in the terms of each library, and the fraction of each type that is split."""
        names = self.splits[-1].cell_types
        shares = pd.Series(usual_abundance(names) or 1.0, names).clip(lower=1e-9)
        for total, members in zip(reported, self.members.values(), strict=True):
            shares.iloc[members] *= max(total, 1e-9) / shares.iloc[members].sum()
        for library, parent, split in list(zip(self.libraries, self.parents, self.splits, strict=True))[
            :0:-1
        ]:
            shares[parent] = shares[np.array(library.cell_types)[split.own]].sum()
        own = [shares[library.cell_types].to_numpy() for library in self.libraries]
        return [each / each.sum() for each in own], shares[self.parents[1:]].tolist()

    def added_up(self, fitted: np.ndarray) -> np.ndarray:
        """From the fitted types, on the last axis, to the reported ones."""
        if not self.sums:
            return fitted
        return np.stack([sum(fitted[..., k] for k in parts) for parts in self.members.values()], axis=-1)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        first = self.libraries[0].adata.copy()
        first.uns[_LAYERS] = {
            "parents": self.parents,
            "libraries": {str(number): each.adata for number, each in enumerate(self.libraries[1:], 1)},
            "reported_as": self.reported_as,
        }
        h5ad.save(first, path, "reference", force)

    def __repr__(self) -> str:
        libraries = f"{len(self.libraries)} libraries" if self.refinements else "with merged types"
        return f"Reference {self.name}: {len(self.probes):,} CpGs, {libraries}; {', '.join(self.cell_types)}"


def saved_reference(adata: AnnData) -> Reference:
    """The reverse of either kind's `save`."""
    layers = adata.uns.pop(_LAYERS, None)
    if layers is None:
        return Reference(adata)
    finer = [Reference(layers["libraries"][str(number)]) for number in range(1, len(layers["parents"]))]
    return Layered.stored([Reference(adata), *finer], layers["parents"], layers["reported_as"])
