"""`gpuforest info`: the backends that this machine can run, and why not the others."""

import platform
from importlib import import_module, metadata
from typing import NamedTuple

import joblib

from gpuforest.cli.messages import say, say_table
from gpuforest.engine import devices
from gpuforest.inspection.wording import counted

_PACKAGES = ("gpuforest", "numpy", "numba", "scikit-learn", "duckdb", "pyarrow", "onnx")
_CUDA_NEEDS = "It needs an NVIDIA driver, and the extra gpuforest[cuda12] or [cuda13]."


class Choice(NamedTuple):
    name: str
    device: str  # with `backend`, the estimator parameters that choose it
    backend: str
    why_not: str | None


def find_backends() -> list[Choice]:
    why_no_gpu = devices.why_no_gpu()
    return [
        Choice("cuda", "cuda", "auto", why_no_gpu and f"{why_no_gpu} {_CUDA_NEEDS}"),
        Choice("numba", "cpu", "auto", _why_no_numba()),
        Choice("array", "cpu", "array", None),
    ]


def check_device(device: str) -> None:
    """An estimator predicts on the CPU where its GPU is absent. A command that names one fails."""
    if devices.parse_device(device)[0] == "cuda" and (reason := devices.why_no_gpu()):
        raise ValueError(f"--device {device} found no usable GPU: {reason} {_CUDA_NEEDS}")


def info() -> None:
    say(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    say("Packages:")
    say_table([(name, _version(name)) for name in _PACKAGES], n_left=2)
    say("Devices:")
    say_table([("cpu", counted(joblib.cpu_count(), "core")), *_gpus()], n_left=2)
    say("Backends:")
    rows = [
        (c.name, f"not available: {c.why_not}" if c.why_not else "available")
        for c in find_backends()
    ]
    say_table(rows, n_left=2)


def _gpus() -> list[tuple[str, str]]:
    if devices.why_no_gpu():
        return [("cuda", "none usable")]
    runtime = import_module("cupy").cuda.runtime
    cards = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return [
        (f"cuda:{index}", f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB")
        for index, card in enumerate(cards)
    ]


def _why_no_numba() -> str | None:
    try:
        import_module("numba")
    except (ImportError, OSError) as error:
        return f"Numba cannot be imported ({error})."
    return None


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
