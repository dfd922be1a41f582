"""Finding a library in a user's AnnData."""

import re

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import methylod as ml
from methylod.datamodel.probes import canonical, extract

NAMES = [f"cg{n:08}" for n in range(40)]
VALUES = np.random.default_rng(0).random((5, 40))
LIBRARY = pd.Index([NAMES[31], "absent", NAMES[2].upper(), NAMES[17]])


def labelled(matrix, names=NAMES):
    return AnnData(matrix, var=pd.DataFrame(index=names))


def backed(adata, path, **options):
    adata.write_h5ad(path, **options)
    return anndata.read_h5ad(path, backed="r")


@pytest.mark.parametrize("values", [VALUES, np.asfortranarray(VALUES), VALUES.astype(np.float32)])
def test_dense_data_is_not_copied(values):
    matrix, columns = extract(labelled(values), LIBRARY)
    assert np.shares_memory(matrix, values)
    assert columns.tolist() == [31, -1, 2, 17]


@pytest.mark.parametrize(
    "make",
    [
        lambda _: labelled(sparse.csr_matrix(VALUES)),
        lambda _: labelled(sparse.csc_array(VALUES)),
        lambda _: labelled(da.from_array(VALUES, chunks=(2, 7))),
        lambda _: labelled(da.from_array(VALUES, chunks=(2, 40)).map_blocks(sparse.csr_matrix)),
        lambda path: backed(labelled(VALUES), path),
        lambda path: backed(labelled(VALUES), path, compression="gzip"),
        lambda path: backed(labelled(sparse.csr_matrix(VALUES)), path),
        lambda path: backed(labelled(sparse.csc_matrix(VALUES)), path),
    ],
)
def test_other_storage_gives_the_library_alone(tmp_path, make):
    matrix, columns = extract(make(tmp_path / "data.h5ad"), LIBRARY)
    assert (type(matrix), matrix.shape, columns[1]) == (np.ndarray, (5, 3), -1)
    np.testing.assert_array_equal(matrix[:, columns[columns >= 0]], VALUES[:, [31, 2, 17]])


def test_dask_computes_only_the_library_s_chunks():
    def only_first(block, block_id):
        assert block_id[1] == 0
        return block

    adata = labelled(np.zeros_like(VALUES))
    adata.layers["betas"] = da.from_array(VALUES, chunks=(5, 10)).map_blocks(only_first, meta=VALUES)
    matrix, columns = extract(adata, pd.Index(NAMES[:3]), "betas")
    np.testing.assert_array_equal(matrix[:, columns], VALUES[:, :3])


def test_renamed_probes_are_matched_afresh():
    adata = labelled(VALUES)
    extract(adata, LIBRARY)[1][:] = 0
    assert extract(adata, LIBRARY)[1].tolist() == [31, -1, 2, 17]
    adata.var_names = NAMES[::-1]
    assert extract(adata, LIBRARY)[1].tolist() == [8, -1, 37, 22]


@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.sampled_from(["", "_TC21", "_BO11", "_TC110"])),
        unique=True,
        min_size=1,
    )
)
def test_replicates_average_as_in_pandas(probes):
    values = np.where(VALUES < 0.3, np.nan, VALUES)[:, : len(probes)]
    matrix, columns = extract(
        labelled(values, [NAMES[n] + suffix for n, suffix in probes]), pd.Index(NAMES[:6])
    )
    expected = pd.DataFrame(values.T).groupby(np.array([n for n, _ in probes])).mean()
    assert np.flatnonzero(columns >= 0).tolist() == list(expected.index)
    np.testing.assert_allclose(matrix[:, columns[columns >= 0]], expected.T, atol=1e-15)


@given(
    st.lists(
        st.tuples(st.text("cgC01_É ", max_size=6), st.sampled_from(["", "_TC21", "_bo110 ", "_TC2"])).map(
            "".join
        )
    )
)
def test_names_are_compared_without_case_padding_and_suffix(names):
    assert list(canonical(names)) == [
        re.sub(r"_[tb][co][12]\d+$", "", name.strip().lower()) for name in names
    ]


@pytest.mark.filterwarnings("ignore:Variable names")
def test_repeats_must_agree_within_the_library():
    adata = labelled(VALUES[:, [0, 0, 1, 2]], ["a", "A", "b", "b"])
    matrix, columns = extract(adata, pd.Index(["a"]))
    np.testing.assert_array_equal(matrix[:, columns], VALUES[:, [0]])
    with pytest.raises(ml.InputError, match="probe b is repeated with different values"):
        extract(adata, pd.Index(["a", "b"]))


def test_a_transposed_anndata_is_named():
    with pytest.raises(ml.InputError, match="transposed"):
        extract(labelled(VALUES).T, LIBRARY)
