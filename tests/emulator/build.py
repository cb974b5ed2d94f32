"""Compiles the scheduler, and CUDA sources against it, into cached shared libraries."""

import ctypes
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from gpuforest.backends.cuda.signatures import KERNEL, strip_comments

HERE = Path(__file__).parent
COMMON_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-fcf-protection=none")
KERNEL_FLAGS = (
    "-O1",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fno-exceptions",
    "-fno-gnu-unique",  # or two libraries would share the __shared__ variables of a template
    "-fno-zero-initialized-in-bss",  # leaves the .bss to __shared__ variables
    "-nostartfiles",
    "-fsanitize=alignment",  # a GPU faults on a misaligned access, while a CPU does not
    "-fsanitize-undefined-trap-on-error",
    "-Werror=return-type",
    "-Wl,--no-undefined",
)


def emulator_missing():
    """Return the reason why the emulator cannot run here, or None."""
    if sys.platform != "linux":
        return "the kernel emulator needs Linux"
    return None if shutil.which("g++") else "the kernel emulator needs g++"


@cache
def scheduler():
    # PyDLL keeps the GIL, which serialises all use of the scheduler's global state.
    library = ctypes.PyDLL(str(_scheduler_path()))
    pointer, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    library.emulator_launch.argtypes = [
        *(pointer, integer, integer, ctypes.c_char_p, size, ctypes.c_uint64, integer)
    ]
    library.emulator_launch.restype = ctypes.c_char_p
    library.emulator_guard.argtypes = [pointer, size]
    library.emulator_release.argtypes = [pointer]
    return library


def compile_kernels(source):
    """Return a library that has a symbol `emulated_<name>` for each kernel."""
    code = KERNEL.sub(_add_entry, strip_comments(source))
    code = f'#include "cuda.h"\n#line 1 "source"\n{code}'
    return ctypes.CDLL(str(_build(code, KERNEL_FLAGS, [str(_scheduler_path())])))


def _add_entry(kernel):
    # Next to the kernel, so under the same #if; on one line, so that line numbers stay.
    name = kernel["name"]
    declaration = f'extern "C" void {name}({kernel["parameters"]});'
    entry = f"{declaration} EMULATOR_ENTRY({name}, {kernel['bounds'] or ''}) "
    return entry.replace("\n", " ") + kernel[0]


@cache
def _scheduler_path():
    return _build((HERE / "scheduler.cpp").read_text(), ("-O2", "-pthread"), [])


def _build(code, flags, libraries):
    flags = [flag for flag in (*COMMON_FLAGS, *flags) if _applies(flag)]
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    digest = hashlib.sha256(repr((code, flags, libraries, headers)).encode()).hexdigest()
    path = _cache_folder() / f"{digest[:32]}.so"
    if not path.exists():
        # Built aside and renamed, so that parallel test processes never load half a file.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            output = Path(folder) / path.name
            inputs = ["-x", "c++", "-", "-x", "none", *libraries]
            command = ["g++", *flags, f"-I{HERE}", *inputs, "-o", str(output)]
            result = subprocess.run(
                command, input=code, capture_output=True, text=True, check=False
            )
            if result.returncode:
                raise RuntimeError(f"g++ could not compile the source:\n{result.stderr}")
            output.replace(path)
    return path


def _applies(flag):
    return not flag.startswith("-fcf-protection") or os.uname().machine == "x86_64"


def _cache_folder():
    folder = Path(tempfile.gettempdir()) / f"gpuforest-emulator-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise RuntimeError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    return folder
