"""Peak memory of a worker, sampled from outside so that a busy interpreter cannot hide it."""

from collections.abc import Callable
from contextlib import suppress

import psutil


class PeakMemory:
    """The most bytes in use at any sample, above those in use at the start."""

    def __init__(self, pid: int, on_gpu: bool) -> None:
        process = psutil.Process(pid)
        self._gauges: dict[str, Callable[[], int]] = {"host": lambda: process.memory_info().rss}
        if on_gpu and (gauge := _device_gauge()):
            self._gauges["device"] = gauge
        self._start = {place: gauge() for place, gauge in self._gauges.items()}
        self.peak_bytes = dict.fromkeys(self._gauges, 0)

    def sample(self) -> None:
        with suppress(psutil.NoSuchProcess):  # the worker's pipe reports its death
            for place, gauge in self._gauges.items():
                self.peak_bytes[place] = max(self.peak_bytes[place], gauge() - self._start[place])


def _device_gauge() -> Callable[[], int] | None:
    """Reads all GPUs, whatever allocator is used; so other programs must leave them alone."""
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
        gpus = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]

        def gauge() -> int:
            return sum(pynvml.nvmlDeviceGetMemoryInfo(gpu).used for gpu in gpus)

        gauge()
    except pynvml.NVMLError:
        return None
    return gauge
