"""What a report is about: the model, the rows that it was given, and what they allow."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

from gpuforest.core.elementwise import Array
from gpuforest.engine.edit import some_trees
from gpuforest.engine.tree_weights import tree_shares
from gpuforest.estimators.bagging_fit import Bagging
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.isolation_forest import IsolationForest
from gpuforest.inspection.description import CLASSIFICATION, REGRESSION, Description
from gpuforest.inspection.rows import Sample, matrix_of
from gpuforest.inspection.training import NoCommonRowsError, TrainingData, training_data


class LeftOutError(Exception):
    """Why a section has no meaning for this model or these rows."""


class Subject(NamedTuple):
    model: Any
    description: Description
    X: Any
    matrix: Array | None
    y: Array | None  # on the host, as the user wrote it
    training: TrainingData | None  # only if its trees left some of these rows out of bag
    why_no_training: str
    is_shared_out: bool = False  # the training rows, of which each tree drew from only some

    def rows(self) -> Array:
        if self.matrix is None:
            raise LeftOutError("This needs rows, and none were given.")
        return self.matrix

    def out_of_bag(self) -> TrainingData:
        if self.training is None:
            raise LeftOutError(self.why_no_training)
        return self.training

    def first_trees(self, most: float) -> tuple[Any, str]:
        """The model, cut to that many trees if they are independent, and a sentence if it was."""
        model, n_trees, n_kept = self.model, self.description.n_trees or 0, max(1, int(most))
        if n_kept >= n_trees or not isinstance(model, AveragingForest | Bagging | IsolationForest):
            return model, ""
        if hasattr(model, "tree_clusters_"):  # its first trees know only one cluster
            return model, ""
        part: Any = copy(model)
        part._fitted = model._fitted._replace(forest=some_trees(model._forest, range(n_kept)))
        if hasattr(model, "tree_weights_"):
            part.tree_weights_ = tree_shares(model.tree_weights_[:n_kept])
        return part, f" To save time, this uses the first {n_kept:,} of {n_trees:,} trees."


@contextmanager
def unless_refused() -> Iterator[None]:
    """The functions of `inspection` refuse a model with the reason, which the page then gives."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise LeftOutError(str(error)) from error


def subject_of(model: Any, description: Description, X: Any, y: Any) -> Subject:
    """Rows that the model cannot read are an error, and no reason to leave sections out."""
    if X is None and y is not None:
        raise ValueError("y was given without X. Pass both, or neither.")
    matrix = None if X is None else matrix_of(model, X)
    is_supervised = description.task in (CLASSIFICATION, REGRESSION)
    if not is_supervised:
        return Subject(model, description, X, matrix, None, None, "The model has no target.")
    if matrix is None or y is None:
        reason = "This needs the training data with its target, which was not given."
        return Subject(model, description, X, matrix, None, None, reason)
    y, training = Sample(matrix, None, matrix.shape[0]).of(y), None
    try:
        found = training_data(model, X, y)
        training, reason = None if found.bags.are_full else found, "No tree left a row out of bag."
    except NoCommonRowsError as error:
        return Subject(model, description, X, matrix, y, None, str(error), is_shared_out=True)
    except (TypeError, ValueError) as error:
        reason = str(error)
    return Subject(model, description, X, matrix, y, training, reason)
