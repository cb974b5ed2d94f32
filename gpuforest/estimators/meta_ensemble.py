"""What bagging and boosting share: members built from one estimator, and shown on demand."""

import warnings
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags

from gpuforest.backends.protocol import Backend
from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.codes import DEFAULT_BINS
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.subset import trees_between
from gpuforest.engine import devices
from gpuforest.engine.combine import total_prediction
from gpuforest.engine.predict import find_leaves
from gpuforest.engine.rounds import joined
from gpuforest.estimators import tree
from gpuforest.estimators.base import SequenceOfMembers, Start, Step, TreeModel, other_data_error
from gpuforest.estimators.cloned_members import as_any_table, reads_text
from gpuforest.estimators.parameters import NONE, PARAMETERS, Parameter, Values
from gpuforest.estimators.training import Training, check_row_count, classification, regression
from gpuforest.tables.arrays import beside, device_of, on_host
from gpuforest.tables.columns import check_column_names, column_attributes, column_names
from gpuforest.tables.labels import read_labels
from gpuforest.tables.matrix import as_floats
from gpuforest.tables.reading import check_column_count, learn_table
from gpuforest.tables.schema import Schema
from gpuforest.tables.sources import open_frame, open_source
from gpuforest.tables.vectors import read_targets, read_weights

# Boosting grows one tree at a time, so a GPU repays only a table on which it would a few trees.
TREES_OF_A_ROUND = 2

_STAGED_CELLS = 2**22  # the leaves that one walk finds
_CACHED_CELLS = 2**15
# Exactly these: a subclass may fit in a way of its own.
_ENGINE_TREES = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)


def having(*methods: str) -> Values:
    return Values(
        (f"an estimator with {' and '.join(methods)}",),
        lambda x: not isinstance(x, type) and all(callable(getattr(x, m, None)) for m in methods),
    )


class FitInput(NamedTuple):
    """The arguments of `fit`, read."""

    schema: Schema
    X: Array
    training: Training
    weights: Array | None  # of all rows
    attributes: dict[str, Any]


