"""A process that holds one library, so that its memory, crashes and hangs are its own."""

import multiprocessing
import os
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic
from typing import Any

from benchmarks.libraries import UnsupportedError
from benchmarks.runner import Runner

SAMPLE_SECONDS = 0.005


class WorkerError(Exception):
    """The library refused, raised, crashed or ran out of time."""


class Worker:
    """Calls the methods of a `Runner` in another process, which restarts after a failure.

    It `serves` any other class that is made from a `subject` and a `setting` alike.
    """

    def __init__(self, subject: Any, setting: Any, timeout: float, serves: type = Runner) -> None:
        self._arguments = serves, subject, setting
        self._timeout = timeout
        self._process = None

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        """Returns at once, while the process imports its library."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            process = context.Process(target=_serve, args=(far_end, *self._arguments))
            process.start()
            self._process = process
            far_end.close()

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def call(self, method: str, while_waiting: Callable[[], None] | None = None) -> Any:
        self.send(method)
        return self.receive(while_waiting)

    def send(self, method: str, *arguments: Any) -> None:
        self.start()
        self._deadline = monotonic() + self._timeout
        with suppress(OSError):  # a dead process: `receive` says so
            self._pipe.send((method, arguments))

    def receive(self, while_waiting: Callable[[], None] | None = None) -> Any:
        try:
            while not self._pipe.poll(SAMPLE_SECONDS if while_waiting else 0.25):
                if monotonic() > self._deadline:
                    self.stop()
                    raise WorkerError(f"timed out after {self._timeout:g} s")
                if while_waiting:
                    while_waiting()
            status, answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(1)
            status, answer = "failed", f"the process ended with code {self._process.exitcode}"
        if status == "done":
            return answer
        if status == "failed":
            self.stop()  # a CUDA error outlasts the call that caused it
        raise WorkerError(f"{status}: {answer}")


def _serve(pipe: Connection, serves: type, *given: Any) -> None:
    os.dup2(2, 1)  # standard output is for the table
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        try:
            runner = serves(*given)
        except Exception as error:
            pipe.recv()
            pipe.send(_describe(error))
            return
        while True:
            method, arguments = pipe.recv()
            try:
                reply = "done", getattr(runner, method)(*arguments)
            except UnsupportedError as error:
                runner.unload()
                reply = "not supported", str(error)
            except Exception as error:
                reply = _describe(error)
            pipe.send(reply)


def _describe(error: Exception) -> tuple[str, str]:
    traceback.print_exception(error)
    first_line = str(error).strip().partition("\n")[0]
    return "failed", f"{type(error).__name__}: {first_line[:160]}"
