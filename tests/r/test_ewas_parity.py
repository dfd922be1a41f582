"""The EWAS beside limma and CellDMC themselves."""

import pytest
from anndata import AnnData
from r_support import needs

import methylod as ml


@pytest.mark.r
@pytest.mark.optional
def test_limma_and_celldmc_on_real_bloods_with_missing_values(houseman, table):
    needs("limma", "EpiDISH")
    betas = table("tables/houseman2012/hnscc_beta.csv.gz").T
    betas.iloc[::7, ::3] = None
    found = ml.r.parity(AnnData(betas), houseman, only=["limma", "celldmc"])
    assert list(found["status"]) == ["passed"] * 2, found.to_string()
