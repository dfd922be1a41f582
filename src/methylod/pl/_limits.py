"""What a reference can detect: the blank and low-level distributions, and the probability of detection."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from methylod import tl
from methylod.datamodel.composition import composition_of
from methylod.datamodel.reference import Reference
from methylod.errors import InputError
from methylod.options import ALPHA, BETA, SEED, Model, check_range
from methylod.pl._colors import GREY, INK, colors
from methylod.pl.common import chosen_types, labelled_axes, literal, with_legend
from methylod.references._load import ReferenceLike, load
from methylod.tl.settings import Rng, calibrated_model, seed_of

_NORMALS = ndtri((np.arange(20_000) + 0.5) / 20_000)
_BINS = 45


def _limits(
    reference: Reference, model: Model, alpha: float, beta: float, noise: dict[str, Any]
) -> pd.DataFrame:
    table = tl.limits(reference, model=model, alpha=alpha, beta=beta, **noise)
    return table[table["model"] == model].set_index("cell_type")


def _simulated(reference: Reference, name: str, level: float, n: int, noise: dict[str, Any]) -> np.ndarray:
    """The estimates of one type in mixtures that hold it at `level`."""
    mixtures = tl.simulate(reference, n=n, fixed={name: level}, **noise)
    tl.deconvolve(mixtures, reference)
    return mixtures.obsm["proportions"][name].to_numpy()


def limits(
    reference: ReferenceLike,
    *,
    cell_type: str,
    model: Model = "calibrated",
    alpha: float = ALPHA,
    beta: float = BETA,
    precision: float | None = None,
    donor_precision: float | None = None,
    n: int = 1000,
    rng: Rng = SEED,
    ax: Axes | None = None,
) -> Axes:
    """One type's estimates when it is absent and when it is at its LoD: Figure 3 of Bell-Glenn et al. 2023.

    The published model simulates `n` mixtures of each kind. The other settings are those of `ml.tl.limits`.
    """
    check_range("beta", beta, 1e-6, 0.49)
    reference = load(reference)
    reference.positions([cell_type])
    noise = {"precision": precision, "donor_precision": donor_precision, "rng": seed_of(rng)}
    lob, lod = _limits(reference, model, alpha, beta, noise).loc[cell_type, ["lob", "lod"]]
    if lod >= 1:
        raise InputError(
            f"{reference.name} cannot detect {cell_type} at any level, so it has no LoD to plot."
        )
    if model == "published":
        blank, low = (_simulated(reference, cell_type, level, n, noise) for level in (0, lod))
    else:
        # The model's errors are normal, so each limit gives away one standard deviation.
        blank = (_NORMALS * lob / ndtri(1 - alpha)).clip(min=0)
        low = (lod + _NORMALS * (lod - lob) / ndtri(1 - beta)).clip(min=0)

    # The LoB is an edge, so no bar holds both detections and misses.
    highest = np.quantile(low, 0.995)
    width = lob / max(round(_BINS * lob / highest), 1) or highest / _BINS
    edges = width * np.arange(min(np.ceil(highest / width), 3 * _BINS) + 1)
    shares = [100 * np.histogram(values, edges)[0] / len(values) for values in (blank, low)]
    tallest = 1.15 * max(shares[0][1:].max(initial=0), shares[1].max())
    clipped = f" (first bar: {shares[0][0]:.0f}%)" if shares[0][0] > tallest else ""
    ax, colour = labelled_axes(ax, "Estimate (%)", "Samples (%)", cell_type), colors(reference.cell_types)
    ax.stairs(shares[0], 100 * edges, fill=True, alpha=0.6, color=GREY, label=f"Absent{clipped}")
    ax.stairs(shares[1], 100 * edges, fill=True, alpha=0.6, color=colour[cell_type], label="At the LoD")
    ax.axvline(100 * lob, linestyle="dashed", color=INK, label=f"LoB {100 * lob:.2f}%")
    ax.axvline(100 * lod, linestyle="dotted", color=INK, label=f"LoD {100 * lod:.2f}%")
    ax.set(xlim=(0, 100 * edges[-1]), ylim=(0, tallest))
    return with_legend(ax)


def detection(
    reference: ReferenceLike,
    *,
    cell_types: str | Sequence[str] | None = None,
    model: Model = "calibrated",
    alpha: float = ALPHA,
    beta: float = BETA,
    precision: float | None = None,
    donor_precision: float | None = None,
    n: int = 200,
    rng: Rng = SEED,
    ax: Axes | None = None,
) -> Axes:
    """The probability that an estimate is above its LoB, against the true fraction. A dot marks each LoD.

    The published model simulates `n` mixtures at each level. The other settings are those of `ml.tl.limits`.
    """
    reference = load(reference)
    names, colours = chosen_types(pd.Index(reference.cell_types), cell_types), colors(reference.cell_types)
    noise = {"precision": precision, "donor_precision": donor_precision, "rng": seed_of(rng)}
    table = _limits(reference, model, alpha, beta, noise).loc[names]
    if model == "published":
        levels = {name: np.linspace(0, min(1.75 * table["lod"][name], 1), 8) for name in names}
        chances = {
            name: [(_simulated(reference, name, level, n, noise) > lob).mean() for level in levels[name]]
            for name, lob in table["lob"].items()
        }
    else:
        # The level that is detected with probability p is the LoD for a miss rate of 1 - p.
        errors, shares = calibrated_model(reference), composition_of(reference)
        everywhere, grid = np.ones(len(reference.probes), bool), np.linspace(alpha, 0.998, 80)
        lods = np.array([errors.typical_limits(shares, everywhere, alpha, 1 - chance)[1] for chance in grid])
        levels = dict(zip(reference.cell_types, np.where(lods < 1, lods, np.nan).T, strict=True))
        chances = dict.fromkeys(names, grid.tolist())
    ax = labelled_axes(ax, "True proportion (%)", "Probability of detection (%)")
    ax.axhline(100 * (1 - beta), linestyle="dashed", color=GREY)
    for name, lod in table["lod"].items():
        ax.plot(100 * levels[name], 100 * np.array(chances[name]), color=colours[name], label=literal(name))
        ax.plot(100 * lod if lod < 1 else np.nan, 100 * (1 - beta), "o", color=colours[name])
    ax.set(xlim=(0, min(100, 175 * table["lod"].max())), ylim=(0, 102))
    return with_legend(ax)
