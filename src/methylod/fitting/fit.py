"""Fitting samples to a reference, or to a hierarchy of references, and storing the fractions."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import __version__
from methylod.core.controls.correction import Corrected
from methylod.core.estimators.depth import ENOUGH_READS
from methylod.core.estimators.hierarchy import nested_fractions
from methylod.core.estimators.interface import Estimator
from methylod.core.estimators.projection import fit_score
from methylod.datamodel import results
from methylod.datamodel.reference import Reference
from methylod.datamodel.samples import Samples, coverage, fewest_cpgs
from methylod.errors import InputError, listed, unknown

log = logging.getLogger("methylod")

_WEIGHTED = "Each CpG was weighted by the inverse of its variance, given its read depth."
_UNWEIGHTED = (
    f"CpGs were not weighted by read depth; those with fewer than {ENOUGH_READS} reads, or than the sample's "
    "median if that was lower, were left out."
)


@dataclass(frozen=True)
class Stage:
    """One reference's fit. Samples with too little data have NaN fractions."""

    samples: Samples
    fractions: np.ndarray
    rmse: np.ndarray
    spread: np.ndarray
    n_cpgs: np.ndarray
    corrected: Corrected | None = None  # By the reference's controls, if it has any.
    calibration: results.CalibrationRecord | None = None

    @property
    def reference(self) -> Reference:
        return self.samples.reference

    @property
    def final(self) -> np.ndarray:
        """The fractions to report. `fractions` are the estimator's own."""
        return self.fractions if self.corrected is None else self.corrected.fractions

    @property
    def fitted(self) -> np.ndarray:
        """The numbers of the samples that have estimates."""
        return np.flatnonzero(~np.isnan(self.fractions).any(axis=1))

    @property
    def fits_poorly(self) -> np.ndarray:
        """Values with no signal can have a small RMSE, but their total is off or a constant fits better."""
        flat = self.rmse > np.maximum(1.05 * self.spread, 0.01)
        return (
            (self.rmse > results.POOR_FIT_RMSE)
            | flat
            | (np.abs(self.fractions.sum(axis=1) - 1) > results.POOR_FIT_TOTAL)
        )


def fit_stage(samples: Samples, estimate: Estimator, withheld: np.ndarray) -> Stage:
    means, fewest = samples.reference.library, fewest_cpgs(samples.reference)
    samples = samples.for_estimator(estimate)

    def fit_block(rows: np.ndarray, betas: np.ndarray) -> tuple[np.ndarray, ...]:
        fractions = estimate(means, betas, samples.precisions(estimate, rows, betas))
        return fractions, *fit_score(means, betas, fractions)

    fractions, rmse, spread, n_cpgs = map(
        np.concatenate, zip(*samples.in_blocks(fit_block, "Deconvolving"), strict=True)
    )
    failed = withheld | (n_cpgs < fewest) | np.isnan(rmse)
    fractions[failed], rmse[failed] = np.nan, np.nan
    return Stage(samples, fractions, rmse, spread, n_cpgs)


