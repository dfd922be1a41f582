"""A reference: purified arrays with their cell types, or a published library of means."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel import h5ad
from methylod.datamodel.cell_types import pooled_names, usual_abundance
from methylod.datamodel.controls import ControlSet
from methylod.datamodel.matrix_columns import floats
from methylod.datamodel.probes import canonical
from methylod.datamodel.scale import check_betas
from methylod.datamodel.variables import storable
from methylod.errors import InputError, listed, unknown
from methylod.files import PathLike

log = logging.getLogger("methylod")

MOST_TYPES = 100


class Reference:
    """Cell-type profiles at a library of CpGs. Treat it as immutable; its methods return new references.

    `adata` has one row per purified array, or per type when only means are known, with `obs["cell_type"]`.
    `adata.uns["reference"]` holds the name, platform, preprocessing and citation. Fitted measurement
    precisions are in `adata.var["precision"]`.

    Parameters
    ----------
    adata
        Profiles in that form. Usually you call `ml.references.load`, `from_arrays` or `from_means` instead.
    """

    def __init__(self, adata: AnnData) -> None:
        self.adata = adata
        if not 2 <= len(self.cell_types) <= MOST_TYPES:
            raise InputError(
                f"A reference needs 2 to {MOST_TYPES} cell types; {self.name} has {len(self.cell_types)} "
                f"({listed(self.cell_types)}). A table of means has CpGs in rows and cell types in columns."
            )
        names = canonical(adata.var_names)
        if not names.is_unique:
            raise InputError(f"{self.name} repeats probes: {listed(adata.var_names[names.duplicated()])}.")
        check_betas(self.arrays, list(adata.obs_names), "the reference's column")
        complete = self.means.notna().all(axis=1).to_numpy()
        if not complete.any():
            empty = self.means.columns[self.means.isna().all()]
            raise InputError(
                f"{self.name} has no CpG with a value for every cell type. Check {listed(empty)}."
            )
        if not complete.all():
            log.info("Left out %d CpGs of %s that lack values for a cell type.", (~complete).sum(), self.name)
            self.adata, self.means = adata[:, complete].copy(), self.means[complete]

    @classmethod
    def from_arrays(cls, adata: AnnData, *, label: str = "cell_type", **about: str) -> "Reference":
        """Make a reference of purified arrays, at all of their CpGs.

        Parameters
        ----------
        adata
            The arrays' betas, in memory.
        label
            The column of `obs` with each array's cell type.
        **about
            Any of `name`, `platform`, `preprocessing` and `citation`, which reports quote.

        Returns
        -------
        Reference
            It holds a copy of the arrays.
        """
        if label not in adata.obs:
            raise unknown("column", label, adata.obs.columns)
        labels = adata.obs[label]
        if labels.isna().any():
            raise InputError(f"These arrays have no cell type: {listed(adata.obs_names[labels.isna()])}.")
        ordered = (
            labels.cat.remove_unused_categories().cat.categories if labels.dtype == "category" else labels
        )
        obs = adata.obs.assign(cell_type=pd.Categorical(labels.astype(str), ordered.astype(str).unique()))
        described = {"name": "custom", "platform": "", "preprocessing": "", "citation": ""} | about
        betas = np.array(floats(adata.X), dtype=np.float64, order="C")
        return cls(AnnData(betas, obs=storable(obs), var=storable(adata.var), uns={"reference": described}))

    @classmethod
    def from_means(cls, means: pd.DataFrame, **about: str) -> "Reference":
        """Make a reference of a table of mean betas.

        Parameters
        ----------
        means
            CpGs in rows and cell types in columns.
        **about
            Any of `name`, `platform`, `preprocessing` and `citation`, which reports quote.

        Returns
        -------
        Reference
            It leaves out any CpG that lacks a value.

        Examples
        --------
        >>> import pandas as pd, methylod as ml
        >>> means = pd.DataFrame({"Neurons": [0.1, 0.9], "Glia": [0.8, 0.2]}, ["cg0001", "cg0002"])
        >>> ml.Reference.from_means(means, name="tiny")
        Reference tiny: 2 CpGs, means only; Neurons, Glia
        """
        types = pd.Index([str(name) for name in means.columns])
        if not types.is_unique:
            raise InputError(f"The table of means repeats cell types: {listed(types[types.duplicated()])}.")
        obs = pd.DataFrame({"cell_type": types}, index=types)
        var = pd.DataFrame(index=pd.Index([str(name) for name in means.index]))
        return cls.from_arrays(AnnData(means.to_numpy(dtype=np.float64).T, obs=obs, var=var), **about)

    @property
    def about(self) -> dict[str, str]:
        """The name, platform, preprocessing and citation."""
        return dict(self.adata.uns["reference"])

    @property
    def name(self) -> str:
        """The name under which results and reports cite it."""
        return str(self.about["name"])

    @property
    def probes(self) -> pd.Index:
        """The names of its CpGs."""
        return self.adata.var_names

    @property
    def cell_types(self) -> list[str]:
        """The names of its cell types."""
        return list(self.adata.obs["cell_type"].cat.categories)

    @property
    def arrays(self) -> np.ndarray:
        """Betas, arrays x CpGs."""
        return np.ascontiguousarray(self.adata.X, dtype=np.float64)

    @property
    def filled_arrays(self) -> np.ndarray:
        """`arrays`, with each missing value replaced by its cell type's mean."""
        return np.where(np.isnan(self.arrays), self.library.T[self.labels], self.arrays)

    @property
    def labels(self) -> np.ndarray:
        """Each array's position in `cell_types`."""
        return self.adata.obs["cell_type"].cat.codes.to_numpy(dtype=np.int64)

    @property
    def has_arrays(self) -> bool:
        """Whether any type has more than one row, so that donors can be compared."""
        return self.adata.n_obs > len(self.cell_types)

    @cached_property
    def means(self) -> pd.DataFrame:
        """Mean betas, CpGs x cell types, ignoring missing values."""
        arrays, labels = self.arrays, self.labels
        groups = (arrays[labels == k] for k in range(len(self.cell_types)))
        with np.errstate(invalid="ignore"):
            columns = [np.nansum(group, axis=0) / (~np.isnan(group)).sum(axis=0) for group in groups]
        return pd.DataFrame(np.stack(columns, axis=1), index=self.probes, columns=self.cell_types)

    @cached_property
    def library(self) -> np.ndarray:
        """`means` in the form that `core` takes."""
        return np.array(self.means, dtype=np.float64, order="C")

    @cached_property
    def controls(self) -> ControlSet | None:
        """Those that it is calibrated on, if any. See `ml.references.calibrate`."""
        return ControlSet.held_by(self.adata)

    def refuse_if_calibrated(self, change: str) -> None:
        """Raise `InputError` if the reference is calibrated on controls.

        Parameters
        ----------
        change
            What was about to be done, such as "merge its cell types".

        Returns
        -------
        None
        """
        if self.controls is not None:
            raise InputError(
                f"This copy of {self.name} is calibrated on controls, which do not hold once you {change}. "
                "Do that to the reference that it was made from, and calibrate the result."
            )

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of the probes, labels and betas, and of any controls."""
        names = "\n".join([*self.probes, *self.adata.obs["cell_type"]]).encode()
        betas = np.nan_to_num(self.arrays, nan=-9.0).astype("<f8").tobytes()
        return hashlib.sha256(
            names + betas + (self.controls.fingerprint if self.controls else b"")
        ).hexdigest()

    def positions(self, cell_types: Iterable[str]) -> list[int]:
        """Find cell types by name, and refuse any that is unknown.

        Parameters
        ----------
        cell_types
            Their names.

        Returns
        -------
        list of int
            Where each stands among the reference's types.
        """
        known = self.cell_types
        for name in (names := list(cell_types)):
            if name not in known:
                raise unknown("cell type", name, known)
        return [known.index(name) for name in names]

    def subset(self, probes: Iterable[str]) -> "Reference":
        """Keep only some CpGs, such as those of another array.

        Parameters
        ----------
        probes
            Their names. Those that the reference lacks are ignored.

        Returns
        -------
        Reference
            The same reference at those CpGs.
        """
        kept = canonical(self.probes).isin(canonical(probes))
        if not kept.any():
            raise InputError(f"None of the {len(kept):,} CpGs of {self.name} is among the probes given.")
        if kept.all():
            return self
        smaller = self.adata[:, kept].copy()
        smaller.uns.pop("optimization", None)  # Its held-out error is no longer true.
        smaller.uns.pop("calibration", None)  # Nor is this one's; the controls stay, and are judged anew.
        return Reference(smaller)

    def select(self, cell_types: Sequence[str]) -> "Reference":
        """Keep only some cell types, for samples that cannot hold the others.

        Parameters
        ----------
        cell_types
            Two or more of its types.

        Returns
        -------
        Reference
            The same reference with those types.
        """
        self.refuse_if_calibrated("leave out cell types")
        kept = sorted(set(self.positions(cell_types)))
        if len(kept) < 2:
            raise InputError(
                f"A fit needs two cell types of {self.name} or more: {listed(self.cell_types, 30)}."
            )
        fewer = Reference.from_arrays(self.adata[np.isin(self.labels, kept)], **self.about)
        if "precision_slopes" in self.adata.varm:
            fewer.adata.varm["precision_slopes"] = self.adata.varm["precision_slopes"][:, kept]
        return fewer

    def merge(self, groups: Mapping[str, Sequence[str]]) -> "Reference":
        """Pool the profiles of cell types under new names.

        Purified arrays are relabelled. Means alone are averaged, weighted by their usual abundance in blood,
        and so are the slopes of fitted precisions. To fit the types one by one and report their sum, which is
        more accurate, pass `merge` to `ml.references.load`.

        Parameters
        ----------
        groups
            Each new name and its types, as in `{"T": ["CD4T", "CD8T"]}`.

        Returns
        -------
        Reference
            The reference with the pooled types.
        """
        self.refuse_if_calibrated("merge its cell types")
        renamed = pooled_names(self.cell_types, groups)
        order = list(dict.fromkeys(renamed.values()))
        shares = np.array(usual_abundance(self.cell_types) or [1.0] * len(renamed)) + 1e-9
        weights = np.array([[name == new for new in order] for name in renamed.values()]) * shares[:, None]
        weights /= weights.sum(axis=0)
        if self.has_arrays:
            labels = pd.Categorical([renamed[name] for name in self.adata.obs["cell_type"]], order)
            pooled = AnnData(self.arrays, obs=self.adata.obs.assign(cell_type=labels), var=self.adata.var)
        else:
            obs = pd.DataFrame({"cell_type": order}, index=order)
            pooled = AnnData((self.library @ weights).T, obs=obs, var=self.adata.var)
        merged = Reference.from_arrays(pooled, **self.about)
        if "precision_slopes" in self.adata.varm:
            merged.adata.varm["precision_slopes"] = self.adata.varm["precision_slopes"] @ weights
        return merged

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write an `.h5ad` file that `ml.references.load` opens.

        Parameters
        ----------
        path
            The file to write. An earlier saved reference there is replaced.
        force
            Whether to replace any other file too.

        Returns
        -------
        None
        """
        h5ad.save(self.adata, path, "reference", force)

    def __repr__(self) -> str:
        source = f"{self.adata.n_obs} purified arrays" if self.has_arrays else "means only"
        if self.controls is not None:
            source += f", calibrated on {len(self.controls.truth):,} controls"
        return f"Reference {self.name}: {len(self.probes):,} CpGs, {source}; {', '.join(self.cell_types)}"
