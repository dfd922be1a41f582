"""Sums of cell types, with their joint error."""

import logging
from collections.abc import Mapping

from anndata import AnnData

from methylod.core.stats.ratios import JointError
from methylod.datamodel.cell_types import standard_name
from methylod.datamodel.lineages import lineage_members, written
from methylod.datamodel.results import Lineages, Result, Snapshot, side_by_side
from methylod.errors import listed
from methylod.options import KEY
from methylod.tl._deconvolve import target_of

log = logging.getLogger("methylod")


def lineages(
    adata: AnnData, *, custom: Mapping[str, str] | None = None, key: str = KEY, copy: bool = False
) -> AnnData | None:
    """Sum the estimates of `ml.run` by lineage, with intervals and LoBs. Read them with `ml.get.lineages`.

    The standard lineages are those of Immune, Myeloid, Gran, Lymph, B, T, CD4T and CD8T that the reference
    covers, whatever it calls its types. A sum's half-width is sqrt(h' R h), for its members' half-widths h
    and the correlations R of their errors, and its LoB is found likewise. Errors between relatives partly
    cancel, so a sum is often more precise than its parts.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    custom
        Further sums of cell types or lineages: `{"Innate": "Myeloid+NK"}`.
    key
        The name of the results in `obsm`.
    copy
        Return a copy with the sums, and leave `adata` as it is.

    Returns
    -------
    AnnData or None
        The copy, if one was asked for.
    """
    result = Snapshot(adata, key)
    joint, cell_types = (
        JointError(result.proportions.to_numpy(), result.uncertainty),
        list(result.proportions),
    )
    chosen, target = lineage_members(cell_types, custom), target_of(adata, copy)
    strangers = [name for name in cell_types if standard_name(name) is None]
    if strangers and lineage_members(cell_types):
        log.info("No standard lineage or ratio includes %s.", listed(strangers))
    found = {name: joint.sum(members) for name, members in chosen.items()}
    about = {
        "names": list(chosen),
        "definitions": [written([members], cell_types) for members in chosen.values()],
    }
    Result(target, key).store(side_by_side(Lineages, found, adata.obs_names), lineages=about)
    return target if copy else None
