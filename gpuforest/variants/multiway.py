"""What ID3 and C4.5 share: one tree whose nodes may have many branches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.engine import devices
from gpuforest.engine.multiway.grow import Cases
from gpuforest.engine.multiway.tree import LEAF, Tree
from gpuforest.engine.multiway.walk import class_shares
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import Fitted, TreeModel
from gpuforest.estimators.faces import Classifier
from gpuforest.estimators.parameters import PARAMETERS, Parameter, check_parameters
from gpuforest.inspection.description import Span
from gpuforest.inspection.outline import Outline, Request
from gpuforest.tables.arrays import beside, on_host
from gpuforest.tables.columns import column_attributes
from gpuforest.tables.labels import read_labels
from gpuforest.tables.matrix import as_floats
from gpuforest.tables.schema import BOOLEAN, Column, Schema
from gpuforest.tables.sources import open_source
from gpuforest.tables.vectors import as_target_columns, read_weights
from gpuforest.variants.multiway_outline import TreeReader

_MOST_CASES = 2.0**40
_COST_IN_TREES = 5  # of a forest, whose nodes each look at a few features only


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    _tree: Tree


@dataclass(eq=False, repr=False, kw_only=True)
class MultiwayTree(_FittedAttributes, Classifier, TreeModel, ABC):
    """Its tree is in `_tree`, and it has no `Forest`."""

    # No parameters here: nothing is random, and one tree has no progress to show.
    random_state: ClassVar[None] = None  # type: ignore[misc]
    verbose: ClassVar[int] = 0  # type: ignore[misc]

    _is_multiway: ClassVar[bool] = True
    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "device": Parameter(
            PARAMETERS["device"].values,
            "Where `fit` searches for splits; 'auto' is the CPU unless X is on a GPU. Pruning and "
            "predicting run on the CPU.",
        )
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        A row counts as `sample_weight` cases, and as absent if that is zero. Weights whose mean is
        below 1 are scaled up to that mean.
        """
        check_parameters(self)
        source = open_source(self._dense(X))
        n_rows = source.shape[0]
        trainings.check_tree_size(n_rows, None)
        weights = read_weights(sample_weight, n_rows)
        columns = as_target_columns(y, n_rows, True)
        if len(columns) > 1:
            raise ValueError(f"{type(self).__name__} takes one column of y. Got {len(columns)}.")
        classes, labels = read_labels(columns[0], n_rows)
        schema, matrix = self._learn_table(X, source, trainings.rows_with_weight(weights))
        cases = _cases(on_host(as_floats(matrix)), labels, weights)
        settings = self.device, self.backend, self.n_jobs
        backend = devices.fit_backend(*settings, matrix, _COST_IN_TREES, is_exact=True)
        with backend.scratch():
            attributes = self._learn(backend, cases, schema)
        present = np.unique(labels if weights is None else labels[weights > 0]).astype(np.int32)
        nodes = attributes["_tree"].nodes
        attributes["_tree"] = Tree(nodes._replace(cell_label=present[nodes.cell_label]))
        attributes |= {"classes_": classes, "n_classes_": len(classes)}
        attributes |= column_attributes(schema) | {"device_": backend.device_name}
        self._set_fitted(Fitted(None), attributes)  # type: ignore[arg-type]
        return self

    def predict_proba(self, X: Any) -> Array:
        """The share of each of `classes_` where each row ends, as (n_rows, n_classes) float64."""
        matrix = self._checked(self._dense(X))
        shares = class_shares(self._tree, on_host(matrix), self.n_classes_, self._as_tree_reads)
        return beside(shares, matrix)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in entropy."""
        return self._fitted_tree.importances(self.n_features_in_)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return len(self._fitted_tree.depths) - 1

    def get_n_leaves(self) -> int:
        """The number of leaves. Branches without training rows are not counted."""
        return int(self._fitted_tree.n_leaves[0])

    def rules(self) -> str:
        """A line for each leaf: the conditions on the way to it, its class, cases and errors."""
        return self._reader(Request()).rules()

    @abstractmethod
    def _learn(self, backend: Backend, cases: Cases, schema: Schema) -> dict[str, Any]:
        """`_tree` and any other fitted attributes."""

    def _as_tree_reads(self, X: Array) -> Array:
        return np.ascontiguousarray(as_floats(X))

    def _outline(self, request: Request) -> Outline:
        return self._reader(request).outline()

    def _reader(self, request: Request) -> TreeReader:
        return TreeReader(self, self._fitted_tree, request)

    @property
    def _tree_facts(self) -> dict[str, Any]:
        """For `describe`."""
        tree, n_leaves, depth = self._fitted_tree, self.get_n_leaves(), self.get_depth()
        features = tree.feature[tree.feature != LEAF]
        return {
            "n_trees": 1,
            "n_leaves": Span(n_leaves, n_leaves, n_leaves),
            "depth": Span(depth, depth, depth),
            "n_bytes": sum(array.nbytes for array in tree.nodes),
            "n_splits": np.bincount(features, minlength=self.n_features_in_),
        }

    @property
    def _fitted_tree(self) -> Tree:
        _ = self._forest  # raises if there is no fit
        return self._tree

    def _dense(self, X: Any) -> Any:
        if issparse(X):
            name = type(self).__name__
            raise TypeError(f"{name} does not take sparse input. Pass X.toarray().")
        return X


def n_levels_of(column: Column) -> int:
    """0 for a quantity."""
    return 2 if column.kind == BOOLEAN else len(column.levels)


def _cases(X: Array, labels: Array, weights: Array | None) -> Cases:
    """Without the rows of zero weight, or the classes that have no others."""
    rows = np.argsort(labels, kind="stable")
    if weights is None:
        weights = np.ones(len(rows))
    else:
        rows = rows[weights[rows] > 0]
        weights = weights[rows].astype(np.float64)
        shares = weights / weights.max()
        mean = float(weights.max()) * float(shares.mean())
        if mean < 1 or mean * len(rows) > _MOST_CASES:
            weights = shares * ((len(rows) if mean < 1 else _MOST_CASES) / shares.sum())
        weights = np.maximum(weights, 1e-100)
    present, labels = np.unique(labels[rows], return_inverse=True)
    return Cases(np.ascontiguousarray(X[rows]), labels.astype(np.int64), weights, len(present))
