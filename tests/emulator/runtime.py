"""Puts the stand-in in the place of CuPy: for one runtime, or for the whole library."""

import importlib
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from unittest import mock

import array_api_compat
from array_api_compat.common import _helpers

from gpuforest.backends.cuda import launch
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.engine import devices

from . import cuda, namespace

_COMPAT = "array_api_compat.cupy"
_compiled = {}  # apart from those of a real GPU, which has the same name


class EmulatedRuntime(Runtime):
    """The real runtime on an imaginary GPU, whatever `import cupy` gives."""

    def __init__(self):
        with _as_imported(modules()):
            super().__init__()
        self.name = "emulator"
        cuda.order.seed(0)


def kernels_of(runtime, source):
    """The kernels of a source that is no file of the package."""
    with mock.patch.object(launch, "read_source", return_value=source):
        return launch.Kernels(runtime, f"source {hash(source)}")


@contextmanager
def plugged_in():
    """Within this the machine has two GPUs, and `import cupy` gives the stand-in."""
    with ExitStack() as stack:
        stack.callback(_forget_cupy)
        stack.enter_context(_as_imported(modules()))
        stack.enter_context(mock.patch.object(launch, "_modules", _compiled))
        stack.enter_context(
            mock.patch.object(array_api_compat, "cupy", modules()[_COMPAT], create=True)
        )
        _forget_cupy()
        cuda.order.seed(0)
        yield modules()["cupy"]


@cache
def modules():
    """The stand-in, and a copy of array_api_compat's real wrapper around it."""
    cupy = ModuleType("cupy")
    vars(cupy).update(
        namespace.members(),
        cuda=cuda,
        RawModule=cuda.RawModule,
        get_default_memory_pool=cuda.MemoryPool,
        get_default_pinned_memory_pool=cuda.MemoryPool,
    )
    unused = {f"{_COMPAT}.{name}": ModuleType(name) for name in ("linalg", "fft")}
    wrapping = dict.fromkeys(_COMPAT + name for name in ("", "._aliases", "._info", "._typing"))
    with (
        _as_imported({"cupy": cupy, "cupy.cuda.device": cuda} | unused | wrapping),
        mock.patch.object(array_api_compat, "cupy", None, create=True),
    ):
        return {"cupy": cupy, _COMPAT: importlib.import_module(_COMPAT)}


@contextmanager
def _as_imported(given):
    """Replace some of `sys.modules`, where None stands for one that is not imported."""

    def put(chosen):
        for name, module in chosen.items():
            sys.modules.pop(name, None) if module is None else sys.modules.update({name: module})

    before = {name: sys.modules.get(name) for name in given}
    put(given)
    try:
        yield
    finally:
        put(before)


def _forget_cupy():
    for remembered in (_helpers._issubclass_fast, _helpers._cls_to_namespace):
        remembered.cache_clear()
    devices._count_gpus_in.cache_clear()
