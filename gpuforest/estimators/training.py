"""From y and the weights to the rows that trees learn from, and a plan for growing them.

Rows of zero weight are dropped here, and so are classes with no other rows. The engine then does
exactly what it would do had they never been passed.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.fixed_point import MAX_TREE_ROWS, MAX_TREE_WEIGHT
from gpuforest.core.records import Rules, Target
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import AllRows, Bootstrap, RowSampler
from gpuforest.engine.target import class_target, real_target, unit_of, unit_weights
from gpuforest.estimators.rules import count_of

MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Training:
    """The rows that have weight. All arrays are on the host."""

    y: Array  # (n_passed,) the labels or targets of all rows, as passed
    rows: Array | None  # (n_rows,) int64; which were kept, or None for all
    target: Target  # without weights
    weights: Array | None  # (n_rows,) positive
    classes: Array | None = None  # every class passed, sorted
    kept_labels: Array | None = None  # (target.n_classes,) their places in `classes`; None for all
    class_weights: Array | None = None  # (target.n_classes,) positive

    @property
    def n_rows(self) -> int:
        return len(self.y if self.rows is None else self.rows)


def regression(y: Array, weights: Array | None) -> Training:
    rows = rows_with_weight(weights)
    return Training(y, rows, real_target(kept(y, rows)), kept(weights, rows))


def classification(
    classes: Array, labels: Array, weights: Array | None, class_weight: Any
) -> Training:
    """`class_weight` is a dict by class, "balanced" or None."""
    class_weights = _class_weights(class_weight, classes, labels, weights)
    if class_weights is None or class_weights.all():
        rows = rows_with_weight(weights)
    else:
        rows = rows_with_weight((class_weights[labels] > 0) * (1 if weights is None else weights))

    target, kept_labels = class_target(kept(labels, rows), len(classes)), None
    if rows is not None:
        if not len(rows):
            raise ValueError("class_weight leaves every row with zero weight, and nothing to fit.")
        is_kept = np.bincount(labels[rows], minlength=len(classes)) > 0
        if not is_kept.all():
            kept_labels = np.flatnonzero(is_kept)
            target = class_target((np.cumsum(is_kept) - 1)[labels[rows]], len(kept_labels))

    class_weights = kept(class_weights, kept_labels)
    if class_weights is not None and np.all(class_weights == 1):
        class_weights = None
    return Training(labels, rows, target, kept(weights, rows), classes, kept_labels, class_weights)


def rows_with_weight(weights: Array | None) -> Array | None:
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def kept(values: Array | None, places: Array | None) -> Any:
    return values if values is None or places is None else values[places]


def n_bootstrap_draws(max_samples: float | None, n_rows: int) -> int:
    n_draws = n_rows if max_samples is None else count_of(max_samples, n_rows)
    if n_draws == 1 < n_rows and not isinstance(max_samples, Integral):
        warnings.warn(
            f"max_samples={max_samples} of {n_rows} rows gives each tree a single row.",
            stacklevel=2,
        )
    return n_draws


def make_plan(
    training: Training,
    rules: Rules,
    seed: int,
    n_draws: int | None,
    balance_each_tree: bool = False,
) -> Plan:
    """With `n_draws`, weights are the chances of a bootstrap; with None they enter the sums."""
    target, weights, n_rows = training.target, training.weights, training.n_rows
    check_tree_size(n_rows, n_draws)
    sampler: RowSampler
    if n_draws is not None:
        sampler, weights = Bootstrap(n_rows, n_draws, weights), None
    elif weights is None or _are_counts(weights):
        sampler = AllRows(n_rows, counts=weights)
    else:
        sampler, unit = AllRows(n_rows), unit_of(weights)
        target = target._replace(row_weights=unit_weights(weights, unit), weight_unit=unit)

    class_weights = training.class_weights
    if class_weights is not None:
        _check_products(class_weights, weights, n_draws or n_rows)
        unit = unit_of(class_weights)
        class_weights = unit_weights(class_weights, unit)
        target = target._replace(weight_unit=target.weight_unit * unit)
    return Plan(target, rules, sampler, seed, class_weights, balance_each_tree)


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but a fit takes at most {MAX_ROWS:,}.")


def check_tree_size(n_rows: int, n_draws: int | None) -> None:
    if n_draws is not None and n_draws > MAX_TREE_WEIGHT:
        raise ValueError(
            f"max_samples asks for {n_draws:,} draws, but a tree takes at most {MAX_TREE_WEIGHT:,}."
        )
    n_distinct = min(n_rows, n_draws or n_rows)
    if n_distinct > MAX_TREE_ROWS:
        raise ValueError(
            f"A tree could get {n_distinct:,} distinct rows, but takes at most {MAX_TREE_ROWS:,}. "
            "Pass bootstrap=True with a max_samples below that."
        )


def _are_counts(weights: Array) -> bool:
    return bool(weights.sum() <= MAX_TREE_WEIGHT and np.all(np.floor(weights) == weights))


def _class_weights(
    class_weight: Any, classes: Array, labels: Array, weights: Array | None
) -> Array | None:
    if class_weight is None:
        return None
    if isinstance(class_weight, Mapping):
        return _listed_class_weights(class_weight, classes.tolist())
    totals = np.bincount(labels, weights, len(classes))
    with np.errstate(over="ignore"):  # refused by `_check_products`
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)


def _listed_class_weights(class_weight: Mapping[Any, Any], classes: list[Any]) -> Array:
    unlisted = [name for name in classes if name not in class_weight]
    # Either alone is fine: a class may go unlisted, and a fold may lack a listed one.
    if unlisted and len(classes) - len(unlisted) < len(class_weight):
        unknown = [name for name in class_weight if name not in classes]
        raise ValueError(
            f"The classes, {unlisted}, are not in class_weight, and its keys {unknown} are not "
            "classes of y."
        )
    for name, weight in class_weight.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"class_weight must be finite and not negative. Got {weight!r} for {name!r}."
            )
    return np.array([class_weight.get(name, 1.0) for name in classes], dtype=np.float64)


def _check_products(class_weights: Array, weights: Array | None, n_draws: int) -> None:
    lightest, total = (1, n_draws) if weights is None else (weights.min(), weights.sum())
    least, most = float(class_weights.min()), float(class_weights.max())
    if least * float(lightest) == 0 or most * float(total) == math.inf:
        raise ValueError(
            f"Class weights from {least:g} to {most:g} take the rows' weights beyond the range "
            "of float64. Bring class_weight and sample_weight closer to 1."
        )