class Fit:
    """The main stage, and the stages that each split one type (the parent) of those before them."""

    def __init__(
        self,
        adata: AnnData,
        reference: Reference,
        refine: Mapping[str, Reference],
        estimate: Estimator,
        layer: str | None,
        correct: Callable[[Stage], Stage] = lambda stage: stage,
    ) -> None:
        main, self.estimate = Samples(adata, reference, layer), estimate
        self.findings = results.checked_findings(adata.obsm.get(results.READER_QC), adata.obs_names)
        self.withheld = results.withheld(self.findings)
        self.main = correct(fit_stage(main, estimate, self.withheld))
        self.cell_types, self.fractions = main.reference.cell_types, self.main.final
        self.uncorrected = self.main.fractions
        self.refinements: list[tuple[int, Stage]] = []
        self.layer, self.parents = layer, [""]
        for parent, finer in refine.items():
            self._refine(parent, correct(fit_stage(Samples(adata, finer, layer), estimate, self.withheld)))

    def _refine(self, parent: str, stage: Stage) -> None:
        if parent not in self.cell_types:
            raise unknown("cell type", parent, self.cell_types)
        position, kept = self.cell_types.index(parent), [name for name in self.cell_types if name != parent]
        if shared := set(kept) & set(stage.reference.cell_types):
            raise InputError(
                f"{stage.reference.name} repeats the cell types {listed(sorted(shared))}. Rename them."
            )
        self.cell_types = kept + stage.reference.cell_types
        self.fractions = nested_fractions(self.fractions, stage.final, position)
        self.uncorrected = nested_fractions(self.uncorrected, stage.fractions, position)
        self.parents.append(parent)
        self.refinements.append((position, stage))

    @property
    def stages(self) -> list[Stage]:
        return [self.main, *(stage for _, stage in self.refinements)]

    def _qc(self) -> pd.DataFrame:
        total = self.uncorrected.sum(axis=1)
        too_few = np.any([stage.n_cpgs < fewest_cpgs(stage.reference) for stage in self.stages], axis=0)
        statuses = np.array(
            [results.OK, results.POOR_FIT, results.NO_FIT, results.TOO_FEW_CPGS], dtype=object
        )
        status = statuses[np.where(np.isnan(total), 2 + too_few, self.main.fits_poorly)]
        if self.withheld.any():
            status[self.withheld] = self.findings["status"].to_numpy()[self.withheld]
        own = {"status": status, "n_cpgs": self.main.n_cpgs, "fit_rmse": self.main.rmse, "total": total}
        if likeness := [stage.corrected.likeness for stage in self.stages if stage.corrected]:
            own["likeness"] = np.min(likeness, axis=0)
        if (zeros := np.sum([stage.samples.n_zeros_dropped for stage in self.stages], axis=0)).any():
            own["n_zeros_dropped"] = zeros
            log.warning(
                "Treated %d betas of exactly 0 in %d samples as missing: an array cannot give 0 at a "
                "methylated CpG. They are counted in n_zeros_dropped.",
                zeros.sum(),
                np.count_nonzero(zeros),
            )
        others = {name: column.array for name, column in self.findings.items() if name not in own}
        return pd.DataFrame(own | others, index=self.main.samples.names)

    def _libraries(self) -> dict[str, results.Library]:
        """With these, `change` and repeatability need nothing but the result."""
        return {
            str(number): {
                "name": stage.reference.name,
                "probes": stage.reference.probes.to_numpy(dtype=object),
                "cell_types": stage.reference.cell_types,
                "means": stage.reference.library.copy(),
                "parent": parent,
                "layer": self.layer or "",
            }
            for number, (stage, parent) in enumerate(zip(self.stages, self.parents, strict=True))
        }

    def store(self, result: results.Result, parameters: Mapping[str, object]) -> None:
        qc = self._qc()
        found = pd.concat(
            [coverage(stage.reference, stage.samples.found) for stage in self.stages], ignore_index=True
        )
        _report(found, qc["status"])
        described = [stage.reference.about | {"checksum": stage.reference.checksum} for stage in self.stages]
        own = {"method": self.estimate.name, "constraint": self.estimate.constraint}
        record: results.Record = {
            "version": __version__,
            "parameters": cast(results.Parameters, {**parameters, **own}),
            "reference": described[0],
            "refinements": {str(number): each for number, each in enumerate(described[1:], 1)},
            "libraries": self._libraries(),
            "coverage": found.set_axis(found.index.astype(str)),
        }
        if (depth := self.main.samples.depth()) is not None and not np.isnan(depth).all():
            record["reads"] = _WEIGHTED if self.estimate.takes_precisions else _UNWEIGHTED
            log.info("%s", record["reads"])
        result.store_estimates(pd.DataFrame(self.fractions, qc.index, self.cell_types), qc, record)
        if calibrations := [stage.calibration for stage in self.stages if stage.calibration]:
            result.store_calibration(self.uncorrected, calibrations)


def _report(found: pd.DataFrame, status: pd.Series) -> None:
    if found["found"].sum() < found["markers"].sum():
        by_type = ", ".join(f"{row.cell_type} {row.found}/{row.markers}" for row in found.itertuples())
        log.info("Found %d of %d library CpGs (%s).", found["found"].sum(), found["markers"].sum(), by_type)
    flagged = status[status.to_numpy() != results.OK]
    for reason, samples in flagged.groupby(flagged.astype(str).str.split(":").str[0]) if len(flagged) else ():
        log.warning(
            "%s in %d of %d samples: %s.", reason, len(samples), len(status), listed(samples.index, 4)
        )
