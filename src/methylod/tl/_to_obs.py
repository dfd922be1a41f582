from anndata import AnnData

from methylod.datamodel.results import Result
from methylod.options import KEY


def to_obs(adata: AnnData, *, key: str = KEY) -> list[str]:
    """Copy the proportions into `obs`, where `scanpy.pl` can colour by them.

    Each column is named for the key and the cell type, such as `proportions_NK`, so measured counts in a
    column `NK` are safe. The columns are copies: call this again after another run.

    Parameters
    ----------
    adata
        Samples with the results of `ml.run` or `ml.tl.deconvolve`.
    key
        The name of the results in `obsm`.

    Returns
    -------
    list of str
        The columns' names, as in `scanpy.pl.pca(adata, color=ml.tl.to_obs(adata))`.

    Examples
    --------
    >>> import methylod as ml
    >>> adata = ml.run(ml.datasets.example(), "blood-epic", copy=True)
    >>> ml.tl.to_obs(adata)[:2]
    ['proportions_Neu', 'proportions_NK']
    """
    columns = Result(adata, key).proportions.add_prefix(f"{key}_")
    adata.obs = adata.obs.assign(**columns)
    return list(columns)
