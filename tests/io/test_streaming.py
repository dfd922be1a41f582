"""Every form of input, streamed in small blocks, against pandas."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import methylod as ml
from methylod.io.streaming import stream
from methylod.io.text import line_filter

pytestmark = pytest.mark.filterwarnings("ignore:.*zarr")


@pytest.fixture(scope="module")
def betas(table):
    """Real betas under EPICv2 names. Some probes have replicates, at the far end of the table."""
    real = table("tables/liu2013/beta.csv.gz").iloc[:, :8].rename_axis(None)
    real.iloc[5, 2] = real.iloc[10, 0] = np.nan
    return pd.concat([real.rename(index="{}_TC21".format), (1 - real[:40:5]).rename(index="{}_BC11".format)])


def written(write):
    def source(betas, path):
        write(betas, path)
        return path

    return source


def as_sparse(betas, kind):
    return AnnData(kind(betas.T.to_numpy()), obs=betas.T[[]], var=betas[[]])


BY_CPG = {
    "text": written(lambda b, path: b.to_csv(path)),
    "gzip": written(lambda b, path: b.to_csv(path, compression="gzip")),
    "frame": lambda b, _: b,
    "AnnData": lambda b, _: AnnData(b.T),
    "transposed h5ad": written(lambda b, path: AnnData(b).write_h5ad(path)),
    "h5ad": written(lambda b, path: AnnData(b.T).write_h5ad(path)),
    "csc h5ad": written(lambda b, path: as_sparse(b, sparse.csc_matrix).write_h5ad(path)),
    "zarr": written(lambda b, path: AnnData(b.T).write_zarr(path, chunks=(3, 20))),
    "Parquet": written(lambda b, path: b.to_parquet(path, row_group_size=30)),
    "Parquet of samples": written(lambda b, path: b.T.to_parquet(path)),
}
BY_SAMPLE = {
    "text of samples": written(lambda b, path: b.T.to_csv(path)),
    "one row group": written(lambda b, path: b.to_parquet(path)),
    "csr h5ad": written(lambda b, path: as_sparse(b, sparse.csr_matrix).write_h5ad(path)),
    "zarr by rows": written(lambda b, path: AnnData(b.T).write_zarr(path, chunks=(1, len(b)))),
}


@pytest.mark.parametrize("form", BY_CPG)
def test_small_blocks_hold_the_averaged_betas(tmp_path, betas, monkeypatch, form):
    monkeypatch.setattr(line_filter, "CHUNK", 2000)
    sheet = pd.DataFrame({"sample": betas.columns[::-1], "age": range(8)})
    found = stream(BY_CPG[form](betas, tmp_path / "data"), samples=sheet, cells=100)
    assert found.obs["age"].to_dict() == dict(zip(sheet["sample"], range(8), strict=True))
    blocks = [pd.DataFrame(block.values.T, block.names, found.obs.index) for block in found.blocks]
    assert max(block.size for block in blocks) <= 100
    expected = betas.groupby(betas.index.str[:-5]).mean()
    pd.testing.assert_frame_equal(pd.concat(blocks).sort_index(), expected, check_index_type=False)


@pytest.mark.parametrize("form", BY_SAMPLE)
def test_inputs_that_arrive_by_sample_say_so(tmp_path, betas, form):
    assert stream(BY_SAMPLE[form](betas, tmp_path / "data"), cells=100).by_sample
    assert stream(tmp_path).by_sample


def test_a_late_block_is_masked_and_checked_like_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(line_filter, "CHUNK", 200)
    rows = "cpg,A,Detection Pval\n" + "".join(f"cg{n:08},0.5,0\n" for n in range(300))
    (path := tmp_path / "betas.csv").write_text(rows + "cg99999999,0.5,0.2\n")
    values = np.hstack([block.values for block in stream(path, cells=20).blocks])
    np.testing.assert_array_equal(values, [[0.5] * 300 + [np.nan]])
    for last, message in [("cg99999999,-999,0", "-999 in sample A"), ("cg00000000,0.9,0", "lines 2 and 302")]:
        path.write_text(f"{rows}{last}\n")
        with pytest.raises(ml.InputError, match=message):
            list(stream(path, cells=20).blocks)
