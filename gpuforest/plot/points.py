"""Rows as dots, in the colours of their targets."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from gpuforest.core.elementwise import Array
from gpuforest.inspection.conditions import class_names
from gpuforest.inspection.rows import labels_of
from gpuforest.plot.canvas import add_legend
from gpuforest.plot.colours import BLUE, GREY, class_colour


def draw_rows(ax: Axes, model: Any, x: Array, height: Array, y: Array | None, **scale: Any) -> Any:
    """Classes take the model's colours. Quantities go on `scale`, and the dots are returned."""
    style: Any = {"s": 16 if len(x) < 400 else 8, "edgecolors": "white", "linewidths": 0.3}
    if y is None:
        return ax.scatter(x, height, color=BLUE, **style)
    if y.ndim > 1:
        raise ValueError(f"Dots can show one target, but y has {y.shape[1]} columns.")
    if classes := class_names(model):
        colours = to_rgba_array([*map(class_colour, range(len(classes[0]))), GREY])
        return ax.scatter(x, height, color=colours[labels_of(model, y)], **style)
    if y.dtype.kind not in "biuf":
        raise ValueError(f"The model has no classes, so y must hold numbers. Got {y[0]!r}.")
    return ax.scatter(x, height, c=y.astype(np.float64), **scale, **style)


def add_classes(ax: Axes, names: list[str]) -> None:
    add_legend(ax, [(name, class_colour(label)) for label, name in enumerate(names)])
