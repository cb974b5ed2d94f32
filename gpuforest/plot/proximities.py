"""Rows placed by how often they share a leaf."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpuforest import inspection
from gpuforest.core.elementwise import Array
from gpuforest.inspection.conditions import class_names
from gpuforest.inspection.rows import reading_numbers, sample_of
from gpuforest.plot.canvas import axes_for, label_axes
from gpuforest.plot.exports import check_limits
from gpuforest.plot.points import add_classes, draw_rows
from gpuforest.tables.arrays import on_host


def proximity_map(
    model: Any, X: Any, y: Any = None, *, max_rows: int | None = 1000, ax: Axes | None = None
) -> Axes:
    """Draw up to `max_rows` rows, close together where they often share a leaf, coloured by y."""
    check_limits(3, max_rows=max_rows)
    sample = sample_of(model, X, max_rows)
    if sample.n_passed < 3:
        raise ValueError(f"A proximity map needs at least 3 rows, but X has {sample.n_passed}.")
    targets = None if y is None else sample.of(y)
    places = _scaled(on_host(inspection.proximity(reading_numbers(model), sample.matrix)))
    ax = axes_for(ax)
    dots = draw_rows(ax, model, places[:, 0], places[:, 1], targets, cmap="viridis")
    if targets is not None and (classes := class_names(model)):
        add_classes(ax, classes[0])
    elif targets is not None:
        ax.figure.colorbar(dots, ax=ax, label="target")
    ax.set(xticks=[], yticks=[])
    label_axes(ax, "first coordinate", "second coordinate", f"Proximities of {sample}")
    return ax


def _scaled(proximities: Array) -> Array:
    """Classical scaling of the squared distances 1 - proximity, to (n_rows, 2)."""
    centred = proximities - proximities.mean(axis=0, dtype=np.float64)
    centred -= centred.mean(axis=1, keepdims=True)
    # LAPACK's solver for a subset can return nothing when the largest eigenvalues tie.
    sizes, directions = (found[..., -2:] for found in np.linalg.eigh(centred / 2))
    # An eigenvector's sign is arbitrary, and would mirror the map from machine to machine.
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    return (directions * np.sqrt(np.maximum(sizes, 0.0)))[:, ::-1]
