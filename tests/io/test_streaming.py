"""Every form of input, streamed in small blocks, against pandas."""

import numpy as np
import pandas as pd
import pytest
from matrix_files import BY_CPG, BY_SAMPLE, with_replicates

import methylod as ml
from methylod.io.streaming import stream
from methylod.io.text import line_filter

pytestmark = pytest.mark.filterwarnings("ignore:.*zarr")


@pytest.fixture(scope="module")
def betas(table):
    return with_replicates(table("tables/liu2013/beta.csv.gz"))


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


def test_many_replicates_without_suffixes_are_averaged_wherever_they_lie(tmp_path, betas, monkeypatch):
    monkeypatch.setattr(line_filter, "CHUNK", 2000)
    cut = pd.concat([betas[:500], 1 - betas[:30]]).rename(index=lambda name: name[:-5])
    cut.to_csv(tmp_path / "cut.csv")
    blocks = [
        pd.DataFrame(block.values.T, block.names) for block in stream(tmp_path / "cut.csv", cells=100).blocks
    ]
    np.testing.assert_allclose(pd.concat(blocks).sort_index(), cut.groupby(level=0).mean())


def test_zeros_for_missing_values_are_dropped_but_those_of_reads_are_kept(table):
    real, rng = table("tables/liu2013/beta.csv.gz"), np.random.default_rng(0)
    holes = rng.random(real.shape) < 0.03
    (block,) = stream(real.mask(holes, 0)).blocks
    np.testing.assert_array_equal(np.nan_to_num(block.values.T), real.mask(holes, 0))
    assert np.isnan(block.values.T[holes & (real.min(axis=1) > 0.3).to_numpy()[:, None]]).all()
    for reads in (1, 5, 30):
        (block,) = stream(sequenced := real * 0 + rng.binomial(reads, real) / reads).blocks
        np.testing.assert_array_equal(block.values.T, sequenced)
