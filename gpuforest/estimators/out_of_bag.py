"""Predict and score the training rows with the trees that did not draw them."""

import warnings
from collections.abc import Callable

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.devices import readable_by, walker_after
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import mean_prediction, out_of_bag_prediction
from gpuforest.engine.sampling import CountingSampler
from gpuforest.estimators.training import Training, kept
from gpuforest.tables.arrays import on_host
from gpuforest.tables.matrix import view_rows


def predict_out_of_bag(
    backend: Backend, forest: Forest, X: Array, training: Training, plan: Plan
) -> Array:
    """(n_passed, n_outputs) on the host; NaN for a row that every tree drew."""
    assert isinstance(plan.sampler, CountingSampler)
    return predict_kept_out_of_bag(backend, forest, X, training.rows, plan.sampler, plan.seed)


def predict_kept_out_of_bag(
    backend: Backend,
    forest: Forest,
    X: Array,
    rows: Array | None,
    sampler: CountingSampler,
    seed: int,
    most_counts: int | None = None,
) -> Array:
    """The sampler draws from `rows`, or with None from all. Every tree predicts the other rows."""
    X, backend = readable_by(backend, X), walker_after(backend, X, forest)
    of_kept = out_of_bag_prediction(backend, forest, view_rows(X, rows), sampler, seed, most_counts)
    if rows is None:
        return of_kept
    dropped = np.delete(np.arange(X.shape[0]), rows)
    predicted = np.empty((X.shape[0], forest.n_outputs))
    predicted[rows] = of_kept
    predicted[dropped] = on_host(mean_prediction(backend, forest, view_rows(X, dropped)))
    return predicted


def score_out_of_bag(
    predicted: Array, training: Training, metric: Callable[[Array, Array], float]
) -> float:
    """`metric(y, predicted)` over the rows that have weight and a prediction."""
    y, predicted = kept(training.y, training.rows), kept(predicted, training.rows)
    is_known = ~np.isnan(predicted[:, 0])
    if is_known.all():
        return metric(y, predicted)
    warnings.warn(
        f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~is_known)} of "
        f"the {len(y)} rows. Their predictions are NaN and oob_score_ leaves them out. More "
        "trees would cover them.",
        stacklevel=2,
    )
    return metric(y[is_known], predicted[is_known]) if is_known.any() else np.nan
