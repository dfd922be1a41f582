"""Proportions alone, without their errors."""

from collections.abc import Mapping

from anndata import AnnData

from methylod import parallel
from methylod.core.estimators.registry import MethodLike
from methylod.datamodel.reference import Reference
from methylod.datamodel.results import Result
from methylod.errors import InputError
from methylod.fitting.fit import Fit
from methylod.fitting.settings import Settings
from methylod.fitting.with_controls import WithControls
from methylod.options import KEY, Constraint
from methylod.references._load import ReferenceLike, choose, load
from methylod.references.advice import advise


def loaded(refine: Mapping[str, ReferenceLike] | None) -> dict[str, Reference]:
    return {parent: load(finer) for parent, finer in (refine or {}).items()}


def reference_for(adata: AnnData, reference: ReferenceLike | None) -> Reference:
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, not a {type(adata).__name__}. Make one with ml.io.read.")
    return choose(adata) if reference is None else load(reference)


def target_of(adata: AnnData, copy: bool) -> AnnData:
    """The AnnData that receives results."""
    if adata.isbacked and adata.is_view and not copy:
        raise InputError(
            "A view of a backed file cannot hold results. Pass copy=True, or use the whole file."
        )
    return (adata.to_memory(copy=True) if adata.isbacked else adata.copy()) if copy else adata


def deconvolve(
    adata: AnnData,
    reference: ReferenceLike | None = None,
    *,
    method: MethodLike = "cp",
    constraint: Constraint = "at-most-one",
    refine: Mapping[str, ReferenceLike] | None = None,
    layer: str | None = None,
    key_added: str = KEY,
    copy: bool = False,
    threads: int | None = None,
) -> AnnData | None:
    """Estimate cell-type fractions into `obsm["proportions"]`, and their QC into `obsm["proportions_qc"]`.

    The default is constrained projection (Houseman et al. 2012): minimise |y - Mw|^2 over w >= 0. CpGs are
    matched by name, and a missing beta is dropped for that sample only.

    Parameters
    ----------
    reference
        Anything that `ml.references.load` takes. By default the data's CpGs choose a built-in one.
    method
        "cp", "weighted", "rpc", "cbs", or a function from `means` (CpGs x types) and `betas`
        (samples x CpGs) to fractions (samples x types). It is given only the CpGs that those samples have.
    constraint
        On the sum of the fractions, for "cp" and "weighted".
    refine
        Hierarchical deconvolution: `{"IC": fine}` splits the type IC by the reference `fine`.
    copy
        Return a copy with the results, and leave `adata` as it is.
    """
    settings = Settings(method, constraint)
    with parallel.using(threads):
        fit = Fit(
            adata,
            reference_for(adata, reference),
            loaded(refine),
            settings.estimate,
            layer,
            WithControls(settings).correct,
        )
    target = target_of(adata, copy)
    fit.store(Result(target, key_added), {})
    advise(fit)
    return target if copy else None
