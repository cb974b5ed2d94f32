"""The backend that a task gets on its worker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from distributed import get_worker, secede

from gpuforest.backends.protocol import Backend
from gpuforest.engine import devices

_TURNS: dict[str, threading.Lock] = {}  # by worker, of which a process may have several


class Device(NamedTuple):
    name: str
    free_bytes: int | None  # None for the CPU


class Hardware(NamedTuple):
    """The parameters that choose a backend, and the fit that they choose it for.

    Every task of a fit thus runs on the same kind of device, however small its own share is.
    """

    device: str
    backend: str
    n_jobs: int | None
    shape: tuple[int, int]
    n_trees: int
    is_exact: bool
    is_sparse: bool

    def n_threads(self, n_own: int) -> int:
        """`n_jobs`, where the worker's threads stand for the machine's cores."""
        n_jobs = self.n_jobs or -1
        return n_jobs if n_jobs > 0 else max(1, n_own + 1 + n_jobs)

    def open(self) -> Backend:
        device = "cpu" if self.device == "auto" and self.is_sparse else self.device
        n_threads = self.n_threads(get_worker().state.nthreads)
        blank = np.broadcast_to(np.float32(0), self.shape)
        job = blank, self.n_trees, self.is_exact
        return devices.fit_backend(device, self.backend, n_threads, *job)

    @contextmanager
    def turn(self) -> Iterator[Backend]:
        """A backend with all the worker's threads or its GPU, which tasks use one at a time."""
        with _TURNS.setdefault(get_worker().address, threading.Lock()):
            secede()  # or other workers would wait until it ends for rows that this one holds
            yield self.open()


def find_device(hardware: Hardware) -> Device:
    backend = hardware.open()
    is_cpu = backend.device_name == "cpu"
    return Device(backend.device_name, None if is_cpu else backend.free_bytes())
