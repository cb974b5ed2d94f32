"""Threads that share out a job, and stop together."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


class StoppedError(Exception):
    """Ends a worker after Ctrl-C or another worker's failure. Callers never see it."""


class Workers:
    """Runs tasks on `n_threads` threads, or with 0 on the calling thread.

    Only the main thread receives Ctrl-C, and not while it is inside compiled code. So even one
    thread is worth starting for a long job: the caller waits, and sets `stop` for it to see.
    """

    def __init__(self, n_threads: int = 0) -> None:
        self.n_threads = n_threads
        self.stop = np.zeros(1, dtype=np.int64)

    def check(self) -> None:
        if self.stop[0]:
            raise StoppedError

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if self.n_threads == 0:
            return [task(item) for item in items]
        with ThreadPoolExecutor(self.n_threads, "gpuforest") as pool:
            try:
                pending = futures = [pool.submit(task, item) for item in items]
                while pending:  # the timeout lets Ctrl-C through on Windows
                    done, running = wait(pending, timeout=0.25, return_when=FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    pending = list(running)
            except BaseException:
                self.stop[0] = 1
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]


def runs(n: int, longest: int, multiple_of: int = 1) -> list[slice]:
    """Cut range(n) into even runs of at most `longest`; their number suits that many threads."""
    n_runs = -(-n // max(1, longest))
    n_runs = min(n, -(-n_runs // max(1, multiple_of)) * max(1, multiple_of))
    return [slice(n * i // n_runs, n * (i + 1) // n_runs) for i in range(n_runs)]
