"""Fit the calibrated model's constants on purified arrays alone, and write data/calibration.json.

Mixtures are computed from held-out donors of Houseman's and Guintivano's arrays, and the constants minimise
the interval score. The laboratory mixtures and Loyfer's sequenced samples are left to judge them.

    python validation/fit_constants.py
"""

import json
from pathlib import Path

import numpy as np
from anndata import AnnData
from donors import Panel, held_out_mixtures, panels
from scipy import optimize
from scipy.special import digamma, polygamma

import methylod as ml
from methylod.core.errors import donor_errors
from methylod.core.errors.calibrated import LibraryErrors
from methylod.core.errors.donor_errors import USUAL_DONORS, Constants
from methylod.core.errors.published import residual_precision
from methylod.core.estimators.projection import project
from methylod.core.stats.accuracy import interval_scores

STUDIES, SPLITS, EACH, SEED = ("Houseman", "Guintivano"), 200, 8, 2012
ARRAYS = [panel for panel in panels() if panel.study in STUDIES]
NOTHING = Constants(*[0.0] * len(Constants._fields))
SIZES = {"leak": 0.4, "contrast": 0.1, "offset": 0.02}
START = SIZES | {"coherence": 0.015, "distortion": 1.0}


class Experiment:
    """Many splits of one panel. The variance is linear in its parts, so the fit only has to weigh them."""

    def __init__(self, panel: Panel, blood: bool, most: int | None) -> None:
        cases = held_out_mixtures(panel, most=most, blood=blood, splits=SPLITS, each=EACH, seed=SEED)
        parts = zip(*(self._parts(*case) for case in cases), strict=True)
        self.estimates, self.truth, self.counts, self.own, self.pure = map(np.array, parts)

    @staticmethod
    def _parts(reference: ml.Reference, mixtures: AnnData) -> tuple[np.ndarray, ...]:
        means, betas = reference.library, np.ascontiguousarray(mixtures.X)
        estimates = project(means, betas)
        models = [
            LibraryErrors(means, NOTHING._replace(**unit))
            for unit in ({}, {"coherence": 1}, {"distortion": 1})
        ]
        own = np.array([np.einsum("ikk->ik", model.revealed(betas, estimates)) for model in models])
        own[1:] -= own[0]
        pure = [
            donor_errors.prior(means, NOTHING._replace(**{name: size})) / size**2
            for name, size in SIZES.items()
        ]
        return (
            estimates,
            mixtures.obsm["truth"].to_numpy(),
            np.bincount(reference.labels),
            own,
            np.einsum("clkk->clk", pure),
        )

    def loss(self, constants: Constants) -> float:
        """The interval score. As its logarithm, hard and easy panels count alike."""
        own = np.einsum("c,scik->sik", [1, constants.coherence, constants.distortion**2], self.own)
        pure = np.einsum("c,sclk->slk", [getattr(constants, name) ** 2 for name in SIZES], self.pure)
        sd = np.sqrt(
            own + (self.estimates**2 * donor_errors.scarcity(self.counts, constants)[:, None]) @ pure
        )
        lower, upper = ((self.estimates + z * sd).clip(0, 1).ravel() for z in (-1.96, 1.96))
        return np.log(interval_scores(lower, upper, self.truth.ravel(), 0.05)["interval_score"])


def _minimise(experiments: list[Experiment], known: Constants, start: dict[str, float]) -> Constants:
    def at(logs: np.ndarray) -> Constants:
        return known._replace(**dict(zip(start, np.exp(logs).tolist(), strict=True)))

    def loss(logs: np.ndarray) -> float:
        return sum(experiment.loss(at(logs)) for experiment in experiments)

    first = np.log(list(start.values()))
    options = {
        "xatol": 0.002,
        "fatol": 1e-7,
        "initial_simplex": np.vstack([first, first + 0.5 * np.eye(len(first))]),
    }
    return at(optimize.minimize(loss, first, method="Nelder-Mead", options=options).x)


def fit_prior() -> Constants:
    """The constants that need no arrays: first with all remaining donors, then with only a few."""
    full = [Experiment(panel, blood, None) for panel in ARRAYS for blood in sorted({False, panel.is_blood})]
    scarce = [Experiment(panel, False, most) for panel in ARRAYS for most in (2, 3)]
    return _minimise(scarce, _minimise(full, NOTHING, START), {"few_donors": 2.0})


def typical_precision() -> float:
    """Of a held-out array's residuals: the mean over the studies of the median over their arrays."""
    found: dict[str, list[float]] = {study: [] for study in STUDIES}
    for panel in ARRAYS:
        for row in range(panel.adata.n_obs):
            reference = panel.reference(np.delete(np.arange(panel.adata.n_obs), row))
            betas = np.ascontiguousarray(panel.adata[row, reference.probes].X)
            found[panel.study] += list(
                residual_precision(reference.library, betas, project(reference.library, betas))
            )
    return float(np.mean([np.median(values) for values in found.values()]))


def fit_shrinkage(known: Constants) -> Constants:
    """What a reference's own arrays are worth beside the prior, by empirical Bayes (Smyth 2004).

    The more that the held-out errors of pairs of types scatter about the prior, beyond their sampling
    error, the fewer donors the prior is worth.
    """
    logs, halves = [], []
    for panel in ARRAYS:
        reference = panel.reference(np.arange(panel.adata.n_obs))
        model = LibraryErrors(reference.library, known)
        squares, revealed = (
            np.einsum("ikk->ik", part)
            for part in model.donor_errors(reference.filled_arrays, reference.labels)
        )
        prior = np.einsum("lkk->lk", model.pure) / (1 + 1 / USUAL_DONORS)
        for k, n in enumerate(np.bincount(reference.labels)):
            seen, explained = (
                part[reference.labels == k].sum(axis=0) / (n - 1) for part in (squares, revealed)
            )
            logs += list(np.log(seen / (prior[k] + explained)))
            halves += [(n - 1) / 2] * len(seen)
    centred = np.array(logs) - digamma(halves) + np.log(halves)
    excess = centred.var(ddof=1) - polygamma(1, halves).mean()
    prior_half = optimize.brentq(lambda half: polygamma(1, half) - excess, 0.1, 1e4)
    return known._replace(prior_donors=2 * prior_half)


if __name__ == "__main__":
    constants = fit_shrinkage(fit_prior())._replace(typical_precision=typical_precision())
    rounded = {name: float(f"{value:.3g}") for name, value in constants._asdict().items()}
    (Path(__file__).resolve().parents[1] / "data" / "calibration.json").write_text(
        json.dumps(rounded, indent=2) + "\n"
    )
    print(rounded)
