"""Totally random trees as features for another model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import OneHotEncoder

from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.topology import leaf_node_ids
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators.forest import IndependentForest
from gpuforest.estimators.parameters import documented
from gpuforest.estimators.training import Training, regression
from gpuforest.estimators.tree import ExtraTreeRegressor, SingleTree
from gpuforest.tables.arrays import beside, device_of, namespace_of, on_host
from gpuforest.tables.sparse import as_configured


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class RandomTreesEmbedding(TransformerMixin, IndependentForest):
    """Describes a row by the leaf that it reaches in each of many trees of random cuts.

    A fit sets `estimators_`, `estimators_samples_`, `one_hot_encoder_`, `n_features_in_` and
    `device_`, and `feature_names_in_` if X names its columns.
    """

    max_depth: int | None = 5
    sparse_output: bool = True

    criterion: ClassVar[str] = "squared_error"
    max_features: ClassVar[int] = 1
    _tree_class: ClassVar[type[SingleTree]] = ExtraTreeRegressor

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        A row whose `sample_weight` is zero is as good as absent. y is not used.
        """
        self._fit(X, None, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, and then `transform` the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    def transform(self, X: Any) -> Any:
        """One column for each leaf, tree after tree, with 1.0 where the row reaches that leaf.

        A sparse result is a CSR matrix on the host. A dense one is where X is.
        """
        forest, leaves = self._forest, self._walk(find_leaves, X)
        n_rows = len(leaves)
        if not self.sparse_output:
            with device_of(leaves):
                xp, columns = namespace_of(leaves), leaves + beside(forest.leaf_start[:-1], leaves)
                codes = xp.zeros((n_rows, forest.n_leaves))
                codes[xp.arange(n_rows)[:, None], columns] = 1.0
            return codes
        dtype = np.int32 if max(leaves.size, forest.n_leaves) < 2**31 else np.int64
        columns = on_host(leaves).astype(dtype, copy=False)
        columns += forest.leaf_start[:-1].astype(dtype)
        row_start = np.arange(n_rows + 1, dtype=dtype) * forest.n_trees
        arrays = np.ones(columns.size), columns.ravel(), row_start
        return as_configured(sparse.csr_array(arrays, shape=(n_rows, forest.n_leaves)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """`randomtreesembedding_{tree}_{leaf}` for each column, with leaves as `apply` has them."""
        leaves = self._leaves_of_each_tree()
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks them
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, ids in enumerate(leaves)
            for leaf in ids.tolist()
        ]
        return np.array(names, dtype=object)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """An encoder that turns the result of `apply` into that of `transform`."""
        leaves = self._leaves_of_each_tree()
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[ids[0] for ids in leaves]])

    def _leaves_of_each_tree(self) -> list[Array]:
        forest = self._forest
        return np.split(leaf_node_ids(forest).astype(np.int64), forest.leaf_start[1:-1])

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        # The target keeps nodes impure. Rows without weight take no turn, as if they were absent.
        turns = np.arange(n_rows) if weights is None else np.cumsum(weights > 0) - 1
        training = regression(keys.uniform(keys.derive(keys.tree_keys(0, -1, 0), turns)), weights)
        return replace(training, target=training.target._replace(is_noise=True))
