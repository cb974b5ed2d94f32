"""The form of a `Forest`. Reading checks all that the kernels, which check nothing, rely on."""

import math
from typing import Any

import numpy as np

from gpuforest.core import packing
from gpuforest.core.categories import ordered_features
from gpuforest.core.elementwise import Array
from gpuforest.core.fixed_point import MAX_TREE_ROWS
from gpuforest.core.forest import (
    Branches,
    ClassLeaves,
    Combinations,
    Forest,
    LevelOrders,
    MeanLeaves,
    Scaling,
    Stated,
)
from gpuforest.io.model_file.forms import (
    COUNT,
    FLOATS,
    Field,
    Form,
    Place,
    array,
    choice,
    converted,
    list_of,
    optional,
    record,
    where,
)

_INTEGERS = "int8 int16 int32"
_AMOUNTS = f"{_INTEGERS} float64"


def _packed(dtypes: str, *n_axes: int) -> Form:
    parts = record(packing.Packed, small=array("uint8", *n_axes), large=array(dtypes))
    either = choice(packed=(packing.Packed, parts), plain=(np.ndarray, array(dtypes, *n_axes)))
    return converted(either, packing.pack, packing.unpack)


def _from(lowest: float, form: Form) -> Form:
    # The minimum of anything with NaN is NaN.
    return where(
        form, lambda x: not x.size or x.min() >= lowest, f"holds NaN or less than {lowest}"
    )


def _finite(form: Form) -> Form:
    return where(form, lambda x: x.max(initial=0) < np.inf, "holds infinity")


_COUNTS = _from(1, _packed(_INTEGERS))
_PLACES = _from(0, _packed(_INTEGERS))
_WEIGHTS = _finite(_from(0, _packed(_AMOUNTS)))
_SPLITS = record(
    dict,
    feature=_PLACES,
    threshold=_from(-np.inf, FLOATS),
    missing_left=array("uint8"),
    n_left=_packed(_INTEGERS),
    n_right=_packed(_INTEGERS),
    gain=_from(-np.inf, array("float32")),
)
_CLASS_LEAVES = record(ClassLeaves, n_rows=_COUNTS, n_cells=_COUNTS, label=_PLACES, weight=_WEIGHTS)
_MEAN_LEAVES = record(
    MeanLeaves,
    n_rows=_COUNTS,
    weight=_WEIGHTS,
    mean=_from(-np.inf, array("float64", 1, 2)),
    deviation=_from(0, _packed(_AMOUNTS, 1, 2)),
)
_LEVEL_ORDERS = record(
    LevelOrders,
    n_levels=_from(0, array("int32")),
    key=array("int64", 2),
    is_stored=converted(array("uint8", 2), lambda x: x.view(np.uint8), lambda x: x != 0),
    ranks=_PLACES,
)
_COMBINATIONS = record(
    Combinations,
    feature=_from(0, array(_INTEGERS, 2)),
    coefficient=where(array("float32", 2), lambda x: np.isfinite(x).all(), "is not finite"),
)
_SCALING = record(
    Scaling,
    centre=where(FLOATS, lambda x: np.isfinite(x).all(), "is not finite"),
    factor=_finite(_from(math.ulp(0), FLOATS)),
)
_STORED = record(
    dict,
    n_features=COUNT,
    n_outputs=COUNT,
    class_counts=list_of(COUNT, tuple),
    n_leaves=_from(1, array("int64")),
    gain_exponent=array("int32"),
    splits=Field("branches", _SPLITS),
    leaves=choice(classes=(ClassLeaves, _CLASS_LEAVES), means=(MeanLeaves, _MEAN_LEAVES)),
    stated=optional(
        record(Stated, value=array("float64", 2), impurity=FLOATS, leaf_impurity=FLOATS)
    ),
    level_orders=optional(_LEVEL_ORDERS),
    combinations=Field("combinations", _COMBINATIONS, may_be_absent=True),
    scaling=Field("scaling", _SCALING, may_be_absent=True),
)


def _write(forest: Forest, at: Place) -> Any:
    parts = forest.on_host()._fields()
    if forest.combinations is None:
        del parts["combinations"], parts["scaling"]
    splits, leaf_start = parts["branches"]._asdict(), parts.pop("leaf_start")
    splits["n_left"], splits["n_right"] = packing.leaves_by_side(splits.pop("children"), leaf_start)
    splits["missing_left"] = np.packbits(splits["missing_left"])
    return _STORED.write(parts | {"branches": splits, "n_leaves": np.diff(leaf_start)}, at)


