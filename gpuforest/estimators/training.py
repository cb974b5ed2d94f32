"""From y and the weights to the rows that trees learn from, and a plan for growing them.

Rows of zero weight are dropped here, and so are classes with no other rows. The engine then does
exactly what it would do had they never been passed.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.core.fixed_point import MAX_TREE_ROWS, MAX_TREE_WEIGHT
from gpuforest.core.forest import Forest
from gpuforest.core.records import Rules, Target
from gpuforest.engine.edit import relabelled
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import AllRows, Bootstrap, GroupBootstrap, RowSampler
from gpuforest.engine.target import class_target, real_target, unit_of, unit_weights
from gpuforest.estimators.class_weights import check_products, weigh_classes
from gpuforest.estimators.rules import count_of
from gpuforest.tables.groups import by_first_appearance

MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Training:
    """The rows that have weight. All arrays are on the host."""

    y: Array  # (n_passed,) or (n_passed, n_targets); the labels or targets of all rows
    rows: Array | None  # (n_rows,) int64; which were kept, or None for all
    target: Target  # without weights
    weights: Array | None  # (n_rows,) positive
    classes: Any = None  # every class passed, sorted; a list of those for several outputs
    kept_labels: Array | None = None  # (target.n_classes,) their places in `classes`; None for all
    class_weights: Array | None = None  # (target.n_classes,) positive
    groups: Array | None = None  # (n_rows,) int32 from 0 without gaps; a bootstrap draws them whole

    @property
    def n_rows(self) -> int:
        return len(self.y if self.rows is None else self.rows)

    @property
    def outputs(self) -> list[Array]:
        """The classes of each output; none for a regression."""
        if self.classes is None:
            return []
        return self.classes if isinstance(self.classes, list) else [self.classes]


def regression(y: Array, weights: Array | None) -> Training:
    rows = rows_with_weight(weights)
    return Training(y, rows, real_target(kept(y, rows)), kept(weights, rows))


def classification(
    classes: Array | list[Array],
    labels: Array,
    weights: Array | None,
    class_weight: Any,
    balances_rows: bool = False,
) -> Training:
    """With several outputs, `classes` has those of each and `labels` a column for each.

    "balanced" evens out the classes' weights, or with `balances_rows` their numbers of rows.
    """
    outputs = classes if isinstance(classes, list) else [classes]
    first_label = np.cumsum([0, *map(len, outputs)])
    amounts = weights > 0 if balances_rows and weights is not None else weights
    class_weights = weigh_classes(class_weight, outputs, labels, amounts)
    joined = labels if labels.ndim == 1 else labels + first_label[:-1]
    if class_weights is None or class_weights.all():
        rows = rows_with_weight(weights)
    else:
        has_weight = (class_weights > 0)[joined].reshape(len(labels), -1).all(axis=1)
        rows = rows_with_weight(has_weight * (1 if weights is None else weights))

    joined, is_kept, kept_labels = kept(joined, rows), np.ones(first_label[-1], dtype=bool), None
    if rows is not None:
        if not len(rows):
            raise ValueError("class_weight leaves every row with zero weight, and nothing to fit.")
        is_kept = np.bincount(joined.ravel(), minlength=len(is_kept)) > 0
        if not is_kept.all():
            kept_labels, joined = np.flatnonzero(is_kept), (np.cumsum(is_kept) - 1)[joined]
    target = class_target(joined, int(is_kept.sum()))
    if len(outputs) > 1:
        counts = np.add.reduceat(is_kept, first_label[:-1], dtype=np.int64)
        target = target._replace(class_counts=tuple(counts.tolist()))

    class_weights = kept(class_weights, kept_labels)
    if class_weights is not None and np.all(class_weights == 1):
        class_weights = None
    return Training(labels, rows, target, kept(weights, rows), classes, kept_labels, class_weights)


def with_groups(training: Training, groups: Array | None) -> Training:
    """From the groups of all rows passed."""
    if groups is None:
        return training
    if training.rows is not None:
        groups = by_first_appearance(groups[training.rows])
    if not groups.any():
        raise ValueError(
            "groups puts every row that has weight into one group, so every tree would draw the "
            "same rows. Pass two groups or more, or groups=None."
        )
    return replace(training, groups=groups)


def with_every_class(forest: Forest, training: Training) -> Forest:
    """The grown trees, told of the classes that had no rows with weight."""
    if training.kept_labels is None:
        return forest
    counts = tuple(map(len, training.outputs))
    forest = relabelled(forest, training.kept_labels, sum(counts))
    return forest if len(counts) == 1 else forest.replaced(class_counts=counts)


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
    class_weights, products = training.class_weights, None
    if class_weights is not None and target.class_counts:
        # A row weighs the product over its outputs. Taken here, it needs no unit per output.
        with np.errstate(over="ignore"):
            products = class_weights[target.y].prod(axis=1)
        class_weights = None
        check_products(products, weights if n_draws is None else None, n_draws or n_rows)

    sampler: RowSampler
    row_weights = products
    if n_draws is not None and training.groups is not None:
        sampler, shares = _group_bootstrap(training.groups, n_draws, weights)
        weights = None
        if shares is not None:
            row_weights = shares if products is None else shares * products
    elif n_draws is not None:
        sampler, weights = Bootstrap(n_rows, n_draws, weights), None
    elif weights is None or _are_counts(weights):
        sampler = AllRows(n_rows, counts=weights)
    else:
        sampler, row_weights = AllRows(n_rows), weights if products is None else weights * products
    if row_weights is not None:
        unit = unit_of(row_weights)
        target = target._replace(row_weights=unit_weights(row_weights, unit), weight_unit=unit)

    if class_weights is not None:
        check_products(class_weights, weights, n_draws or n_rows)
        unit = unit_of(class_weights)
        class_weights = unit_weights(class_weights, unit)
        target = target._replace(weight_unit=target.weight_unit * unit)
    return Plan(target, rules, sampler, seed, class_weights, balance_each_tree)


def _group_bootstrap(
    groups: Array, n_draws: int, weights: Array | None
) -> tuple[GroupBootstrap, Array | None]:
    """And what each row weighs in the sums: what its group's chance leaves of its weight."""
    sampler = GroupBootstrap(groups, n_draws, weights)
    check_tree_size(sampler.n_entries, None)
    if sampler.most_rows > MAX_TREE_WEIGHT:
        raise ValueError(
            f"With these groups a tree could draw {sampler.most_rows:,} rows, but takes at most "
            f"{MAX_TREE_WEIGHT:,}. Lower max_samples."
        )
    shares = (
        None if weights is None or sampler.chances is None else weights / sampler.chances[groups]
    )
    return sampler, None if shares is None or np.all(shares == 1) else shares


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but a fit takes at most {MAX_ROWS:,}.")


def check_sum_of_trees(target: Target, n_trees: int) -> None:
    limit = sys.float_info.max / n_trees * (1 - (n_trees - 1) * sys.float_info.epsilon)
    may_exceed = 2 * target.unit > limit
    if may_exceed and (largest := np.abs(target.y).max() * target.unit) > limit:
        raise ValueError(
            f"y is as large as {largest:.4g}, but float64 can add up {n_trees} trees only if "
            f"it stays within {limit:.4g}. Scale y down."
        )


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
