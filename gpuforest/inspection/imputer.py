"""Breiman's imputation by proximities, as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.neighbours import NO_LEAF
from gpuforest.engine.imputation import Donors, Gaps, filled, gap_keys, rows_of_leaves
from gpuforest.engine.neighbours import drawn_cells
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators.base import Fitted, TreeModel
from gpuforest.estimators.parameters import (
    Parameter,
    check_parameters,
    documented,
    integers,
    one_of,
)
from gpuforest.estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from gpuforest.estimators.rules import seed_of
from gpuforest.tables.arrays import on_host
from gpuforest.tables.columns import column_attributes
from gpuforest.tables.filling import fill_table
from gpuforest.tables.labels import read_labels
from gpuforest.tables.matrix import as_floats
from gpuforest.tables.schema import BOOLEAN, LEVEL_KINDS, Schema
from gpuforest.tables.sources import open_source
from gpuforest.tables.vectors import as_target_columns, unboxed

_MOST_NUMBERED_CLASSES = 20


class _Fills:
    # Declared outside the dataclass, which would take them for parameters.
    _table: Array  # the training rows, with NaN in their gaps
    _fills: Array  # (n_gaps,) float64
    task_: str


@documented
@dataclass(eq=False, repr=False)
class ProximityImputer(_Fills, OneToOneFeatureMixin, TransformerMixin, TreeModel):
    """Fills each missing cell from the rows that a forest for y finds near its row.

    A number or date gets their mean, weighted by proximity. A category or boolean gets the level
    whose rows have the highest mean proximity. A column that the fit never observed stays missing.

    A fit sets `task_`, `n_features_in_` and `device_`, and `feature_names_in_` if X names its
    columns. It keeps the training rows, whose cells fill those of new rows.
    """

    n_estimators: int = 300
    n_iter: int = 5
    task: str = "auto"
    max_features: float | str | None = "sqrt"
    min_samples_leaf: float = 1

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "n_iter": Parameter(
            integers(1), "How often to grow a forest on the filled table, and fill it again."
        ),
        "task": Parameter(
            one_of("auto", "classification", "regression"),
            f"What y is. 'auto' takes text, booleans and up to {_MOST_NUMBERED_CLASSES} distinct "
            "whole numbers for classes.",
        ),
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the forests. If this fails or is interrupted, the estimator stays as it was.

        A training row is filled by only the trees that did not draw it. The others have put it
        among rows of its own y, and would write that y into its cells.
        """
        check_parameters(self)
        source = open_source(X)
        task = self._task_of(y, source.shape[0])
        schema, matrix = self._learn_table(X, source, None)
        donors = _donors(on_host(as_floats(matrix)).copy(), schema)
        gaps, seed = Gaps.of(donors.table), seed_of(self.random_state)
        fills = donors.rough_fills(gaps)
        for number in range(self.n_iter if np.isfinite(fills).any() else 1):
            table = filled(donors.table, fills)
            model = self._new_forest(task, schema, (seed + number) % 2**63).fit(table, y)
            forest, leaves = model._forest, self._leaves(model._forest, table)
            members = rows_of_leaves(leaves, forest.leaf_start)
            leaves[drawn_cells(model.estimators_samples_, len(leaves))] = NO_LEAF
            fills = donors.refills(members, forest.leaf_start, leaves, gaps, fills)
        attributes = {"_table": donors.table, "_fills": fills, "task_": task}
        attributes |= column_attributes(schema) | {"device_": model.device_}
        self._set_fitted(Fitted(forest, seed), attributes)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of X, of the same kind and types, with its missing cells filled. No y is used.

        A row starts from medians and commonest levels, and is filled again `n_iter` times by the
        last forest. A row that equals a training row gets that row's out-of-bag fills.
        """
        matrix = on_host(self._checked(X))
        check_parameters(self)
        gaps = Gaps.of(matrix)
        fills = self._fills_for(matrix, gaps) if len(gaps.row) else np.empty(0)
        by_feature = ((f, gaps.row[places], fills[places]) for f, places in gaps.by_feature())
        return fill_table(X, open_source(X), self._schema, by_feature)

    def _fills_for(self, matrix: Array, gaps: Gaps) -> Array:
        forest, donors = self._forest, _donors(self._table, self._schema)
        fills, is_new = self._remembered(gap_keys(matrix, gaps))
        if not is_new.any():
            return fills

        def group_donors() -> Any:
            leaves = self._leaves(forest, filled(self._table, self._fills))
            return rows_of_leaves(leaves, forest.leaf_start)

        members, table = forest.cached("donors", group_donors), matrix[np.unique(gaps.row[is_new])]
        new_gaps = Gaps.of(table)
        new = donors.rough_fills(new_gaps)
        for _ in range(self.n_iter):
            leaves = self._leaves(forest, filled(table, new))
            new = donors.refills(members, forest.leaf_start, leaves, new_gaps, new)
        fills[is_new] = new
        return fills

    def _remembered(self, keys: Array) -> tuple[Array, Array]:
        """The fills of the training gaps with these keys, and which keys are of none."""

        def sort_gaps() -> tuple[Array, Array]:
            return np.unique(gap_keys(self._table, Gaps.of(self._table)), return_index=True)

        known, first = self._forest.cached("gaps", sort_gaps)
        if not len(known):
            return np.empty(len(keys)), np.ones(len(keys), dtype=bool)
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return self._fills[first[places]], known[places] != keys

    def _leaves(self, forest: Forest, matrix: Array) -> Array:
        return self._walk_matrix(find_leaves, forest, matrix)

    def _new_forest(self, task: str, schema: Schema, seed: int) -> Any:
        cls = RandomForestClassifier if task == "classification" else RandomForestRegressor
        own = self.get_params() | {"categorical_features": schema.categorical, "random_state": seed}
        return cls(**{name: x for name, x in own.items() if name not in self._own_parameters})

    def _task_of(self, y: Any, n_rows: int) -> str:
        columns = as_target_columns(y, n_rows, False)
        if self.task != "auto":
            return self.task
        return "classification" if all(_holds_classes(x) for x in columns) else "regression"


def _holds_classes(column: Array) -> bool:
    values = unboxed(column)
    if values.dtype.kind not in "iuf":
        return True
    if np.any(np.floor(values) != values):
        return False
    return len(read_labels(values, len(values))[0]) <= _MOST_NUMBERED_CLASSES


def _donors(table: Array, schema: Schema) -> Donors:
    has_levels = np.zeros(len(schema.columns), dtype=bool)
    for feature, column in schema.special.items():
        has_levels[feature] = column.kind in (*LEVEL_KINDS, BOOLEAN)
    return Donors(table, has_levels)
