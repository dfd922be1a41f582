"""Any SummarizedExperiment as AnnData, minfi's included."""

from collections.abc import Iterable

from anndata import AnnData

from methylod.r.experiments import as_anndata, at_probes, opened
from methylod.r.minfi import from_minfi
from methylod.r_runtime.session import RObject, call


def from_summarized_experiment(
    source: RObject, *, layer: str | None = None, probes: Iterable[str] | None = None
) -> AnnData:
    """Read a SummarizedExperiment through R. It is the reverse of `to_summarized_experiment`.

    Parameters
    ----------
    source
        An rpy2 object or an .rds file. minfi's classes give their betas, as in `from_minfi`.
    layer
        The assay that becomes `X`; by default "Beta", or else the first.
    probes
        Copy only these CpGs, such as `reference.probes`.

    Returns
    -------
    anndata.AnnData
        Samples x CpGs, with any results that the experiment held.
    """
    experiment = opened(source)
    if layer is None and call("is_minfi", experiment):
        return from_minfi(experiment, probes=probes)
    return as_anndata(at_probes(experiment, probes), layer)
