"""From checked parameters, some of them relative to the table's size, to the engine's numbers."""

import math
import sys
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuforest.core.codes import EXACT_BINS, SMALL_NODE_BINS
from gpuforest.core.criteria import BINARY_GINI, ENTROPY, GINI, SQUARED_ERROR
from gpuforest.core.fixed_point import MAX_TREE_ROWS
from gpuforest.core.records import Rules, Target

_CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "squared_error": SQUARED_ERROR}
_MORE_THAN_ANY_TREE = MAX_TREE_ROWS + 1  # limits beyond this act alike, and this one fits int32


def rules_of(model: Any, target: Target, n_rows: int, n_features: int, random_cuts: bool) -> Rules:
    """The rules that the tree parameters of `model` set."""
    criterion = _CRITERIA[model.criterion]
    min_rows_leaf = _at_least(model.min_samples_leaf, n_rows)
    max_bins = EXACT_BINS if model.max_bins is None else int(model.max_bins)
    min_gain = float(model.min_impurity_decrease) / target.unit / target.unit
    return Rules(
        criterion=BINARY_GINI if criterion == GINI and target.n_classes <= 2 else criterion,
        max_features=n_candidates(model.max_features, n_features),
        max_bins=max_bins,
        random_cuts=random_cuts,
        max_depth=min(int(model.max_depth or _MORE_THAN_ANY_TREE), _MORE_THAN_ANY_TREE),
        min_rows_split=max(_at_least(model.min_samples_split, n_rows), 2 * min_rows_leaf),
        min_rows_leaf=min_rows_leaf,
        min_weight_fraction=float(model.min_weight_fraction_leaf),
        min_gain_fraction=min_gain,
        small_node_bins=EXACT_BINS if max_bins == EXACT_BINS else min(SMALL_NODE_BINS, max_bins),
    )


def count_of(amount: float, total: int) -> int:
    """An int as it is; a float as a share of `total`, rounded down but to no less than 1."""
    if isinstance(amount, Integral):
        return int(amount)
    # 7 / 23 * 23 is a hair below 7.
    share = float(amount) * total * (1 + 2 * sys.float_info.epsilon)
    return max(1, int(min(share, sys.float_info.max)))


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def _at_least(amount: float, n_rows: int) -> int:
    count = int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows)
    return min(count, _MORE_THAN_ANY_TREE)


def n_candidates(max_features: float | str | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return min(count_of(max_features, n_features), n_features)
