"""A table of probes x samples in each form of input, by the way in which it can be streamed."""

import pandas as pd
from anndata import AnnData
from scipy import sparse


def with_replicates(real):
    """Under EPICv2 names. Some probes have replicates, at the far end of the table."""
    real = real.iloc[:, :8].rename_axis(None)
    real.iloc[5, 2] = real.iloc[10, 0] = float("nan")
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
