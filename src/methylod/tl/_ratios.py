"""Ratios of cell types and lineages, with their joint error."""

from collections.abc import Mapping

from anndata import AnnData

from methylod.core.stats.ratios import JointError
from methylod.datamodel.lineages import ratio_members, written
from methylod.datamodel.results import Ratios, Result, Snapshot, side_by_side
from methylod.fitting import stored
from methylod.options import KEY
from methylod.tl._deconvolve import target_of


def ratios(
    adata: AnnData, *, custom: Mapping[str, str] | None = None, key: str = KEY, copy: bool = False
) -> AnnData | None:
    """Ratios of the estimates of `ml.run`, with Fieller's intervals. Read them with `ml.get.ratios`.

    The standard ratios are those of NLR, LMR, CD4_CD8 and naive to memory that the reference allows. A ratio
    is `censored` if a side is not above its LoB. A side at or near 0 counts as a stand-in of at most 0.5%,
    which depends on the library alone; if both sides are, the ratio is NaN. `upper` is infinite where the
    denominator's interval reaches 0. To compare groups, `ml.tl.compare` needs no stand-ins.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run`.
    custom
        Further ratios of cell types or lineages: `{"B_T": "B/T", "MLR": "Mono/B+T+NK"}`. Sums bind first.
    key
        The name of the results in `obsm`.
    copy
        Return a copy with the ratios, and leave `adata` as it is.

    Returns
    -------
    AnnData or None
        The copy, if one was asked for.
    """
    result = Snapshot(adata, key)
    cell_types, least = list(result.proportions), stored.stand_ins(result)
    joint = JointError(result.proportions.to_numpy(), result.uncertainty)
    chosen, target = ratio_members(cell_types, custom), target_of(adata, copy)
    found = {name: joint.ratio(above, below, least) for name, (above, below) in chosen.items()}
    about = {"names": list(chosen), "definitions": [written(sides, cell_types) for sides in chosen.values()]}
    Result(target, key).store(side_by_side(Ratios, found, adata.obs_names), ratios=about)
    return target if copy else None
