"""The file itself: a safetensors file of arrays and one JSON document, with a checksum."""

import json
import stat
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.io.atomic import replacing

VERSION = 1

# One key, because safetensors writes several in any order and equal models should give equal files.
_STAMP = "gpuforest"
# An array, because the header is limited to 100 MB and the levels of categories are not.
_DOCUMENT = "document"
_DTYPES = {"U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64"}


class ModelFileError(ValueError):
    """A file is not a model file, is damaged, or comes from a later release."""


def write_file(path: Path, document: Any, arrays: dict[str, Array]) -> None:
    from safetensors.numpy import save

    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    arrays = arrays | {_DOCUMENT: np.frombuffer(text.encode(), dtype=np.uint8)}
    stamp = json.dumps({"version": VERSION, "crc32": _checksum(VERSION, arrays)})
    with replacing(path) as file:
        file.write(save(arrays, metadata={_STAMP: stamp}))


def read_file(path: Path) -> tuple[Any, dict[str, Array]]:
    """The document and the arrays by name, once the checksum is seen to be right."""
    from safetensors import SafetensorError, safe_open

    if not stat.S_ISREG(path.stat().st_mode):
        raise ModelFileError(f"{str(path)!r} is not a model file, but a folder, pipe or device.")
    path.open("rb").close()  # safetensors reports every failure to open as a missing file
    try:
        # Not mapped, since a mapped file that is cut short meanwhile, as by `cp`, ends the process.
        with safe_open(path, framework="numpy", backend="pread") as file:
            version, checksum = _read_stamp(path, file.metadata() or {})
            names = file.keys()
            if unknown := {file.get_slice(name).get_dtype() for name in names} - _DTYPES:
                raise ValueError(f"arrays of type {min(unknown)}")
            arrays = {name: file.get_tensor(name) for name in names}
        if checksum != _checksum(version, arrays):
            raise ModelFileError(f"{str(path)!r} is damaged: its checksum does not match.")
        return json.loads(arrays.pop(_DOCUMENT).tobytes().decode()), arrays
    except ModelFileError:
        raise
    except (SafetensorError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise ModelFileError(
            f"{str(path)!r} is truncated, damaged or not a file that gpuforest.save wrote "
            f"({error!s:.200})."
        ) from error


def _read_stamp(path: Path, metadata: dict[str, str]) -> tuple[int, object]:
    if _STAMP not in metadata:
        raise ModelFileError(f"{str(path)!r} holds arrays, but not a model of gpuforest.")
    stamp = json.loads(metadata[_STAMP])
    version = stamp["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"format version {version!r}")
    if version > VERSION:
        raise ModelFileError(
            f"{str(path)!r} has format version {version}, which is newer than the version "
            f"{VERSION} that this release reads. Upgrade gpuforest."
        )
    return version, stamp["crc32"]


def _checksum(version: int, arrays: dict[str, Array]) -> int:
    checksum = zlib.crc32(f"{version}\n".encode())
    for name, array in sorted(arrays.items()):
        label = f"{name} {array.dtype.kind}{array.itemsize} {list(array.shape)}\n"
        checksum = zlib.crc32(array, zlib.crc32(label.encode(), checksum))
    return checksum
