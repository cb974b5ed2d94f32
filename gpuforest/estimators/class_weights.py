"""From the `class_weight` parameter to one weight for each class."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array


def weigh_classes(
    class_weight: Any, outputs: list[Array], labels: Array, weights: Array | None
) -> Array | None:
    """The weights of the classes of one output after another.

    `class_weight` is a dict by class, a list of a dict or None for each output, "balanced" or None.
    """
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        columns = zip(outputs, labels.reshape(len(labels), -1).T, strict=True)
        return np.concatenate([_balanced(len(x), column, weights) for x, column in columns])
    listed = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(listed) != len(outputs):
        raise ValueError(
            f"class_weight needs a list of {len(outputs)} dict(s), one for each column of y, but "
            f"has {len(listed)}."
        )
    return np.concatenate([_listed(x or {}, own) for x, own in zip(listed, outputs, strict=True)])


def check_products(class_weights: Array, weights: Array | None, n_draws: int) -> None:
    lightest, total = (1, n_draws) if weights is None else (weights.min(), weights.sum())
    least, most = float(class_weights.min()), float(class_weights.max())
    if least * float(lightest) == 0 or most * float(total) == math.inf:
        raise ValueError(
            f"Class weights from {least:g} to {most:g} take the rows' weights beyond the range "
            "of float64. Bring class_weight and sample_weight closer to 1."
        )


def _balanced(n_classes: int, labels: Array, weights: Array | None) -> Array:
    totals = np.bincount(labels, weights, n_classes)
    with np.errstate(over="ignore"):  # refused by `check_products`
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)


def _listed(class_weight: Mapping[Any, Any], class_array: Array) -> Array:
    classes = class_array.tolist()
    unlisted = [name for name in classes if name not in class_weight]
    # Either alone is fine: a class may go unlisted, and a fold may lack a listed one.
    if unlisted and len(classes) - len(unlisted) < len(class_weight):
        unknown = [name for name in class_weight if name not in classes]
        raise ValueError(
            f"The classes, {unlisted}, are not in class_weight, and its keys {unknown} are not "
            "classes of y."
        )
    for name, weight in class_weight.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"class_weight must be finite and not negative. Got {weight!r} for {name!r}."
            )
    return np.array([class_weight.get(name, 1.0) for name in classes], dtype=np.float64)