class MetaEnsemble(MetaEstimatorMixin, SequenceOfMembers, TreeModel):
    """An ensemble that fits a base estimator, or a kind of tree, over and over."""

    @property
    def estimators_(self) -> Any:
        """The fitted members. Changing this collection does not change the ensemble."""
        forest = self._forest
        members = self._members() if forest is None else forest.cached("members", self._members)
        return members.copy()

    @property
    def _classifies(self) -> bool:
        return hasattr(self, "predict_proba")

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        if self._classifies:
            return classification(*read_labels(y, n_rows), weights, None)
        return regression(read_targets(y, n_rows), weights)

    def _read_input(
        self, X: Any, y: Any, sample_weight: Any, marks: Any, is_raw: bool = False
    ) -> FitInput:
        """`marks` are the categorical features. With `is_raw`, X keeps the values that it has."""
        source = as_any_table(X) if is_raw else open_source(X)
        check_row_count(source.shape[0])
        weights = read_weights(sample_weight, source.shape[0])
        training = self._read_training(y, source.shape[0], weights)
        if is_raw:
            schema, table = Schema.of_numbers(source.shape[1], column_names(X)), source
        else:
            schema, numbers = learn_table(source, column_names(X), marks, training.rows)
            table = as_floats(numbers)
        attributes = column_attributes(schema)
        if training.classes is not None:
            attributes |= {"classes_": training.classes, "n_classes_": len(training.classes)}
        return FitInput(schema, table, training, weights, attributes)

    def _start_on(self, X: Any, given: FitInput, matrix: Array) -> Start:
        """`_start`, which for a warm start also needs the same classes."""
        training = given.training
        start = self._start(X, given.schema, matrix, y=training.y, sample_weight=given.weights)
        known: Any = vars(self).get("classes_")
        if start.earlier is not None and not np.array_equal(training.classes, known):
            raise other_data_error(f"the classes are now {training.classes}")
        return start

    def _members(self) -> Any:
        raise NotImplementedError

    def _member(
        self,
        template: Any,
        number: int,
        tree: Forest,
        classes: Array | None,
        pool: Array | None = None,
    ) -> Any:
        """`pool` has the features that the tree takes, or is None for all."""
        member = copy(template)
        # For whoever clones it and fits the clone.
        member.random_state = int(keys.tree_keys(self._fitted.seed, number, number + 1)[0]) % 2**31
        schema = self._schema if pool is None else self._schema.of_features(pool)
        return member._wrap(tree, schema, classes, self.device_)

    def _walk_checked(self, step: Step, forest: Forest, matrix: Array) -> Array:
        return beside(self._walk_matrix(step, forest, matrix), matrix)

    def _totals(self, forest: Forest, matrix: Array, n_series: int = 1) -> Array:
        """The sums of a forest that holds `n_series` equally long series of trees, side by side."""
        length = forest.n_trees // n_series
        parts = [slice(first, first + length) for first in range(0, forest.n_trees, length)]
        return self._walk_checked(partial(total_prediction, parts=parts), forest, matrix)

    def _staged(self, per_leaf: Array, matrix: Array, n_series: int = 1) -> Iterator[Array]:
        """What a host array holds for the leaves of the first tree of each series, and so on.

        A few stages come at a time, as (n_stages, n_rows, n_series) where the matrix is.
        """
        forest, n_rows = self._forest, matrix.shape[0]
        series, per_leaf = np.arange(forest.n_trees).reshape(n_series, -1), beside(per_leaf, matrix)
        for stages in runs(series.shape[1], _STAGED_CELLS // (n_rows * n_series)):
            trees, part = series[:, stages], forest
            if trees.size < forest.n_trees:
                part = joined([trees_between(forest, run[0], run[-1] + 1) for run in trees])
            leaves = self._walk_checked(find_leaves, part, matrix).reshape(n_rows, *trees.shape)
            with device_of(leaves):
                first = beside(forest.leaf_start[trees.T[:, None]], leaves)
                leaves = leaves.transpose(2, 0, 1).copy()
            for some in runs(len(leaves), _CACHED_CELLS // (n_rows * n_series)):
                with device_of(leaves):
                    found = per_leaf.take(leaves[some] + first[some])
                yield found


@dataclass(eq=False, repr=False)
class MetaEnsembleOfAny(MetaEnsemble):
    """One whose members are clones of any scikit-learn estimator.

    Our own trees grow together on the engine, into one `Forest`. With any other estimator the
    forest is None, and the members are in `_clones`.
    """

    estimator: Any = None
    max_bins: int | None = field(default=DEFAULT_BINS, kw_only=True)

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "estimator": Parameter(
            having("fit", "predict") | NONE,
            "What each member is a clone of; None is a decision tree. gpuforest's trees share one "
            "encoding of X and run on `device`. Any other estimator is fitted by its own `fit`.",
        ),
        "max_bins": Parameter(
            PARAMETERS["max_bins"].values,
            "The `max_bins` of the default tree. A tree passed as `estimator` has its own.",
        ),
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self._base(), "__sklearn_tags__"):
            of_base = get_tags(self._base()).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = of_base.sparse, of_base.allow_nan
        return tags

    @property
    def _default_depth(self) -> int | None:
        return None

    def _base(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        kind = tree.DecisionTreeClassifier if self._classifies else tree.DecisionTreeRegressor
        return kind(max_depth=self._default_depth, max_bins=self.max_bins)

    def _template(self) -> Any:
        """A private copy of the base. If it is one of ours, it follows what is set here."""
        if self.estimator is not None and self.max_bins != DEFAULT_BINS:
            raise ValueError(
                f"max_bins={self.max_bins} is for the default tree, but an estimator was passed. "
                "Set max_bins on that estimator instead."
            )
        template = clone(self._base())
        chosen = self._chosen()
        if isinstance(template, TreeModel):
            return template.set_params(**chosen)
        if chosen and chosen != {"device": "cpu"}:
            warnings.warn(
                f"{chosen} has no effect on {type(template).__name__}, which is not one of "
                "gpuforest's estimators and computes as it always does.",
                stacklevel=3,
            )
        return template

    def _input_for(
        self, template: Any, on_engine: bool, X: Any, y: Any, sample_weight: Any
    ) -> FitInput:
        """Other estimators get a frame as the engine's matrix too, unless they encode text."""
        marks = self.categorical_features
        if isinstance(marks, str) and isinstance(template, TreeModel):
            marks = template.categorical_features
        has_marks, is_raw = not isinstance(marks, str | None), False
        if not on_engine:
            is_raw = reads_text(template) or not (has_marks or open_frame(X))
        if is_raw and has_marks:
            raise ValueError(
                f"categorical_features cannot apply, since this {type(template).__name__} gets "
                "the values of X as they are, to encode them itself."
            )
        given = self._read_input(X, y, sample_weight, marks, is_raw)
        given.attributes.update(estimator_=template, _passes_values=is_raw)
        return given if on_engine else given._replace(X=on_host(given.X))

    def _table_for_clones(self, X: Any) -> Array:
        _ = self._forest  # raises if there is no fit
        if not vars(self)["_passes_values"]:
            return on_host(self._checked(X))
        check_column_names(self, X)
        table = as_any_table(X)
        check_column_count(table.shape[1], self.n_features_in_, type(self).__name__)
        return table

    def _chosen(self) -> dict[str, Any]:
        """The settings that take the place of the base's own."""
        return {name: x for name in ("device", "backend") if (x := getattr(self, name)) != "auto"}

    def _walk_matrix(self, step: Step, forest: Forest, X: Array, cost: int = 1) -> Array:
        if not isinstance(self.estimator, TreeModel):
            return super()._walk_matrix(step, forest, X, cost)
        walker: Any = copy(self.estimator)
        walker.__dict__ |= self._chosen() | {"n_jobs": self.n_jobs or walker.n_jobs}
        return walker._walk_matrix(step, forest, X, cost)

    def _is_engine_tree(self, template: Any) -> bool:
        return type(template) in _ENGINE_TREES and is_classifier(template) == self._classifies

    def _backend_for(self, template: Any, X: Array, n_trees: int) -> Backend:
        n_jobs, is_exact = self.n_jobs or template.n_jobs, template.max_bins is None
        return devices.fit_backend(template.device, template.backend, n_jobs, X, n_trees, is_exact)
