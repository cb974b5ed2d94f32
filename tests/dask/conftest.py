"""One cluster of two worker processes, which knows no address but 127.0.0.1."""

import logging

import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def two_workers(tmp_path_factory):
    with (
        # On a busy machine, a killed worker may take long to come back.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "300s"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            # Dask's status pages cannot be turned off, but they can be kept on a free local port.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            local_directory=tmp_path_factory.mktemp("workers"),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, timeout=300, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(two_workers):
    two_workers.wait_for_workers(2, timeout=300)
    with two_workers.as_current():
        yield two_workers
