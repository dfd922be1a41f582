"""A simulated example, and three real data sets that are downloaded on first use.

Mixtures have their true fractions in `obsm["truth"]`.
"""

from typing import Literal

import pandas as pd
from anndata import AnnData

from methylod.datamodel.reference import Reference
from methylod.files import shipped
from methylod.io import read, read_truth
from methylod.io.binary.r_objects import read_objects
from methylod.options import check_choice
from methylod.references._catalogue import entries, fetch

__all__ = ["example", "houseman2012", "liu2013", "salas2018_mixtures", "salas2018_reference"]

HousemanPart = Literal["purified", "mixtures", "cohort", "whole-blood"]


def _with_truth(adata: AnnData, truth: pd.DataFrame) -> AnnData:
    adata.obsm["truth"] = truth.loc[adata.obs_names].set_axis(adata.obs_names)
    return adata


def example() -> AnnData:
    """24 blood samples simulated from `blood-epic`. The last six lack NK or B cells.

    Returns
    -------
    anndata.AnnData
        Their betas at 600 CpGs, with the true fractions in `obsm["truth"]`.

    Examples
    --------
    >>> import methylod as ml
    >>> ml.datasets.example().shape
    (24, 600)
    """
    return _with_truth(read(shipped("example_betas.csv.gz")), read_truth(shipped("example_truth.csv")))


def liu2013() -> AnnData:
    """50 whole bloods (450K) from a study of rheumatoid arthritis.

    Returns
    -------
    anndata.AnnData
        Their betas at 500 CpGs, which include most of `epidish-blood7`.

    References
    ----------
    Liu et al. 2013, Nature Biotechnology 31:142.
    """
    (betas,) = read_objects(fetch("liu2013")[0]).values()
    accessions, _, arrays = zip(*(name.partition("_") for name in betas.columns), strict=True)
    adata = read(betas.set_axis(accessions, axis=1))
    adata.obs["array"] = arrays
    return adata


def salas2018_mixtures() -> AnnData:
    """12 laboratory mixtures (EPIC) of the DNA of six blood cell types.

    Returns
    -------
    anndata.AnnData
        Their betas at the 600 CpGs of `salas2018_reference`, with the true fractions in `obsm["truth"]`.

    References
    ----------
    Salas et al. 2018, Genome Biology 19:64.

    De Ridder et al. 2024, Nature Communications 15:4134 (the source of the files).
    """
    betas, _, truth = fetch("salas2018-mixtures")
    return _with_truth(read(betas), read_truth(truth))


def salas2018_reference() -> Reference:
    """The reference that goes with `salas2018_mixtures`.

    Returns
    -------
    Reference
        The means of six cell types at 600 CpGs.

    References
    ----------
    Salas et al. 2018, Genome Biology 19:64.

    De Ridder et al. 2024, Nature Communications 15:4134 (the source of the files).
    """
    entry = entries()["salas2018-mixtures"]
    return Reference.from_means(read(fetch(entry.name)[1]).to_df().T, **entry.about)


def houseman2012(part: HousemanPart = "cohort") -> AnnData:
    """Purified cells, laboratory mixtures and whole bloods (27K) of Houseman et al. 2012.

    Parameters
    ----------
    part
        "cohort" is 92 head and neck cancer cases, whose `obs["case"]` is 1, and 92 controls. "purified" is 46
        arrays, with seven labels in `obs["sorted_as"]` and the T cells pooled in `obs["cell_type"]`.
        "mixtures" is 12 two-way mixtures of those five types. "whole-blood" is 27 more bloods.

    Returns
    -------
    anndata.AnnData
        Their betas at 500 CpGs. The mixtures have their true fractions in `obsm["truth"]`.

    References
    ----------
    Houseman et al. 2012, BMC Bioinformatics 13:86.
    """
    check_choice("part", part, HousemanPart)
    objects = read_objects(fetch("houseman2012")[0])
    assay = {"mixtures": "mixtureExperiment", "cohort": "targetDataHNSCC"}.get(part, "validationData")
    adata = read(objects[f"{assay}_Assay"].rename(columns=lambda name: name.removeprefix("X")))
    adata.obs["chip"] = adata.obs_names.str[:-2]
    if part == "mixtures":
        design = objects["mixtureExperiment_Design"].rename(columns={"B": "Bcell"})
        return _with_truth(
            adata, design.set_axis(adata.obs["chip"].iloc[0] + "_" + design.pop("strip").astype(str))
        )
    if part == "cohort":
        covariates = (
            objects["targetDataHNSCC_Covariates"]
            .drop(columns="BeadChip")
            .astype({"case": int, "gender": int})
        )
        adata.obs = covariates.set_axis(adata.obs_names).join(adata.obs)
        return adata
    # The first label that is set names the array: CD4T and CD8T arrays are marked as pan-T too.
    marks = objects["validationData_Pheno"][
        ["CONTROL", "CD4T", "CD8T", "PanTcell", "NK", "Bcell", "Mono", "Gran"]
    ]
    labels = marks.astype(float).idxmax(axis=1).replace("PanTcell", "PanT").to_numpy()
    if part == "whole-blood":
        return adata[labels == "CONTROL"].copy()
    adata.obs["sorted_as"] = labels
    adata.obs["cell_type"] = adata.obs["sorted_as"].replace(["CD4T", "CD8T", "PanT"], "T")
    return adata[labels != "CONTROL"].copy()
