"""One cluster of two worker processes, which knows no address but 127.0.0.1."""

import logging
import signal
from contextlib import ExitStack, contextmanager

import dask
import pytest
from distributed import Client, LocalCluster

# Seconds. A busy machine may need minutes to start a worker, or to compile in three processes.
PATIENCE = 900
SETTINGS = {
    "distributed.comm.timeouts.connect": PATIENCE,
    "distributed.comm.timeouts.tcp": PATIENCE,
    "distributed.deploy.lost-worker-timeout": PATIENCE,
    "distributed.scheduler.worker-ttl": PATIENCE,
    # It drops copies by the clock, so transfers could not be counted.
    "distributed.scheduler.active-memory-manager.start": False,
}


@contextmanager
def patiently():
    """Ends every wait within, also those that take no timeout."""

    def give_up(*_):
        pytest.fail(f"The cluster did not answer within {PATIENCE} s.")

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


@pytest.fixture(scope="package")
def two_workers(tmp_path_factory):
    started = ExitStack()
    try:
        with patiently():
            started.enter_context(dask.config.set(SETTINGS))
            cluster = LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                # Dask's status pages cannot be turned off, but they can be kept on a local port.
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                local_directory=tmp_path_factory.mktemp("workers"),
                silence_logs=logging.CRITICAL,
            )
            started.enter_context(cluster)
            client = started.enter_context(Client(cluster, set_as_default=False))
        yield client
    finally:
        with patiently():
            started.close()


@pytest.fixture
def client(two_workers):
    with patiently(), two_workers.as_current():
        two_workers.wait_for_workers(2)
        yield two_workers
