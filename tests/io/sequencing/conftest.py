import pytest
from sequencing_files import simulated_sites

import methylod as ml


@pytest.fixture(scope="session")
def sites():
    return simulated_sites()


@pytest.fixture
def read(tmp_path, sites):
    """Write a file and read it at the simulated sites."""

    def written_and_read(content, name="S1.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ml.io.read(path, **{"probes": sites.index, "coordinates": sites[["chr", "pos"]]} | options)

    return written_and_read


@pytest.fixture(scope="session")
def faults(shared):
    return shared.parent / "faults"
