"""The training data of a fitted model, recognised and read again."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.engine.bags import Bags
from gpuforest.estimators.bagging_fit import Bagging
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.training import Training
from gpuforest.inspection.scores import require_tree_model
from gpuforest.tables.fingerprint import Fingerprint


class NoCommonRowsError(ValueError):
    """These are the training rows, but each tree drew from only some of them."""


class TrainingData(NamedTuple):
    """What a fit learnt from. Rows of zero weight are in `matrix` and `y`, but not in `bags`."""

    matrix: Array  # (n_passed, n_features) as the engine reads it; on the GPU if X is
    y: Array  # (n_passed,) or (n_passed, n_targets) on the host; places in `classes_`, or values
    rows: Array | None  # (n_rows,) int64; the rows that had weight, or None for all
    bags: Bags  # over those rows


def training_data(model: Any, X: Any, y: Any) -> TrainingData:
    """Check that a forest or bagging ensemble was fitted on these rows, in this order, and y."""
    matrix = training_matrix(model, X)
    training = model._read_training(y, matrix.shape[0], None)
    _check_values(model, "y", training.y)
    _check_classes(model, training)
    return TrainingData(matrix, training.y, *_bags_of(model))


def training_matrix(model: Any, X: Any) -> Array:
    """The part of `training_data` that needs no y."""
    _check_model(model)
    matrix, fitted = model._checked(X), model._fitted.fingerprint
    if matrix.shape[0] != fitted.n_rows:
        raise _other_data_error(f"X had {fitted.n_rows} rows and now has {matrix.shape[0]}")
    _check_values(model, "X", matrix)
    return matrix


def _check_values(model: Any, name: str, values: Array) -> None:
    fitted = model._fitted.fingerprint.digests[name]
    if Fingerprint.of(True, model.n_jobs, X=values).digests["X"].differs_from(fitted):
        raise _other_data_error(f"{name} holds other values, or its rows in another order")


def _check_model(model: Any) -> None:
    require_tree_model(model)
    name = type(model).__name__
    if not isinstance(model, AveragingForest | Bagging):
        raise TypeError(
            f"This needs independent trees that each predict y, which {name} does not have. "
            "Pass a random forest, Extra Trees or a bagging ensemble."
        )
    if model._forest is None:
        raise TypeError(f"This needs gpuforest's trees, but the {name} has other members.")


def _check_classes(model: Any, training: Training) -> None:
    known = getattr(model, "classes_", [])
    if not all(map(np.array_equal, training.outputs, known if type(known) is list else [known])):
        raise _other_data_error(f"the classes were {known} and are {training.classes}")


def _bags_of(model: Any) -> tuple[Array | None, Bags]:
    if isinstance(model, Bagging):
        stages: list[Any] = [(drawing.members, drawing) for drawing in model._drawings]
    else:
        stages = [(stage.trees, stage.draws) for stage in model._stages]
    first = stages[0][1]
    if not all(np.array_equal(draws.rows, first.rows) for _, draws in stages):
        if flaw := getattr(model, "_out_of_bag_flaw", None):
            raise NoCommonRowsError(
                f"This {type(model).__name__} {flaw}, so its trees have no training rows in "
                "common. Use its oob_score=True, held-out rows, or oob=False where there is one."
            )
        raise ValueError(
            "The classes of zero weight changed between the fits of this warm start, so its trees "
            "have no training rows in common. Fit it afresh."
        )
    samplers = [(trees, draws.sampler()) for trees, draws in stages]
    return first.rows, Bags(model._fitted.seed, first.n_rows, samplers)


def _other_data_error(difference: str) -> ValueError:
    return ValueError(f"This needs the training data, as it was passed to fit, but {difference}.")
