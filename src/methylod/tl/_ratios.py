"""Ratios of cell types and lineages, with their joint error."""

from collections.abc import Mapping

from anndata import AnnData

from methylod.core.stats.ratios import JointError
from methylod.datamodel.lineages import ratio_members, written
from methylod.datamodel.results import Ratios, Result, side_by_side
from methylod.options import KEY
from methylod.tl._deconvolve import target_of


def ratios(
    adata: AnnData, *, custom: Mapping[str, str] | None = None, key: str = KEY, copy: bool = False
) -> AnnData | None:
    """Ratios of the estimates of `ml.run`, with Fieller's intervals. Read them with `ml.get.ratios`.

    The standard ratios are those of NLR, LMR, CD4_CD8 and naive to memory that the reference allows. If the
    numerator or the denominator is not above its LoB, the ratio is `censored` and that side counts as
    max(estimate, LoB / 2). Every sample with estimates has finite ratios and bounds.

    Parameters
    ----------
    custom
        Further ratios of cell types or lineages: `{"B_T": "B/T", "MLR": "Mono/B+T+NK"}`. Sums bind first.
    """
    result = Result(adata, key)
    joint, cell_types = (
        JointError(result.proportions.to_numpy(), result.uncertainty),
        list(result.proportions),
    )
    chosen, target = ratio_members(cell_types, custom), target_of(adata, copy)
    found = {name: joint.ratio(*sides) for name, sides in chosen.items()}
    about = {"names": list(chosen), "definitions": [written(sides, cell_types) for sides in chosen.values()]}
    Result(target, key).store(side_by_side(Ratios, found, adata.obs_names), ratios=about)
    return target if copy else None
