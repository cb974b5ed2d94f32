"""Runs the shipped CUDA sources on the CPU, so that they are tested without a GPU."""

from .arrays import DeviceArray
from .build import emulator_missing
from .runtime import EmulatedRuntime, KernelError

__all__ = ["DeviceArray", "EmulatedRuntime", "KernelError", "emulator_missing"]
