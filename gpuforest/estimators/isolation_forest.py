"""Isolation Forest (Liu, Ting and Zhou, 2008)."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.bagging import within_pool
from gpuforest.engine.isolation import (
    Subsampling,
    depth_limit,
    plan_isolation,
    with_score_exponents,
)
from gpuforest.engine.predict import mean_prediction
from gpuforest.engine.sampling import feature_pools
from gpuforest.estimators.members import EnsembleOfMembers, RowDraws, Stage
from gpuforest.estimators.parameters import (
    BOOLEANS,
    Parameter,
    check_parameters,
    documented,
    integers,
    numbers,
    one_of,
)
from gpuforest.estimators.rules import count_of
from gpuforest.estimators.training import check_tree_size, kept, rows_with_weight
from gpuforest.estimators.tree import ExtraTreeRegressor, SingleTree
from gpuforest.tables.arrays import device_of, namespace_of, on_host, take_rows
from gpuforest.tables.columns import column_attributes
from gpuforest.tables.matrix import as_floats
from gpuforest.tables.vectors import read_weights

_AUTO_DRAWS = 256
_AUTO_OFFSET = -0.5


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class IsolationForest(OutlierMixin, EnsembleOfMembers):
    """Finds anomalies as the rows that a few random cuts set apart from the rest.

    Of an array, a fit reads the rows that its trees draw and a bounded number of others, unless
    `contamination` is a number or `warm_start` is set. Only a column of categories, or one in which
    those others show integers beyond 2^53, is read in full. A fit sets `max_samples_`, `offset_`,
    `estimator_`, `estimators_`, `estimators_samples_`, `estimators_features_`, `n_features_in_` and
    `device_`, and `feature_names_in_` if X names its columns.
    """

    max_samples: float | str = "auto"
    contamination: float | str = "auto"
    max_features: float = 1.0
    bootstrap: bool = False

    _glances: ClassVar[bool] = True
    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "max_samples": Parameter(
            integers(1) | numbers("(0, 1]") | one_of("auto"),
            "The rows that each tree draws. A float is a share of the rows, and 'auto' is 256.",
        ),
        "contamination": Parameter(
            numbers("(0, 0.5]") | one_of("auto"),
            "The share of the training rows that `predict` calls anomalies. 'auto' draws the line "
            "at the paper's score of 0.5.",
        ),
        "max_features": Parameter(
            integers(1) | numbers("(0, 1]"),
            "The features that each tree draws, once. A float is a share of the features.",
        ),
        "bootstrap": Parameter(BOOLEANS, "Whether a tree draws its rows with replacement."),
    }

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        A row's chance of being drawn is in proportion to its `sample_weight`. y is not used.
        """
        check_parameters(self)
        source = self._open(X)
        weights = read_weights(sample_weight, source.shape[0])
        rows = rows_with_weight(weights)
        schema, table = self._learn_table(X, source, rows, allows_view=True)
        attributes = column_attributes(schema)
        start = self._start(X, schema, table, sample_weight=weights)
        subsampling = self._subsampling(table.shape, kept(weights, rows))
        n_draws = subsampling.n_draws
        if start.earlier is not None and n_draws != self.max_samples_:
            raise ValueError(
                f"A warm start cannot change max_samples, from {self.max_samples_} rows to "
                f"{n_draws}: path lengths in trees of different sizes do not compare."
            )
        attributes |= {"max_samples_": n_draws, "device_": getattr(self, "device_", None)}
        attributes |= self._stage_attributes(start, self._stage(start.trees, subsampling, rows))

        def grow_trees() -> Forest:
            drawn, plan = plan_isolation(subsampling, start.seed, start.trees, schema.n_levels)
            sample = as_floats(take_rows(table, drawn if rows is None else rows[drawn]))
            # The job's size is that of this many trees on the whole sample.
            backend = self._fit_backend(sample, -(-len(start.trees) * n_draws // len(drawn)))
            attributes["device_"] = backend.device_name
            return with_score_exponents(self._grow(backend, sample, plan, start.trees), n_draws)

        fitted = start.finish(grow_trees, n_draws)
        self._set_fitted(fitted, attributes | {"offset_": self._offset(fitted.forest, table, rows)})
        return self

    def score_samples(self, X: Any) -> Array:
        """Minus the paper's anomaly score: near -1 for an anomaly, -0.5 or above for the usual."""
        return _scores(self._walk(mean_prediction, X), 0.0)

    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`, which is negative for an anomaly."""
        return _scores(self._walk(mean_prediction, X), self.offset_)

    def predict(self, X: Any) -> Array:
        """-1 for an anomaly and 1 for any other row."""
        decision = self.decision_function(X)
        with device_of(decision):
            return namespace_of(decision).where(decision < 0, -1, 1)

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns of X that each of `estimators_` takes, in rising order."""
        return [self._features(stage, key) for _, stage, key in self._trees()]

    def _features(self, stage: Stage, key: Array) -> Array:
        if stage.n_pooled_features is None:
            return np.arange(self.n_features_in_)
        pools = feature_pools(key[None], self.n_features_in_, stage.n_pooled_features)
        return pools[0].astype(np.intp)

    def _wrapped(self, member: SingleTree, tree: Forest, stage: Stage, key: Array) -> SingleTree:
        schema = self._schema
        if stage.n_pooled_features is not None:
            pool = self._features(stage, key)
            tree, schema = within_pool(tree, pool), schema.of_features(pool)
        return member._wrap(tree, schema, device=self.device_)

    def _stage(self, trees: range, subsampling: Subsampling, rows: Array | None) -> Stage:
        n_rows, n_draws, weights, with_replacement, n_pooled_features = subsampling
        chances = None if weights is None else weights.copy()  # may be the caller's array
        draws = RowDraws(rows, n_rows, n_draws, chances, with_replacement)
        template = self._template(
            ExtraTreeRegressor, max_features=1, max_depth=depth_limit(n_draws)
        )
        return Stage(trees, template, draws, n_pooled_features)

    def _subsampling(self, shape: tuple[int, int], weights: Array | None) -> Subsampling:
        n_rows, n_features = shape[0] if weights is None else len(weights), shape[1]
        if isinstance(self.max_samples, str):
            n_draws = min(_AUTO_DRAWS, n_rows)
        elif (n_draws := count_of(self.max_samples, n_rows)) > n_rows:
            warnings.warn(
                f"max_samples ({n_draws}) is greater than the total number of samples ({n_rows}). "
                "max_samples will be set to n_samples for estimation.",
                stacklevel=3,
            )
            n_draws = n_rows
        check_tree_size(n_rows, n_draws)
        n_pooled = count_of(self.max_features, n_features)
        if n_pooled > n_features:
            raise ValueError(f"max_features={n_pooled} is more than X has: {n_features} features.")
        pooled = n_pooled if n_pooled < n_features else None
        return Subsampling(n_rows, n_draws, weights, bool(self.bootstrap), pooled)

    def _offset(self, forest: Forest, table: Array, rows: Array | None) -> float:
        if isinstance(self.contamination, str):
            return _AUTO_OFFSET
        exponents = self._walk_matrix(mean_prediction, forest, as_floats(table, allows_view=True))
        scores = kept(on_host(_scores(exponents, 0.0)), rows)
        return float(np.percentile(scores, 100.0 * self.contamination))


def _scores(exponents: Array, offset: float) -> Array:
    """-(2 ** exponents) - offset, in place and in two passes."""
    xp, scores = namespace_of(exponents), exponents.reshape(-1)
    with device_of(scores):
        return xp.subtract(-offset, xp.exp2(scores, out=scores), out=scores)
