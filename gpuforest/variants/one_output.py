"""What the forests that resample or reweight have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.engine.devices import readable_by
from gpuforest.engine.predict import mean_prediction
from gpuforest.estimators import training as trainings
from gpuforest.estimators.forest import ForestClassifier
from gpuforest.estimators.parameters import (
    BOOLEANS,
    CLASS_WEIGHTS,
    NONE,
    PARAMETERS,
    Parameter,
    Values,
)
from gpuforest.estimators.supervised import Job
from gpuforest.estimators.training import Training, kept
from gpuforest.estimators.tree import DecisionTreeClassifier, SingleTree
from gpuforest.tables.arrays import on_host, take_rows
from gpuforest.tables.groups import by_first_appearance

N_FOLDS = 5

ALWAYS_BOOTSTRAPS = Parameter(
    Values(("True",), lambda x: BOOLEANS.accepts(x) and bool(x)),
    "The method rests on each tree drawing its own rows.",
)
LISTED_CLASS_WEIGHTS = Parameter(
    CLASS_WEIGHTS | NONE,
    "A further weight for each class in the criterion and the leaves. There is no 'balanced', "
    "since the method itself favours the rare or costly classes, which would then count twice.",
)
CROSS_FITTED_SCORE = Parameter(
    PARAMETERS["oob_score"].values,
    f"Whether to predict and score each training row with trees that its label had no part in. "
    f"Those are extra trees, of {N_FOLDS} fits that each leave a fold of the rows out, which take "
    "about 1.5 times as long as the forest itself. A callable `metric(y_true, y_pred)` replaces "
    "accuracy; it gets classes as their places in `classes_`.",
)


@dataclass(eq=False, repr=False, kw_only=True)
class OneOutputForest(ForestClassifier):
    """A random forest for one column of classes."""

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeClassifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        training = super()._read_training(y, n_rows, weights)
        if training.y.ndim > 1:
            raise ValueError(
                f"{type(self).__name__} takes one column of classes, but y has "
                f"{training.y.shape[1]}. Fit one model for each."
            )
        return training

    def _part_of(self, training: Training, is_kept: Array) -> Training:
        """As if the others of the rows with weight had none."""
        weights = np.zeros(len(training.y))
        rows = kept(np.arange(len(weights)), training.rows)[is_kept]
        weights[rows] = 1.0 if training.weights is None else training.weights[is_kept]
        class_weight = None if self._balances_each_tree else self.class_weight
        part = trainings.classification(training.classes, training.y, weights, class_weight)
        groups = None if training.groups is None else by_first_appearance(training.groups[is_kept])
        return replace(
            part, groups=groups, weights=None if training.weights is None else part.weights
        )

    def _cross_fitted(
        self, job: Job, whole: Training, part_of: Callable[[Array], Training]
    ) -> Array:
        """Like `_predict_out_of_bag`, for a method whose trees all depend on every row's label.

        Each fold is predicted by a fit on `part_of(the other rows)`, of as many trees as would
        have left a row out of their bags.
        """
        backend, X = job.backend, readable_by(job.backend, job.matrix)
        trees = range(math.ceil(job.forest.n_trees * math.exp(-1)))
        fold_keys = keys.derive(keys.tree_keys(job.plan.seed, -1, 0), np.arange(N_FOLDS + 1))
        folds, rows = _folds(whole, fold_keys[-1:]), kept(np.arange(len(whole.y)), whole.rows)
        predicted = np.full((len(whole.y), len(whole.classes)), np.nan)
        if len(weightless := np.delete(np.arange(len(whole.y)), rows)):
            predicted[weightless] = on_host(
                self._mean_vote(backend, job.forest, take_rows(X, weightless))
            )
        for fold in range(folds.max() + 1 if folds.any() else 0):
            part, held_out = part_of(folds != fold), rows[folds == fold]
            n_draws = self._n_draws(part.n_rows)
            plan = self._plan(part, job.schema, X.shape[1], int(fold_keys[fold]), n_draws)
            forest = self._grow(backend, take_rows(X, part.rows), plan, trees)
            voters = self._voters(trainings.with_every_class(forest, part))
            predicted[held_out] = on_host(mean_prediction(backend, voters, take_rows(X, held_out)))
        return predicted


def _folds(training: Training, key: Array) -> Array:
    """The fold of each row with weight. Groups stay whole; otherwise classes are spread evenly."""
    groups = training.groups
    labels = training.target.y if groups is None else np.zeros(groups.max() + 1)
    folds = np.empty(len(labels), dtype=np.int64)
    places = np.arange(len(labels))
    folds[np.lexsort((keys.derive(key, places), labels))] = places % N_FOLDS
    return kept(folds, groups)
