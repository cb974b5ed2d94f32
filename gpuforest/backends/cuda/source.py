"""Reads a kernel file as one self-contained piece of CUDA C++."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from importlib import resources

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"]+)".*$', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*$", re.MULTILINE)


def read_source(file_name: str, defines: Mapping[str, int]) -> str:
    """Return a file of `gpuforest.kernels`, after its defines and with its headers inlined.

    CuPy's disk cache ignores the contents of included files, so a header that was left as an
    `#include` could change without a recompile. `#line` keeps the compiler's messages pointing at
    the original files.
    """
    lines = [f"#define {name} {int(operator.index(value))}\n" for name, value in defines.items()]
    return "".join(lines) + _inline_includes(file_name, set())


def _inline_includes(file_name: str, seen: set[str]) -> str:
    if file_name in seen:
        return ""
    seen.add(file_name)
    text = _PRAGMA_ONCE.sub("", _read_file(file_name))

    def inline(include: re.Match[str]) -> str:
        next_line = text.count("\n", 0, include.start()) + 2
        return f'{_inline_includes(include[1], seen)}\n#line {next_line} "{file_name}"'

    return f'#line 1 "{file_name}"\n{_INCLUDE.sub(inline, text)}'


def _read_file(file_name: str) -> str:
    return resources.files("gpuforest.kernels").joinpath(file_name).read_text(encoding="utf-8")
