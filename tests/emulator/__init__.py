"""Runs the shipped CUDA sources on the CPU, under a strict stand-in for CuPy."""

from .arrays import DeviceArray
from .build import emulator_missing
from .cuda import KernelError
from .runtime import EmulatedRuntime, kernels_of, plugged_in

__all__ = [
    "DeviceArray",
    "EmulatedRuntime",
    "KernelError",
    "emulator_missing",
    "kernels_of",
    "plugged_in",
]
