"""Put labels, targets and weights into the ranges that the fixed-point sums assume."""

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.records import Target

_LIGHTEST = 2.0**-400  # a product of two weights and a scale is still a normal float64


def class_target(labels: Array, n_classes: int) -> Target:
    """From host labels in [0, n_classes)."""
    return Target(labels=np.ascontiguousarray(labels, dtype=np.int32), n_classes=n_classes)


def real_target(y: Array) -> Target:
    """From finite host targets: (n_rows,) or (n_rows, n_targets)."""
    y = np.ascontiguousarray(y, dtype=np.float64)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    unit = unit_of(y)
    return Target(values=y / unit + 0.0, unit=unit)  # -0.0 becomes 0.0


def unit_of(values: Array) -> float:
    """The power of two that brings the largest of the values into [1, 2)."""
    return float(np.ldexp(0.5, np.frexp(max(values.max(), -values.min()))[1]))


def unit_weights(weights: Array, unit: float) -> Array:
    return np.maximum(weights / unit, _LIGHTEST)
