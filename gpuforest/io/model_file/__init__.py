"""A fitted model as one file of arrays and JSON. docs/model-format.md describes it.

container   the bytes: arrays and one JSON document, with a checksum
forms       how a value is written and read back, and the ways to build a form of others
values, columns, trees, records, estimator
            the forms of users' values, a schema, a forest, other records and a whole estimator
kinds, variant_kinds, multiway_kinds
            each estimator's fitted attributes, with their forms
checks      what must hold between those attributes
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuforest.io.model_file import (
    multiway_kinds,  # noqa: F401 (registers its kinds)
    variant_kinds,  # noqa: F401 (registers its kinds)
)
from gpuforest.io.model_file.container import ModelFileError, read_file, write_file
from gpuforest.io.model_file.forms import Form, Misfit, Place, record
from gpuforest.io.model_file.kinds import FITTED_MODEL, KINDS
from gpuforest.io.model_file.values import instance_of

__all__ = ["ModelFileError", "load", "read_notes", "save"]

_NOTES = instance_of(dict)
_DOCUMENT = record(dict, model=FITTED_MODEL, notes=_NOTES)


def save(model: Any, path: str | os.PathLike[str], notes: Mapping[str, Any] | None = None) -> None:
    """Write a fitted estimator to one file. If this fails, a file at `path` stays as it was.

    `notes` are facts of your own, such as the name of the target, which `read_notes` returns.
    A model that holds a callable or another library's estimator raises a ValueError that names
    the parameter.
    """
    if not any(type(model) is kind.cls for kind in KINDS.values()):
        raise TypeError(
            f"save takes one of gpuforest's own estimators and then a path, but got "
            f"{type(model).__module__}.{type(model).__qualname__}."
        )
    if not isinstance(notes, Mapping | None):
        raise TypeError(f"notes must be a mapping or None. Got {notes!r}.")
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    try:
        document = _DOCUMENT.write({"model": model, "notes": dict(notes or {})}, Place(arrays))
        # What would not load is refused now, while the model is still there.
        _DOCUMENT.read(document, Place(dict(arrays)))
    except Misfit as error:
        raise ValueError(f"This {type(model).__name__} cannot be saved: {error}.") from None
    write_file(Path(path), document, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote. It needs no GPU, and nothing in the file is run.

    A file that is damaged, of another kind or from a later release raises `ModelFileError`.
    """
    document, arrays = read_file(Path(path))
    with _explaining(path):
        model = _DOCUMENT.read(document, Place(arrays))["model"]
        Place(arrays).require(not arrays, f"has arrays that nothing uses: {list(arrays)[:3]}")
    return model


def read_notes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `notes` that were passed to `save`; an empty dict if there were none."""
    document, arrays = read_file(Path(path))
    unread = Form(FITTED_MODEL.write, lambda data, at: None)
    with _explaining(path):
        return record(dict, model=unread, notes=_NOTES).read(document, Place(arrays))["notes"]


@contextmanager
def _explaining(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Misfit as error:
        raise ModelFileError(
            f"{os.fspath(path)!r} does not hold a valid model: {error}. It was altered, or was "
            "written by a later release of gpuforest."
        ) from None
