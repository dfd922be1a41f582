"""The design of CellDMC (Zheng et al. 2018): each cell type's fraction, alone and times the variable."""

from typing import NamedTuple

import numpy as np

from methylod.core.jit import Floats, Integers
from methylod.core.stats.per_cpg import FEWEST_FREEDOM, Model
from methylod.core.stats.regression import independent_columns, within_levels

LEAST_SPREAD = 0.001  # A type whose fraction has a smaller standard deviation is as good as constant.
_FITS_ITSELF = 0.999


class Interactions(NamedTuple):
    """For each column of the variable, the effects are those of the `tested` types and then their bulk."""

    model: Model
    tested: Integers


def _is_estimable(base: Floats, products: Floats, absorbed: Integers | None) -> bool:
    """Whether the products add to the rank, leave residuals, and rest on more than single samples."""
    design = within_levels(np.column_stack([base, products]), absorbed)
    sizes = np.bincount(absorbed) if absorbed is not None else np.empty(0)
    if len(design) - design.shape[1] - len(sizes) < FEWEST_FREEDOM:
        return False
    q, r = np.linalg.qr(design / np.linalg.norm(np.column_stack([base, products]), axis=0).clip(min=1e-300))
    leverage = (q**2).sum(axis=1) + (0 if absorbed is None else 1 / sizes[absorbed])
    informs = (q[:, base.shape[1] :] ** 2).sum(axis=1) > 1e-10
    return bool(np.abs(np.diag(r)).min() > 1e-7 and not (informs & (leverage > _FITS_ITSELF)).any())


def interactions(
    fractions: Floats, variable: Floats, covariates: Floats, absorbed: Integers | None
) -> Interactions | None:
    """The model for as many types as can be tested, the abundant ones first; None if that is under two.

    Every type keeps its own mean. There is no intercept, since the fractions stand for it.
    """
    by_abundance = np.argsort(-fractions.mean(axis=0), kind="stable")
    base = np.column_stack([fractions[:, by_abundance], covariates])
    within = within_levels(base, absorbed)
    varies = np.linalg.norm(within, axis=0) > 1e-9 * np.linalg.norm(base, axis=0)
    base = base[:, varies][:, independent_columns(within[:, varies])]

    def products(types: list[int]) -> Floats:
        return (variable[:, :, None] * fractions[:, None, types]).reshape(len(base), -1)

    tested: list[int] = []
    for k in by_abundance:
        if fractions[:, k].std() >= LEAST_SPREAD and _is_estimable(base, products([*tested, k]), absorbed):
            tested.append(k)
    if len(tested := sorted(tested)) < 2:
        return None
    own = np.vstack([np.eye(len(tested)), fractions[:, tested].mean(axis=0)])
    contrasts = np.kron(np.eye(variable.shape[1]), own)
    carriers = np.tile(np.column_stack([fractions[:, tested], np.zeros(len(base))]), variable.shape[1])
    design = np.column_stack([products(tested), base])
    model = Model(design, np.pad(contrasts, [(0, 0), (0, base.shape[1])]), absorbed, carriers)
    return Interactions(model, np.array(tested))
