"""A command runs once, so array code ends a small job before the kernels would have loaded.

The result is the same either way.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any

from gpuforest.engine.devices import without_kernels
from gpuforest.estimators.adaboost_fit import AdaBoost
from gpuforest.estimators.gradient_boosting import GradientBoostingClassifier
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting

_SMALL_FIT = 1_000_000  # cells x trees
_SMALL_PREDICT = 3_000_000  # rows x trees
_CELLS_OF_A_ROUND = 3_000  # a tree that grows alone takes as long as one on so many, at least


def sparing_kernels_in_fit(model: Any, X: Any, y: Any) -> AbstractContextManager[None]:
    n_cells = math.prod(X.shape)
    if isinstance(model, AdaBoost | GradientBoosting):
        n_cells = max(n_cells, _CELLS_OF_A_ROUND)
    n_classes = len(set(y.tolist())) if isinstance(model, GradientBoostingClassifier) else 0
    n_trees = _n_members(model) * (n_classes if n_classes > 2 else 1)
    return without_kernels() if n_cells * n_trees <= _SMALL_FIT else nullcontext()


def sparing_kernels_in_predict(model: Any, n_rows: int) -> AbstractContextManager[None]:
    n_trees = _n_members(model) * getattr(model, "n_trees_per_iteration_", 1)
    return without_kernels() if n_rows * n_trees <= _SMALL_PREDICT else nullcontext()


def _n_members(model: Any) -> int:
    """With those of members that are ensembles. What is no count is left for `fit` to refuse."""
    counts = (x for name, x in model.get_params().items() if name.endswith("n_estimators"))
    return math.prod(int(count) for count in counts if isinstance(count, Integral))
