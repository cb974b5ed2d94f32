"""`tree_`: the nodes of a fitted tree, under the names that scikit-learn gives them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.core.combinations import require_axis_splits
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.importances import impurity_importances
from gpuforest.core.nodes import NO_CHILD, Nodes, tree_nodes
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators.base import Step
from gpuforest.estimators.walks import leaf_ids, paths
from gpuforest.tables.arrays import on_host
from gpuforest.tables.reading import matrix_for
from gpuforest.tables.schema import Schema


class TreeView:
    """Read-only arrays over the nodes of one tree, depth first, with the root at 0.

    They are `children_left`, `children_right`, `feature`, `threshold`, `missing_go_to_left`,
    `value`, `impurity`, `n_node_samples` and `weighted_n_node_samples`.
    """

    def __init__(
        self,
        forest: Forest,
        schema: Schema,
        criterion: int,
        walk_matrix: Callable[[Step, Forest, Array], Array],
    ) -> None:
        require_axis_splits(forest, "tree_", AttributeError)

        def derive() -> Nodes:
            nodes = tree_nodes(forest, 0, criterion)
            for column in nodes:
                if isinstance(column, np.ndarray):
                    column.flags.writeable = False  # predictions would not follow an edit
            return nodes

        self._forest, self._schema, self._walk_matrix = forest, schema, walk_matrix
        self._nodes = forest.cached(("nodes", criterion), derive)
        vars(self).update(self._nodes._asdict())
        self.node_count = self.capacity = len(self._nodes.feature)
        self.n_leaves, self.n_features = forest.n_leaves, forest.n_features
        _, self.n_outputs, self.max_n_classes = self._nodes.value.shape

    @property
    def n_classes(self) -> Array:
        """The classes of each output; 1 for a quantity."""
        counts = self._forest.class_counts or [self.max_n_classes] * self.n_outputs
        return np.array(counts, dtype=np.intp)

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches."""
        return leaf_ids(self._forest, self._leaves(X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        """The nodes that each row passes, as a CSR matrix of ones."""
        return paths(self._forest, self._leaves(X))

    def predict(self, X: Any) -> Array:
        """The `value` of each row's leaf, without the axis of outputs if there is only one."""
        values = self._nodes.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> Array:
        """The nodes on the way to each node, so 1 for the root."""
        left, right = self._nodes.children_left, self._nodes.children_right
        depths, level = np.ones(self.node_count, dtype=np.int64), np.zeros(1, dtype=np.intp)
        for depth in range(2, self._nodes.max_depth + 2):
            splits = level[left[level] != NO_CHILD]
            level = np.concatenate([left[splits], right[splits]])
            depths[level] = depth
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Each feature's fall in impurity per unit of the tree's weight, or as a share of all."""
        shares = impurity_importances(self._forest)
        if normalize:
            return shares
        weight, impurity = self._nodes.weighted_n_node_samples, self._nodes.impurity
        is_leaf = self._nodes.children_left == NO_CHILD
        return shares * max(0.0, impurity[0] - (weight[is_leaf] / weight[0]) @ impurity[is_leaf])

    def _leaves(self, X: Any) -> Array:
        matrix = matrix_for(X, self._schema, "the tree")
        return on_host(self._walk_matrix(find_leaves, self._forest, matrix))
