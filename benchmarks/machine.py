"""The hardware and versions that a measurement was made with."""

import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import psutil

PACKAGES = ("gpuforest", "numpy", "numba", "scikit-learn", "xgboost", "cuml", "cupy")


def count_cores() -> int:
    """The cores that this process may use, container limits included."""
    return joblib.cpu_count()


def describe_machine() -> dict[str, Any]:
    # By prefix, since CUDA packages carry their version in the name: cupy-cuda13x, cuml-cu12.
    versions = {
        package.name: package.version
        for package in metadata.distributions()
        if (package.name or "").lower().startswith(PACKAGES)
    }
    gpus = _output_of("nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv")
    return {
        "cpu": _name_cpu(),
        "cores": count_cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "gpus": gpus.splitlines()[1:],
        "platform": platform.platform(),
        "python": platform.python_version(),
        "commit": _output_of("git", "-C", os.fspath(Path(__file__).parent), "rev-parse", "HEAD"),
        "versions": dict(sorted(versions.items())),
    }


def _name_cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def _output_of(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()
