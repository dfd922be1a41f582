"""Results as tables, in the forms of the files that `methylod run` writes."""

import numpy as np
import pandas as pd
from anndata import AnnData

from methylod.datamodel.results import Result, long_form
from methylod.docstrings import with_shared_parameters
from methylod.fitting import repeatability as _repeatability
from methylod.options import KEY

__all__ = [
    "counts",
    "covariance",
    "coverage",
    "estimates",
    "limits",
    "lineages",
    "proportions",
    "qc",
    "ratios",
    "repeatability",
]


@with_shared_parameters
def proportions(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """The estimated fractions, as in `proportions.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    key

    Returns
    -------
    pandas.DataFrame
        Samples x cell types. A sample without estimates has a row of NaN.
    """
    return Result(adata, key).proportions.rename_axis(index="sample").copy()


@with_shared_parameters
def estimates(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Every estimate with its interval, limits and detection call, as in `estimates.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    key

    Returns
    -------
    pandas.DataFrame
        `sample, cell_type, estimate, lower, upper, lob, lod, detected`. `detected` says that the estimate is
        above `lob`, the limit of blank. It does not mean that an undetected type is absent.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    >>> ml.get.estimates(adata).loc[0, ["sample", "cell_type"]].tolist()
    ['sim01', 'Neu']
    """
    return long_form("cell_type", Result(adata, key).estimates._asdict())


@with_shared_parameters
def ratios(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Ratios such as neutrophils to lymphocytes, as in `ratios.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    key

    Returns
    -------
    pandas.DataFrame
        `sample, ratio, estimate, lower, upper, censored`. `censored` says that a side is not above its limit
        of blank. See `ml.tl.ratios`.
    """
    return long_form("ratio", Result(adata, key).ratios._asdict())


@with_shared_parameters
def lineages(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Sums of cell types, such as all lymphocytes, as in `lineages.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    key

    Returns
    -------
    pandas.DataFrame
        `sample, lineage, estimate, lower, upper, lob, detected`.
    """
    return long_form("lineage", Result(adata, key).lineages._asdict())


@with_shared_parameters
def counts(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Absolute counts of cell types and lineages, as in `counts.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.tl.counts`, or of `ml.run` with `wbc`.
    key

    Returns
    -------
    pandas.DataFrame
        `sample, cell_type, estimate, lower, upper, detected`, in the unit of the white-cell count.
    """
    return long_form("cell_type", Result(adata, key).counts._asdict())


@with_shared_parameters
def qc(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Each sample's quality control, as in `qc.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    key

    Returns
    -------
    pandas.DataFrame
        A row for each sample: its `status`, which is "ok" if nothing is wrong; `n_cpgs`, the library's CpGs
        that it has; `fit_rmse`, how far its betas are from the fitted ones; `total`, the sum of its
        fractions; and whatever the reader found.
    """
    return Result(adata, key).qc.rename_axis(index="sample").copy()


@with_shared_parameters
def covariance(adata: AnnData, *, key: str = KEY) -> np.ndarray:
    """The joint error of each sample's fractions.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    key

    Returns
    -------
    numpy.ndarray
        Covariances, samples x cell types x cell types.
    """
    return np.array(Result(adata, key).covariance)


@with_shared_parameters
def limits(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """The limits of a typical sample at the CpGs of these data, as in `limits.csv`.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    key

    Returns
    -------
    pandas.DataFrame
        The columns of `ml.tl.limits`. Each sample's own limits are in `ml.get.estimates`.
    """
    return Result(adata, key).limits.reset_index(drop=True)


@with_shared_parameters
def coverage(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """How much of the library the data have, for each cell type.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    key

    Returns
    -------
    pandas.DataFrame
        `cell_type`; `markers`, the CpGs at which that type stands out most; and how many of those were
        `found`.
    """
    return Result(adata, key).record["coverage"].reset_index(drop=True)


def repeatability(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Per cell type: how much its estimate moves between arrays, and how well it ranks these samples.

    It needs no replicates. The noise is measured in the samples' residuals, once the reference's bias is
    removed, and put through the run's estimator. People also differ at single CpGs, which counts as noise, so
    the figures err on the cautious side. They describe the samples now in `adata` whose status is "ok".

    Parameters
    ----------
    adata
        Samples with their betas, and the results of `ml.run` or `ml.tl.deconvolve`.
    key
        The name of the results in `obsm`.

    Returns
    -------
    pandas.DataFrame
        `cell_type`; `noise_sd`, between repeated arrays of one DNA; `cohort_sd`, between these samples; and
        `reliability`, 1 - (noise_sd / cohort_sd)^2 but at least 0. With too few samples it has no rows, and
        `attrs["note"]` says why.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    >>> bool(ml.get.repeatability(adata)["reliability"].min() > 0.9)
    True
    """
    return _repeatability.repeatability(Result(adata, key))
