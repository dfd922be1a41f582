"""A Dask cluster of real worker processes on loopback."""

import os
import signal
import socket

import numpy as np
import pandas as pd
import pytest
from idat_files import Chip, write_scan

from methylod.errors import InputError
from methylod.io.idat import cluster, read_idats
from methylod.io.idat.assembly import Assembly

distributed = pytest.importorskip("distributed")


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setenv("METHYLOD_CACHE", str(tmp_path / "cache"))
    chip = Chip()
    scan = chip.scan()[0]
    for number in range(60):
        write_scan(tmp_path / f"s{number:02}", scan.assign(Grn=scan.Grn + number), ".idat.gz")
    os.truncate(tmp_path / "s40_Red.idat.gz", 9000)
    return {"path": tmp_path, "manifest": chip.write_manifest(tmp_path / "manifest.csv")}


def test_a_cluster_that_loses_a_worker_equals_the_local_run(options, monkeypatch):
    local = read_idats(**options)
    finish, finished = Assembly.add, []
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **loopback,
        ) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        pids = client.run(os.getpid)

        def finish_then_kill(run, job, outcome):
            finish(run, job, outcome)
            finished.append(job.row)
            if len(finished) == 25:
                busiest = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
                os.kill(pids[busiest], signal.SIGKILL)

        monkeypatch.setattr(Assembly, "add", finish_then_kill)
        monkeypatch.setattr(cluster, "MOST_PENDING", 8)
        remote = read_idats(**options, scheduler=workers.scheduler_address)
        assert len(set(pids.values()) - set(client.run(os.getpid).values())) == 1
    assert sorted(finished) == list(range(60))
    np.testing.assert_array_equal(remote.X, local.X)
    pd.testing.assert_frame_equal(remote.obsm["array_qc"], local.obsm["array_qc"], check_exact=True)


def test_an_absent_scheduler_is_reported(options, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            read_idats(**options, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
