"""Betas with the cell composition's part taken out."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod import parallel
from methylod.core.stats.per_cpg import FEWEST_FREEDOM, Model
from methylod.core.stats.regression import independent_columns
from methylod.datamodel.study import select
from methylod.io.sheets.sample_sheets import Table
from methylod.options import KEY
from methylod.tl._deconvolve import target_of
from methylod.tl.ewas_scan import Run, betas_in, scan
from methylod.tl.ewas_setup import composition

LAYER = "adjusted"


def regress_out(
    adata: AnnData,
    *,
    proportions: Table | None = None,
    keep_flagged: bool = False,
    layer: str | None = None,
    key: str = KEY,
    copy: bool = False,
    threads: int | None = None,
) -> AnnData | None:
    """Put each sample's betas, as they would be at the cohort's mean composition, in `layers["adjusted"]`.

    At each CpG, the betas are regressed on the proportions, and each sample's fitted departure from the mean
    composition is subtracted. The values are not clipped to 0 and 1. They suit clustering and plots. For
    tests use `ml.tl.ewas`, since this also removes the part of a real effect that follows the composition.

    Parameters
    ----------
    adata
        The samples, with the results of `ml.tl.deconvolve` or `ml.run` unless `proportions` is given.
    proportions
        Samples x cell types from any tool, as a DataFrame or a file. By default, the run's own.
    keep_flagged
        Whether samples whose status is not "ok" take part in the fit. They are adjusted either way.
    layer
        The layer that holds the betas, in place of X.
    key
        The name of the results in `obsm`.
    copy
        Return a copy with the new layer, and leave `adata` as it is.
    threads
        The most threads to use. It never changes a result.

    Returns
    -------
    AnnData or None
        The copy, if one was asked for. The layer is NaN for a missing beta, a sample without proportions, and
        a CpG that too few samples have.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.tl.deconvolve(ml.datasets.example(), "blood-epic", copy=True)
    >>> ml.tl.regress_out(adata)
    >>> adata.layers["adjusted"].shape == adata.shape
    True
    """
    fractions = composition(adata, proportions, key).to_numpy()
    fewest = fractions.shape[1] + 1 + FEWEST_FREEDOM
    usable = select(adata, adata.obs[[]], key, keep_flagged, fewest, pd.DataFrame(fractions))[0]
    design = np.column_stack([np.ones(adata.n_obs), fractions])
    design = design[:, independent_columns(design[usable])]
    design[:, 1:] -= design[usable, 1:].mean(axis=0)
    model = Model(design[usable], np.eye(design.shape[1])[1:])

    def adjust(run: Run) -> dict[str, np.ndarray]:
        fits, own = run.fit(model), run.betas[run.rows]
        is_constant = (np.fmin.reduce(own) == np.fmax.reduce(own)) & (fits.n >= fewest)
        slopes = np.where(is_constant[:, None], 0, fits.effect)
        return {LAYER: (run.betas - design[:, 1:] @ slopes.T).astype(own.dtype)}

    with parallel.using(threads):
        (found,) = scan(betas_in(adata, layer), adata.obs_names[usable], [adjust])[1]
    target = target_of(adata, copy)
    target.layers[LAYER] = found[LAYER]
    return target if copy else None
