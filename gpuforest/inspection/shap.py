"""Exact SHAP values (Lundberg and others, 2020), by Gauss-Legendre quadrature."""

from typing import Any

from gpuforest.backends.protocol import Backend
from gpuforest.core.combinations import require_axis_splits
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.devices import predict_backend
from gpuforest.engine.shap import shapley_values
from gpuforest.inspection.scores import score_of
from gpuforest.tables.arrays import beside, device_of

_LEAVES_PER_WALK = 4  # explaining this many leaves takes about as long as walking down a tree


def shap_values(model: Any, X: Any) -> tuple[Array, Any]:
    """Each feature's part in each row's prediction, as `(values, base)`.

    `values` is (n_rows, n_features) float64 and `base` a float. With class shares or several
    outputs they are (n_rows, n_features, n_outputs) and (n_outputs,).
    `base + values.sum(axis=1)` is

    - `predict` or `predict_proba` of a tree, a forest or bagging, and for a quantile forest
      `predict(X, quantiles="mean")`;
    - `decision_function` of a boosted classifier, and `predict` of `GradientBoostingRegressor`;
    - the mean path length in an `IsolationForest`, so that anomalies have negative values.

    These are path-dependent values: where a feature is left out, a row takes both sides of its
    splits, in the proportions of the training weight. They are computed on the model's `device`,
    with its `n_jobs`, and are on the GPU if X is.
    """
    score = score_of(model, "shap_values")
    forest, matrix = score.trees.forest, model._checked(X)
    require_axis_splits(forest, "shap_values")
    cost = 1 + forest.n_leaves // forest.n_trees // _LEAVES_PER_WALK

    def explain(backend: Backend, forest: Forest, X: Array) -> tuple[Array, Array]:
        host = backend
        if backend.device_name != "cpu":
            host = predict_backend("cpu", model.backend, model.n_jobs, X, forest, cost)
        return shapley_values(backend, host, score.trees, X, score.name)

    values, base = model._walk_matrix(explain, forest, matrix, cost)
    values, base = (
        beside(values, matrix)[:, :, score.outputs],
        (base + score.constant)[score.outputs],
    )
    if not score.is_single:
        return values, beside(base, matrix)
    with device_of(values):
        single = values[:, :, 0] if values.flags.c_contiguous else values[:, :, 0].copy()
    return single, float(base[0])