def _read(data: Any, at: Place) -> Forest:
    parts = _STORED.read(data, at)
    n_leaves = parts.pop("n_leaves")
    at.require(len(n_leaves) == len(parts["gain_exponent"]) > 0, "miscounts its trees")
    at.require(n_leaves.max() <= MAX_TREE_ROWS, "has too large a tree")
    leaf_start = np.concatenate([[0], np.cumsum(n_leaves)])
    parts["branches"] = _branches(parts["branches"], leaf_start, at / "splits")
    forest = Forest(leaf_start=leaf_start, **parts)
    at.require(forest.branches.feature.max(initial=0) < forest.n_features, "lacks a feature")
    check_leaves = _check_cells if isinstance(forest.leaves, ClassLeaves) else _check_means
    check_leaves(forest, at / "leaves")
    if forest.stated is not None:
        n_splits = len(forest.branches.feature)
        shapes = [(n_splits, forest.n_outputs), (n_splits,), (forest.n_leaves,)]
        (at / "stated").require([x.shape for x in forest.stated] == shapes, "miscounts the nodes")
    if forest.level_orders is not None:
        _check_orders(forest, forest.level_orders, at / "level_orders")
    if forest.combinations is not None or forest.scaling is not None:
        _check_combinations(forest, at / "combinations")
    return forest


def _check_combinations(forest: Forest, at: Place) -> None:
    if forest.combinations is None or forest.scaling is None:
        at.fail("must come with a scaling")
    feature, coefficient = forest.combinations
    is_complete = feature.shape == coefficient.shape and len(feature) == len(forest.branches.gain)
    at.require(is_complete and feature.shape[1] > 0, "miscount their terms")
    at.require(feature.max(initial=0) < forest.n_features, "lack a feature")
    at.require({len(x) for x in forest.scaling} == {forest.n_features}, "miscount the features")


def _branches(splits: dict[str, Array], leaf_start: Array, at: Place) -> Branches:
    n_splits, bits = int(leaf_start[-1]) - len(leaf_start) + 1, splits.pop("missing_left")
    is_complete = all(len(column) == n_splits for column in splits.values())
    at.require(is_complete and len(bits) == -(-n_splits // 8), f"must be {n_splits} in number")
    try:
        children = packing.children_from(splits.pop("n_left"), splits.pop("n_right"), leaf_start)
    except ValueError:
        at.fail("do not form trees")
    missing_left = np.unpackbits(bits, count=n_splits).view(bool)
    return Branches(missing_left=missing_left, children=children, **splits)


def _check_means(forest: Forest, at: Place) -> None:
    one = (forest.n_leaves,)
    each = one if forest.n_outputs == 1 else (*one, forest.n_outputs)
    at.require([x.shape for x in forest.leaves] == [one, one, each, each], "are miscounted")
    at.require(not forest.class_counts, "must hold classes")


def _check_cells(forest: Forest, at: Place) -> None:
    (n_rows, n_cells, label, weight), counts = forest.leaves, forest.class_counts
    at.require(len(n_rows) == len(n_cells) == forest.n_leaves, "are miscounted")
    at.require(n_cells.sum(dtype=np.int64) == len(label) == len(weight), "miscount their cells")
    at.require(label.max() < forest.n_outputs, "hold a class that the model lacks")
    is_split_up = not counts or (len(counts) > 1 and sum(counts) == forest.n_outputs)
    at.require(is_split_up, "miscount the classes of the outputs")
    has_zeros = weight.min() == 0
    if len(label) == len(n_cells) and not counts and not has_zeros:
        return  # one cell in each leaf
    opens = np.zeros(len(label), dtype=bool)
    opens[np.cumsum(n_cells, dtype=np.int64) - n_cells] = True
    at.require(np.all(opens[1:] | (label[1:] > label[:-1])), "list their classes out of order")
    if counts:
        output = np.searchsorted(np.cumsum(counts), label, side="right")
        opens[1:] |= output[1:] != output[:-1]
        at.require(np.count_nonzero(opens) == len(n_cells) * len(counts), "lack an output")
    if has_zeros:
        at.require(np.maximum.reduceat(weight, np.flatnonzero(opens)).all(), "weigh nothing")


def _check_orders(forest: Forest, orders: LevelOrders, at: Place) -> None:
    n_levels = orders.n_levels[ordered_features(orders.n_levels)].astype(np.int64)
    at.require(len(orders.n_levels) == forest.n_features, "miscount the features")
    shape = forest.n_trees, len(n_levels)
    at.require(orders.key.shape == orders.is_stored.shape == shape, "miscount the trees")
    sizes = np.broadcast_to(n_levels, shape)[orders.is_stored]
    at.require(sizes.sum() == len(orders.ranks), "miscount the levels")
    # Each order takes each of its ranks once. No rank is negative, so only the first order can fill
    # its own places, and so on for the next.
    places = np.repeat(np.cumsum(sizes) - sizes, sizes) + orders.ranks
    is_taken = np.zeros(len(places), dtype=bool)
    is_taken.put(places, True, mode="clip")
    at.require(is_taken.all() and places.max(initial=-1) < len(places), "are not orders")


FOREST = Form(_write, _read)
