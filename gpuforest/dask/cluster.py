"""The tasks of one fit.

Every value on a worker is the result of a task, and none is scattered. So whatever a dying worker
takes with it, the scheduler can compute again.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self
from uuid import uuid4
from weakref import WeakSet

import dask
from dask.utils import funcname, parse_bytes
from distributed import Client, Future, SchedulerPlugin, get_client

MEMORY_SETTING = "gpuforest.worker-memory"

_LOOK_FOR_WORKERS = 1.0  # seconds


class Worker(NamedTuple):
    address: str
    n_threads: int
    n_bytes: float


def client_or_default(client: Client | None) -> Client | None:
    if client is None:
        try:
            client = get_client()
        except ValueError:
            return None
    if not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}.")
    if client.asynchronous:
        raise ValueError("client is asynchronous, but gpuforest.dask needs one that blocks.")
    return client


def shared(client: Client, value: Any, **options: Any) -> Future:
    """`value` on the cluster. The scheduler keeps a copy, and workers pass it to each other."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # it advises scattering
        return client.submit(Constant(value), **{"pure": False} | options)


class Constant:
    """Hides a value from Dask, which would search an argument for tasks and print a function."""

    __name__ = "gpuforest-value"

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


class _Unpinning(SchedulerPlugin):
    """Lets any worker take a task of ours that found none, as when all were paused or dead.

    Dask would keep it waiting for the worker that it prefers, in spite of `allow_other_workers`.
    """

    name, idempotent = "gpuforest-unpinning", True

    def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *others: Any, **named: Any) -> None:
        if finish == "no-worker" and str(key).startswith("gpuforest-"):
            self._scheduler.set_restrictions({key: ()})


class Cluster:
    """A context that leaves none of its values on the workers."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._futures: WeakSet[Future] = WeakSet()

    def __enter__(self) -> Self:
        self.client.register_plugin(_Unpinning())
        return self

    def __exit__(self, *error: object) -> None:
        for future in list(self._futures):  # a traceback would keep them
            future.release()

    def workers(self) -> list[Worker]:
        while not (found := self.client.scheduler_info(n_workers=-1)["workers"]):
            self.submit(int).result()  # a waiting task also makes an adaptive cluster grow
        given = dask.config.get(MEMORY_SETTING, None)
        limit = None if given is None else parse_bytes(given)
        return [
            Worker(address, about["nthreads"], limit or about["memory_limit"] or math.inf)
            for address, about in found.items()
        ]

    def submit(
        self, task: Callable[..., Any], *inputs: Any, on: Worker | None = None, **constants: Any
    ) -> Future:
        """`task(*inputs, **constants)`, where inputs are futures or lists of them."""
        call = partial(task, **constants)
        key = f"gpuforest-{funcname(task).strip('_')}-{uuid4().hex}"
        return self._own(self.client.submit(call, *inputs, key=key, **_placed(on)))

    def share(self, value: Any, on: Worker | None = None) -> Future:
        return self._own(shared(self.client, value, **_placed(on)))

    def compute(self, collections: list[Any]) -> list[Future]:
        """Together, so that the work that they have in common is done once."""
        return list(map(self._own, self.client.compute(collections)))

    def gather(self, futures: list[Future]) -> list[Any]:
        return list(self.client.gather(futures))

    def keep_busy(
        self, next_task: Callable[[Worker, list[Worker]], Future | None]
    ) -> Iterator[Any]:
        """The results, in any order, of giving each idle worker a task until there are no more.

        Workers that join take part. The task of one that dies moves to another.
        """
        running: dict[Future, str] = {}
        done: SimpleQueue[Future] = SimpleQueue()
        finished = None
        while True:
            workers = self.workers()
            for worker in workers:
                if worker.address not in running.values() and (task := next_task(worker, workers)):
                    running[task] = worker.address
                    task.add_done_callback(done.put)
            if finished is not None:  # fetched only now, so that its worker does not wait
                yield finished.result()
                finished.release()
                finished = None
            if not running:
                return
            with suppress(Empty):
                finished = done.get(timeout=_LOOK_FOR_WORKERS)
                del running[finished]

    def _own(self, future: Future) -> Future:
        self._futures.add(future)
        return future


def _placed(worker: Worker | None) -> dict[str, Any]:
    return {} if worker is None else {"workers": [worker.address], "allow_other_workers": True}
