"""Breiman's proximities: the share of trees in which two rows reach the same leaf."""

from typing import Any

import numpy as np
import psutil
from sklearn.base import is_classifier, is_regressor

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.neighbours import NO_LEAF
from gpuforest.engine import neighbours
from gpuforest.engine.devices import readable_by
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators.bagging_fit import Bagging
from gpuforest.estimators.base import require_two_way_splits
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.parameters import BOOLEANS, integers
from gpuforest.inspection.scores import require_tree_model
from gpuforest.inspection.training import training_data, training_matrix
from gpuforest.tables.arrays import as_host_array, beside, on_host
from gpuforest.tables.labels import read_labels
from gpuforest.tables.vectors import as_target_columns

_MAD_TO_DEVIATION = 1.4826  # of a normal distribution


def proximity(
    model: Any, X: Any, *, oob: bool = False, rows: Any = None, reference: Any = None
) -> Array:
    """The share of trees in which each pair of rows reach the same leaf, as (n, n) float64.

    With `oob`, X is the training data, and only the trees that drew neither row count for a pair;
    with no such tree it gets 0. `rows`, a slice, row numbers or a mask, gives only those rows of
    the matrix. With a `reference` table, the columns are its rows instead of those of X.

    Raises `MemoryError` at once if the result cannot fit.
    """
    _check_model(model)
    _check_oob(model, oob)
    if oob and reference is not None:
        raise ValueError("oob=True compares the training rows with each other; drop `reference`.")
    matrix = training_matrix(model, X) if oob else model._checked(X)
    others = matrix if reference is None else model._checked(reference)
    chosen = _read_rows(rows, matrix.shape[0])
    _check_room(len(chosen), others.shape[0])

    def step(backend: Backend, forest: Forest, others: Array) -> Array:
        known = _leaves(model, backend, others, oob)
        own = known if reference is None else _leaves(model, backend, matrix)
        return neighbours.proximities(backend, forest, known, own if rows is None else own[chosen])

    if not len(chosen):
        return beside(np.empty((0, others.shape[0])), matrix)
    found = model._walk_matrix(step, model._forest, others)
    if oob:
        found[np.arange(len(chosen)), chosen] = 1.0  # also for a row that every tree drew
    return beside(found, matrix)


def nearest_rows(model: Any, X: Any, k: int = 10, *, reference: Any = None) -> tuple[Array, Array]:
    """The k other rows with the highest `proximity` to each row, and those proximities.

    Both are (n_rows, k), the nearest first and on a tie the earliest. A row that shares a leaf with
    fewer than k others gets the rest with a proximity of 0. With a `reference` table, the
    neighbours are rows of that. Memory grows with rows x trees; there is no n x n matrix.
    """
    _check_model(model)
    matrix = model._checked(X)
    others = matrix if reference is None else model._checked(reference)
    n_others = others.shape[0] - (reference is None)
    if not integers(1, n_others).accepts(k):
        raise ValueError(
            f"k must be an int from 1 to the {n_others:,} rows to choose from. Got {k!r}."
        )
    n_wanted = int(k) + (reference is None)
    _check_room(matrix.shape[0], 4 * n_wanted, "Ask for a smaller k")

    def step(backend: Backend, forest: Forest, _: Array) -> tuple[Array, Array]:
        known = _leaves(model, backend, others)
        own = known if reference is None else _leaves(model, backend, matrix)
        return neighbours.nearest(backend, forest, known, own, n_wanted)

    larger = max(matrix, others, key=lambda table: table.shape[0])
    found, n_shared = model._walk_matrix(step, model._forest, larger)
    if reference is None:
        is_other = found != np.arange(len(found))[:, None]
        is_other[is_other.all(axis=1), -1] = False  # earlier twins took all the places
        found, n_shared = (x[is_other].reshape(-1, k) for x in (found, n_shared))
    return beside(found, matrix), beside(n_shared / model._forest.n_trees, matrix)


