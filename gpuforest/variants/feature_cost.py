"""Choose features that are both cheap and informative (Zhou, Zhou and Li, 2016)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.feature_selection import SelectorMixin

from gpuforest.core.elementwise import Array
from gpuforest.estimators.base import Fitted, TreeModel, progress_bar
from gpuforest.estimators.parameters import (
    NONE,
    Parameter,
    check_parameters,
    documented,
    numbers,
)
from gpuforest.estimators.random_forest import RandomForestClassifier
from gpuforest.estimators.rules import seed_of
from gpuforest.estimators.training import rows_with_weight
from gpuforest.inspection.out_of_bag import oob_curve, oob_permutation_importance
from gpuforest.tables.arrays import as_array, as_host_array, beside, device_of, on_host
from gpuforest.tables.columns import column_attributes
from gpuforest.tables.matrix import as_floats
from gpuforest.tables.schema import Schema
from gpuforest.tables.sources import open_source
from gpuforest.tables.vectors import read_weights
from gpuforest.variants.feature_weighted import (
    BY_FEATURE,
    FeatureWeightedForestClassifier,
    read_by_feature,
)

_GROWTH = 1.125  # from one prefix to the next; up to 16 features, that is every one
_ROUNDING = 1 + 1e-12  # three costs of 0.1 fit a budget of 0.3


class CostCurve(NamedTuple):
    """The forests on the first few features of `ranking_`. All are (n_prefixes,)."""

    n_features: Array  # rising
    costs: Array  # their total
    errors: Array  # the out-of-bag error rate


class _CostedForest(FeatureWeightedForestClassifier):
    _weights_name: ClassVar[str] = "feature_costs"


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    ranking_: Array
    importances_: Array
    curve_: CostCurve
    n_features_: int


@documented
@dataclass(eq=False, repr=False)
class FeatureCostSelector(_FittedAttributes, SelectorMixin, TreeModel):
    """Selects cheap features that predict a class about as well as all of them do.

    After Zhou, Zhou and Li (2016), "Cost-sensitive Feature Selection Using Random Forest". Nodes
    draw a feature with a chance in inverse proportion to its cost. The rest is our reconstruction:
    that forest's out-of-bag permutation importance ranks the features, and a plain forest is fitted
    on each of some growing prefixes of the ranking. Their errors are optimistic, since the same
    rows chose the ranking: cross-validate a pipeline to measure the selection.

    A fit sets `ranking_`, the features from best to worst; `importances_`; `curve_`, with the
    `n_features`, `costs` and `errors` of the prefixes; and `n_features_` and `cost_` of the chosen.

    >>> x = np.random.default_rng(0).normal(size=200)
    >>> selector = FeatureCostSelector(feature_costs=[100, 1]).fit(np.c_[x, x], x > 0)
    >>> selector.get_support().tolist()
    [False, True]
    """

    feature_costs: Any = None
    exponent: float = 1.0
    tol: float = 0.01
    budget: float | None = None
    n_estimators: int = 100
    max_features: float | str | None = "sqrt"
    max_depth: int | None = None
    min_samples_leaf: float = 1

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "feature_costs": Parameter(
            BY_FEATURE | NONE, "The positive cost of acquiring each feature. None is 1 for each."
        ),
        "exponent": Parameter(
            numbers("[0, inf)"), "A feature is drawn by its cost to minus this power; 0 is evenly."
        ),
        "tol": Parameter(
            numbers("[0, 1]"),
            "Without a budget, take the cheapest prefix whose error is within this of the best.",
        ),
        "budget": Parameter(
            numbers("(0, inf)") | NONE,
            "The most that the features may cost together; the best prefix within it is taken. "
            "Features that exceed it alone are ranked last.",
        ),
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def cost_(self) -> float:
        """The total cost of the selected features."""
        _ = self._forest  # raises if there is no fit
        return float(self.curve_.costs[self.curve_.n_features == self.n_features_][0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Rank and select. If this fails or is interrupted, the estimator stays as it was.

        The arguments are those of `RandomForestClassifier.fit`.
        """
        check_parameters(self)
        source, seed = open_source(X), seed_of(self.random_state)
        rows = rows_with_weight(read_weights(sample_weight, source.shape[0]))
        if (source.shape[0] if rows is None else len(rows)) == 1:
            raise ValueError("X has 1 sample with weight, and so no row to leave out of bag.")
        schema, matrix = self._learn_table(X, source, rows)
        matrix, costs = as_floats(matrix), self._costs(schema)
        limit = math.inf if self.budget is None else self.budget * _ROUNDING

        def fitted(cls: type, features: Array, **own: Any) -> tuple[Any, Array, Any]:
            with device_of(matrix):
                part = matrix[:, beside(features, matrix)]
            marked = np.flatnonzero(np.isin(features, schema.categorical))
            model = cls(**self._of_forests(seed), categorical_features=marked, **own)
            return model.fit(part, y, sample_weight, groups=groups), part, y

        chances = np.maximum((costs.min() / costs) ** self.exponent, 1e-300)
        own: dict[str, Any] = {"feature_weights": chances * (costs <= limit)}
        ranker, *data = fitted(_CostedForest, np.arange(len(costs)), **own)
        importances = on_host(oob_permutation_importance(ranker, *data).importances_mean)
        ranking = np.lexsort((costs, -importances, costs > limit))
        totals = np.cumsum(costs[ranking])
        sizes, errors = _prefixes(len(costs), int(np.count_nonzero(totals <= limit))), []
        with progress_bar(len(sizes) * self.n_estimators, self.verbose) as on_progress:
            for size in sizes:
                errors.append(float(oob_curve(*fitted(RandomForestClassifier, ranking[:size]))[-1]))
                on_progress(self.n_estimators)
        curve = CostCurve(sizes, totals[sizes - 1], np.array(errors))
        own = {"ranking_": ranking, "importances_": importances, "curve_": curve}
        own |= {"n_features_": self._chosen(curve, limit), "device_": ranker.device_}
        self._set_fitted(Fitted(ranker._forest, seed), own | column_attributes(schema))
        return self

    def transform(self, X: Any) -> Any:
        """The selected columns, in their order in X. A frame stays one, with its types."""
        self._checked(X)
        features = self.get_support(indices=True)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return frame[:, features.tolist()].to_native()
        X = X.tocsr() if issparse(X) else as_array(X, "X")
        with device_of(X):
            return X[:, beside(features, X)]

    def inverse_transform(self, X: Any) -> Any:
        """The selected columns back in their places, with zeros in the others, on the host."""
        features, X = self.get_support(indices=True), X if issparse(X) else as_host_array(X, "X")
        if issparse(X):
            return super().inverse_transform(X)
        if X.ndim != 2 or X.shape[1] != len(features):
            raise ValueError(f"X needs the {len(features)} selected columns, but is {X.shape}.")
        whole = np.zeros((len(X), self.n_features_in_), dtype=X.dtype)
        whole[:, features] = X
        return whole

    def _get_support_mask(self) -> Array:
        n_features = self._forest.n_features
        return np.isin(np.arange(n_features), self.ranking_[: self.n_features_])

    def _costs(self, schema: Schema) -> Array:
        costs = np.ones(len(schema.columns))
        if self.feature_costs is not None:
            costs = read_by_feature(self.feature_costs, "feature_costs", schema)
        if not costs.all():
            raise ValueError(
                f"feature_costs must be positive. {schema.label(int(costs.argmin()))} has 0; give "
                "a free feature a small cost."
            )
        if self.budget is not None and self.budget * _ROUNDING < costs.min():
            raise ValueError(f"budget={self.budget} buys nothing: the least cost is {costs.min()}.")
        return costs

    def _of_forests(self, seed: int) -> dict[str, Any]:
        names = (
            "n_estimators",
            "max_features",
            "max_depth",
            "min_samples_leaf",
            "device",
            "backend",
            "n_jobs",
        )
        return {name: getattr(self, name) for name in names} | {"random_state": seed}

    def _chosen(self, curve: CostCurve, limit: float) -> int:
        errors = np.where(curve.costs <= limit, curve.errors, np.inf)
        tolerance = self.tol if self.budget is None else 0.0
        return int(curve.n_features[np.argmax(errors <= (errors.min() + tolerance) * _ROUNDING)])


def _prefixes(n_features: int, n_affordable: int) -> Array:
    sizes = [1]
    while sizes[-1] < n_features:
        sizes.append(min(max(sizes[-1] + 1, int(sizes[-1] * _GROWTH)), n_features))
    return np.union1d(sizes, [n_affordable])
