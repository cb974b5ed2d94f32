"""Threads that share out a job, and stop together."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE = 1.0  # seconds that an interrupted caller waits for a thread to end
_THREADED_CELLS = 2**19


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

    def for_cells(self, n_cells: int) -> "Workers":
        """These, or the calling thread if work like copying so many numbers repays no others."""
        return self if n_cells >= _THREADED_CELLS else Workers()

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], most_threads: int | None = None
    ) -> list[Result]:
        """The results of `task` in the order of `items`, or the first error that it raised."""
        if self.n_threads == 0:
            return [task(item) for item in items]
        waiting = deque(enumerate(items))
        results: list[Any] = [None] * len(waiting)
        errors: list[BaseException] = []

        def work() -> None:
            try:
                while (taken := _take(waiting)) is not None:
                    self.check()
                    results[taken[0]] = task(taken[1])
            except BaseException as error:
                errors.append(error)
                self.stop[0] = 1

        self._run(work, min(self.n_threads, len(waiting), most_threads or len(waiting)))
        if errors:
            raise min(errors, key=lambda error: isinstance(error, StoppedError))
        return results

    def _run(self, work: Callable[[], None], n_threads: int) -> None:
        # Ctrl-C can land between any two bytecodes. concurrent.futures may then leave a lock
        # taken, for which a worker waits for ever; a SimpleQueue has no such state.
        ended: SimpleQueue[None] = SimpleQueue()
        n_running = 0

        def run() -> None:
            work()
            ended.put(None)

        threads = [threading.Thread(target=run, name="gpuforest") for _ in range(n_threads)]
        try:
            for thread in threads:
                thread.start()
                n_running += 1
            while n_running:
                with suppress(Empty):  # the timeout lets Ctrl-C through on Windows
                    ended.get(timeout=0.25)
                    n_running -= 1
        except BaseException:
            self.stop[0] = 1
            with suppress(Empty):  # a thread that is compiling sees `stop` only afterwards
                for _ in range(n_running):
                    ended.get(timeout=_PATIENCE)
            raise
        for thread in threads:
            thread.join()


def _take(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def runs(n: int, longest: int, multiple_of: int = 1) -> list[slice]:
    """Cut range(n) into even runs of at most `longest`; their number suits that many threads."""
    n_runs = -(-n // max(1, longest))
    n_runs = min(n, -(-n_runs // max(1, multiple_of)) * max(1, multiple_of))
    return [slice(n * i // n_runs, n * (i + 1) // n_runs) for i in range(n_runs)]