def outlier_scores(model: Any, X: Any, y: Any = None, *, oob: bool | None = None) -> Array:
    """How far each row lies from the rest of its class, as (n_rows,) float64. Look above about 10.

    A row's raw score is n over the sum of its squared proximities within its class. The result is
    that less the class's median, over its median absolute deviation. The rows of a regressor, and
    rows without y, form one class.

    `oob` is as in `proximity`. By default it is on for a model of bootstraps, and X and y must
    then be its training data.
    """
    _check_model(model)
    if oob is None:
        oob = isinstance(model, AveragingForest | Bagging) and bool(model.bootstrap)
    _check_oob(model, oob)
    if y is None and is_classifier(model):
        raise ValueError("outlier_scores needs y for a classifier: it scores rows within classes.")
    if oob:
        matrix = training_matrix(model, X) if y is None else training_data(model, X, y).matrix
    else:
        matrix = model._checked(X)
    group = _classes(model, y, matrix.shape[0])

    def step(backend: Backend, forest: Forest, matrix: Array) -> Array:
        leaves = _leaves(model, backend, matrix, oob)
        return neighbours.squared_proximities(backend, forest, leaves, group)

    raw = len(group) / model._walk_matrix(step, model._forest, matrix)
    excess, sizes = raw - _medians(raw, group), np.bincount(group)
    spread = _MAD_TO_DEVIATION * _medians(np.abs(excess), group)
    spread = np.where(spread > 0, spread, (np.bincount(group, np.abs(excess)) / sizes)[group])
    return beside(excess / np.where(spread > 0, spread, 1.0), matrix)


def _leaves(model: Any, backend: Backend, matrix: Array, oob: bool = False) -> Array:
    leaves = on_host(find_leaves(backend, model._forest, readable_by(backend, matrix)))
    if oob:
        leaves[neighbours.drawn_cells(model.estimators_samples_, len(leaves))] = NO_LEAF
        if leaves.max() == NO_LEAF:
            raise ValueError(
                "Every tree drew every row, so none is out of bag. Pass oob=False, or fit with "
                "bootstrap=True."
            )
    return leaves


def _classes(model: Any, y: Any, n_rows: int) -> Array:
    """Numbers from 0. With several outputs, each combination of labels is a class."""
    columns = [] if y is None else as_target_columns(y, n_rows, False)
    group = np.zeros(n_rows, dtype=np.int64)
    for column in () if is_regressor(model) else columns:
        classes, labels = read_labels(column, n_rows)
        group = np.unique(group * len(classes) + labels, return_inverse=True)[1]
    return group


def _medians(values: Array, group: Array) -> Array:
    """For each row, that of its group."""
    rising, groups = values[np.lexsort((values, group))], Segments.of_sizes(np.bincount(group))
    middle = groups.start + (groups.size - 1) // 2, groups.start + groups.size // 2
    return ((rising[middle[0]] + rising[middle[1]]) / 2)[group]


def _check_model(model: Any) -> None:
    name = type(model).__name__
    require_tree_model(model)
    require_two_way_splits(model, "A proximity")
    if model._forest is None:
        raise TypeError(f"Proximities need gpuforest's trees, but the {name} has other members.")


def _check_oob(model: Any, oob: Any) -> None:
    if not BOOLEANS.accepts(oob):
        raise TypeError(f"oob must be True or False. Got {oob!r}.")
    if oob and not isinstance(model, AveragingForest | Bagging):
        raise TypeError(
            "oob=True needs a random forest, Extra Trees or a bagging ensemble, but the model is "
            f"{type(model).__name__}."
        )


def _read_rows(rows: Any, n_rows: int) -> Array:
    if rows is None or isinstance(rows, slice):
        return np.arange(n_rows)[rows or slice(None)]
    picks = as_host_array(rows, "rows")
    try:
        return np.arange(n_rows)[picks if picks.size else slice(0)].ravel()
    except IndexError as error:
        raise ValueError(f"rows must be a slice, row numbers or a mask of X: {error}.") from error


def _check_room(n_rows: int, n_columns: int, advice: str | None = None) -> None:
    """The system may grant more than it has, and end the process once that is written to."""
    n_bytes, n_free = 8 * n_rows * n_columns, psutil.virtual_memory().available
    if n_bytes > 0.9 * n_free:
        advice = advice or (
            "Take a block at a time with rows=slice(start, stop), or use nearest_rows or "
            "outlier_scores, which need no such matrix"
        )
        raise MemoryError(
            f"The proximities of {n_rows:,} rows take {n_bytes / 1e9:,.1f} GB, but "
            f"{n_free / 1e9:,.1f} GB are free. {advice}."
        )
