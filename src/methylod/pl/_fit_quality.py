from anndata import AnnData
from matplotlib.axes import Axes

from methylod.datamodel import results
from methylod.datamodel.results import Result
from methylod.options import KEY
from methylod.pl._colors import ALERT, BLUE, GREY
from methylod.pl.common import MOST_VECTOR_DOTS, labelled_axes, percentages, with_legend


def fit_quality(adata: AnnData, *, key: str = KEY, ax: Axes | None = None) -> Axes:
    """Each sample's fit error against the sum of its estimates, with the threshold for a poor fit.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    key
        The name of the results in `obsm`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The plot. Save it with `.figure.savefig(path)`.
    """
    result = Result(adata, key)
    qc, limit = result.qc.loc[percentages(adata, key).index], result.fit_limit
    poor = qc["status"] == results.POOR_FIT
    ax = labelled_axes(ax, "Sum of the estimates (%)", "Fit error (RMSE of betas)")
    ax.update_datalim([(90, 0), (100, 1.1 * limit)])
    for rows, colour, word in ((qc[~poor], BLUE, "Good"), (qc[poor], ALERT, "Poor")):
        label, many = f"{word} fit ({len(rows):,})", len(rows) > MOST_VECTOR_DOTS
        ax.plot(100 * rows["total"], rows["fit_rmse"], ".", color=colour, label=label, rasterized=many)
    ax.axhline(limit, linestyle="dashed", color=GREY, label="Threshold")
    return with_legend(ax)
