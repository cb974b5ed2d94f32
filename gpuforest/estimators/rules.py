"""From checked parameters, some of them relative to the table's size, to the engine's numbers."""

import math
import sys
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuforest.core.codes import EXACT_BINS, SMALL_NODE_BINS
from gpuforest.core.criteria import (
    ABSOLUTE_ERROR,
    BINARY_GINI,
    ENTROPY,
    GINI,
    POISSON,
    SQUARED_ERROR,
    in_fit_units,
)
from gpuforest.core.elementwise import Array
from gpuforest.core.fixed_point import MAX_TREE_ROWS
from gpuforest.core.records import Rules, Target
from gpuforest.tables.arrays import as_host_array
from gpuforest.tables.schema import Schema

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "friedman_mse": SQUARED_ERROR,
    "absolute_error": ABSOLUTE_ERROR,
    "poisson": POISSON,
}
_MORE_THAN_ANY_TREE = MAX_TREE_ROWS + 1  # limits beyond this act alike, and this one fits int32


def rules_of(model: Any, target: Target, n_rows: int, n_features: int, random_cuts: bool) -> Rules:
    """The rules that the tree parameters of `model` set."""
    criterion = CRITERIA[model.criterion]
    min_rows_leaf = at_least(model.min_samples_leaf, n_rows)
    max_bins = EXACT_BINS if model.max_bins is None else int(model.max_bins)
    min_gain = in_fit_units(float(model.min_impurity_decrease), criterion, target.unit)
    is_binary = max(target.class_counts, default=target.n_classes) <= 2
    return Rules(
        criterion=BINARY_GINI if criterion == GINI and is_binary else criterion,
        max_features=n_candidates(model.max_features, n_features),
        max_bins=max_bins,
        random_cuts=random_cuts,
        max_depth=min(int(model.max_depth or _MORE_THAN_ANY_TREE), _MORE_THAN_ANY_TREE),
        min_rows_split=max(at_least(model.min_samples_split, n_rows), 2 * min_rows_leaf),
        min_rows_leaf=min_rows_leaf,
        min_weight_fraction=float(model.min_weight_fraction_leaf),
        min_gain_fraction=min_gain,
        small_node_bins=EXACT_BINS if max_bins == EXACT_BINS else min(SMALL_NODE_BINS, max_bins),
        n_split_candidates=int(getattr(model, "n_split_candidates", None) or 0),
    )


def monotonic_of(monotonic_cst: Any, schema: Schema, outputs: list[int]) -> Array | None:
    """`Target.monotonic`. `outputs` has the number of classes of each, or 0 for a quantity."""
    if monotonic_cst is None:
        return None
    if len(outputs) > 1:
        raise ValueError(f"monotonic_cst is for one output, but y has {len(outputs)} columns.")
    if outputs[0] > 2:
        raise ValueError(
            f"monotonic_cst is for the second of two classes, but y has {outputs[0]} classes."
        )
    signs, n_features = as_host_array(monotonic_cst, "monotonic_cst"), len(schema.columns)
    if signs.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst needs one sign for each of the {n_features} features of X, but has "
            f"the shape {signs.shape}."
        )
    if not (is_sign := np.isin(signs, (-1, 0, 1))).all():
        feature = int(np.argmin(is_sign))
        raise ValueError(
            f"monotonic_cst takes -1, 0 and 1, but feature {feature} has "
            f"{signs.tolist()[feature]!r}."
        )
    for feature in schema.categorical:
        if signs[feature]:
            raise ValueError(
                f"{schema.label(feature)} is categorical, so its levels have no order for "
                "monotonic_cst to follow. Give it 0, or make it an ordered category."
            )
    return signs.astype(np.int8) if signs.any() else None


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


def at_least(amount: float, n_rows: int) -> int:
    count = int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows)
    return min(count, _MORE_THAN_ANY_TREE)


def n_candidates(max_features: float | str | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return min(count_of(max_features, n_features), n_features)
