"""The number that explanations are about: the last in each model that is still a sum of trees."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.edit import with_hard_votes
from gpuforest.engine.isolation import typical_path_length
from gpuforest.engine.predict import mean_prediction
from gpuforest.engine.shap_paths import SumOfTrees
from gpuforest.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuforest.estimators.base import TreeModel, require_two_way_splits
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.estimators.isolation_forest import IsolationForest


class Score(NamedTuple):
    """The `outputs` of a sum of trees, plus a constant."""

    name: str
    trees: SumOfTrees
    is_single: bool  # users get no axis of outputs
    predict: Callable[[Array], Array]  # of the engine's matrix, but perhaps without the constant
    constant: Any = 0.0
    outputs: slice = slice(None)
    # What a forest of some of the trees adds to `predict`, where all weigh alike.
    predict_part: Callable[[Forest, Array], Array] | None = None


def require_tree_model(model: Any) -> None:
    if not isinstance(model, TreeModel):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"model must be one of gpuforest's estimators for tables, not {kind}.")


def voters_of(model: Any) -> Forest:
    """A fitted model's trees, with the leaves that its `voting` asks for."""
    return model._voters(model._forest) if isinstance(model, AveragingForest) else model._forest


def forest_of(model: Any, caller: str) -> Forest:
    """The trees of a fitted model that predicts by them alone."""
    kind = type(model).__name__
    require_tree_model(model)
    require_two_way_splits(model, caller)
    forest: Forest | None = model._forest
    if not hasattr(model, "predict"):
        raise TypeError(f"{caller} explains predictions, and {kind} makes none.")
    if forest is None:
        member = type(vars(model)["estimator_"]).__name__
        raise ValueError(
            f"{caller} needs members that are single gpuforest trees, but this {kind} holds "
            f"{member}. Fit it with estimator=None or with one of gpuforest's trees."
        )
    if isinstance(model, GradientBoosting) and model._history.constant is None:
        raise ValueError(
            f"{caller} explains trees, but this {kind} adds them to what its "
            f"{type(model.init_).__name__} predicts. Fit it with init=None or init='zero'."
        )
    return forest


def score_of(model: Any, caller: str) -> Score:
    forest = forest_of(model, caller)
    if isinstance(model, AdaBoostRegressor):
        raise TypeError(
            f"{caller} needs a sum of trees, but AdaBoostRegressor predicts their weighted median. "
            "Explain one of its `estimators_`, or use GradientBoostingRegressor."
        )
    if isinstance(model, AdaBoostClassifier):
        return _lead_in_the_vote(model, forest)
    if isinstance(model, GradientBoosting):
        return _raw_score(model, forest)
    if isinstance(model, IsolationForest):
        # A leaf holds minus its path length, in units of the typical one.
        unit = -float(typical_path_length(np.array(model.max_samples_)))
        return _mean(model, forest, "path length", unit)
    if hasattr(model, "tree_weights_"):
        trees = _one_series(voters_of(model), model.tree_weights_)
        return Score(
            "mean", trees, False, lambda X: model._walk_matrix(model._mean_vote, forest, X)
        )
    return _mean(model, voters_of(model))


def _one_series(forest: Forest, factor: Array) -> SumOfTrees:
    return SumOfTrees(forest, factor, np.zeros(forest.n_trees, dtype=np.int64))


def _mean(model: Any, forest: Forest, name: str = "mean", unit: float = 1.0) -> Score:
    def predict(part: Forest, X: Array) -> Array:
        return model._walk_matrix(mean_prediction, part, X) * (part.n_trees / forest.n_trees * unit)

    return Score(
        name,
        _one_series(forest, np.full(forest.n_trees, unit / forest.n_trees)),
        forest.n_outputs == 1 and not is_classifier(model),
        partial(predict, forest),
        predict_part=predict,
    )


def _lead_in_the_vote(model: Any, forest: Forest) -> Score:
    """`decision_function`: with shares v of the vote, (K v - 1) / (K - 1), or for two 4 v - 2."""
    n_classes, voters = (
        model.n_classes_,
        forest.cached("hard votes", lambda: with_hard_votes(forest)),
    )
    constant = -2.0 if n_classes == 2 else -1 / (n_classes - 1) if n_classes > 1 else 0.0
    return Score(
        "lead",
        _one_series(voters, -constant * n_classes * model._shares),
        n_classes == 2,
        lambda X: model._decision(model._totals(model._voting_forest(), X)[:, :-1]),
        constant,
        slice(1 if n_classes == 2 else 0, None),
    )


def _raw_score(model: Any, forest: Forest) -> Score:
    _, _, start, stages = model._history
    n_series = len(start)
    rates, outputs = np.tile(stages[:, 0], n_series), np.repeat(np.arange(n_series), len(stages))
    return Score(
        "raw",
        SumOfTrees(forest, rates, outputs),
        n_series == 1,
        lambda X: model._totals(model._shrunk_forest(), X, n_series),
        start[:, 0],
    )
