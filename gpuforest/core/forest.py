"""The fitted trees.

Splits and leaves are stored apart, tree after tree. Within a tree, leaves are numbered from left
to right and splits in preorder, whatever grew them; a tree with n leaves has n - 1 splits.

            split 0
           /       \\              children = [[1, ~2], [~0, ~1]]
       split 1    leaf 2
       /     \\
    leaf 0  leaf 1

The comments give each array's full type. On the host, arrays are held in the narrowest type that
keeps their values, so convert them before doing arithmetic.
"""

import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuforest.core import packing
from gpuforest.core.elementwise import Array

Cached = TypeVar("Cached")


class Branches(NamedTuple):
    """The splits. A row goes left if `x <= threshold`; for a category, x is its rank."""

    feature: Array  # (n_splits,) int32
    threshold: Array  # (n_splits,) float64
    missing_left: Array  # (n_splits,) bool
    children: Array  # (n_splits, 2) int32; a split of the same tree, or ~leaf
    gain: Array  # (n_splits,) float32; fall in weight * impurity, in the fit's own units


class ClassLeaves(NamedTuple):
    """Leaves of a classifier. Each has one *cell* per class present, by rising label.

    With several outputs, labels run through the classes of one output after another (see
    `Forest.class_counts`). The cells of *each* output then add up to the leaf's weight.
    """

    n_rows: Array  # (n_leaves,) int32; distinct training rows
    n_cells: Array  # (n_leaves,) int32
    label: Array  # (n_cells,) int32
    weight: Array  # (n_cells,) float64


class MeanLeaves(NamedTuple):
    """Leaves of a regressor. With several outputs, the last two are (n_leaves, n_targets)."""

    n_rows: Array  # (n_leaves,) int32; distinct training rows
    weight: Array  # (n_leaves,) float64
    mean: Array  # (n_leaves,) float64
    deviation: Array  # (n_leaves,) float64; the standard deviation of its targets


class Stated(NamedTuple):
    """What cannot be derived from the leaves of some trees. All are float64, in the units of y.

    Trees have it if their criterion is POISSON or ABSOLUTE_ERROR, or they are monotonic. Their
    leaves hold what they predict: `mean` is a median or is clipped, and so are the shares of the
    cells. Weights and row counts add up as ever. A split that becomes a leaf predicts its `value`.
    """

    value: Array  # (n_splits, n_outputs); what the node would predict: values, or class shares
    impurity: Array  # (n_splits,); the mean over the outputs
    leaf_impurity: Array  # (n_leaves,)


class Combinations(NamedTuple):
    """The terms of splits that compare a sum of features; see `core/combinations.py`.

    `Branches.feature` is then only the first term's. A term that is not used has the coefficient 0.
    """

    feature: Array  # (n_splits, n_terms) int32
    coefficient: Array  # (n_splits, n_terms) float32

    @property
    def n_terms(self) -> int:
        return int(self.feature.shape[-1])


class Scaling(NamedTuple):
    """Combinations read `(x - centre) * factor`. It is always on the host."""

    centre: Array  # (n_features,) float64, finite
    factor: Array  # (n_features,) float64, finite and positive


class LevelOrders(NamedTuple):
    """How each tree orders the levels of categorical features; see `core/categories.py`.

    It is always on the host. There is a column for each feature of more than two levels.
    """

    n_levels: Array  # (n_features,) int32; 0 for an ordinary feature
    key: Array  # (n_trees, n_columns) int64; gives the ranks that are not stored
    is_stored: Array  # (n_trees, n_columns) bool
    ranks: Array  # (n_stored,) int8, int16 or int32; by tree, then stored column, then level


def _joined_orders(parts: list[LevelOrders | None]) -> LevelOrders | None:
    orders = [part for part in parts if part is not None]
    if not orders:
        return None
    n_levels = orders[0].n_levels
    if len(orders) < len(parts) or any(not np.array_equal(x.n_levels, n_levels) for x in orders):
        raise ValueError("Trees cannot be joined unless their features have the same categories.")
    return LevelOrders(n_levels, *map(np.concatenate, zip(*(x[1:] for x in orders), strict=True)))


def _check_combine_alike(forests: list["Forest"]) -> None:
    def form(forest: Forest) -> tuple[int, list[bytes]]:
        n_terms = 0 if forest.combinations is None else forest.combinations.n_terms
        return n_terms, [x.tobytes() for x in forest.scaling or ()]

    first = forests[0]
    if any(x.scaling is not first.scaling and form(x) != form(first) for x in forests):
        raise ValueError(
            "Trees cannot be joined unless their splits sum up equally many features, scaled "
            "alike. Pass warm_start=False to fit afresh."
        )


Leaves = ClassLeaves | MeanLeaves

_FULL_DTYPES = {
    Branches: ("int32", "float64", "bool", "int32", "float32"),
    ClassLeaves: ("int32", "int32", "int32", "float64"),
    MeanLeaves: ("int32", "float64", "float64", "float64"),
    Combinations: ("int32", "float32"),
    Stated: ("float64", "float64", "float64"),
}
_ALWAYS_FULL = {"threshold", "missing_left", "gain", "mean", "coefficient", *Stated._fields}


def widen(record: Any) -> Any:
    """Host branches or leaves in their full types."""
    columns = zip(record, _FULL_DTYPES[type(record)], strict=True)
    return type(record)(*(column.astype(dtype, copy=False) for column, dtype in columns))


def narrow(record: Any) -> Any:
    """Host branches or leaves in the narrowest types that keep their values."""
    columns = record._asdict().items()
    return type(record)(*(x if name in _ALWAYS_FULL else _narrowest(x) for name, x in columns))


def _narrowest(column: Array) -> Array:
    # Signed types only: joined batches then promote to the type that one batch would have had.
    size = max(column.max(initial=0), -1 - column.min(initial=0))
    for dtype in (np.int8, np.int16, np.int32):
        if size <= np.iinfo(dtype).max:
            narrowed = column.astype(dtype, copy=False)
            return narrowed if column.dtype.kind == "i" or np.all(narrowed == column) else column
    return column


class Forest:
    """Trees on the host or on one device, with private caches of what was derived from them."""

    def __init__(
        self,
        branches: Branches,
        leaves: Leaves,
        leaf_start: Array,
        n_features: int,
        n_outputs: int,
        gain_exponent: Array,
        class_counts: tuple[int, ...] = (),
        stated: Stated | None = None,
        level_orders: LevelOrders | None = None,
        to_host: Callable[[Array], Array] | None = None,
        combinations: Combinations | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.branches = branches
        self.leaves: Any = leaves
        self.leaf_start = leaf_start  # (n_trees + 1,) int64 on the host
        self.n_features = n_features
        self.n_outputs = n_outputs  # numbers predicted per row: all the classes, or the targets
        # (n_trees,) int32 on the host; gain * 2 ** this is in the caller's units
        self.gain_exponent = gain_exponent
        self.class_counts = class_counts  # of each output, for a classifier of several
        self.stated = stated
        self.level_orders = level_orders  # None where no feature is categorical
        self.combinations, self.scaling = combinations, scaling  # None for splits on one feature
        self._to_host = to_host  # None where the arrays are on the host already
        self._cache: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        _LIVE_FORESTS.add(self)

    @staticmethod
    def joined(batches: list["Forest"], join_each: Callable[[Any], list[Array]]) -> "Forest":
        """The trees of all batches. `join_each` concatenates each of several tuples of arrays."""
        _check_combine_alike(batches)
        columns = (
            (*x.branches, *x.leaves, *(x.stated or ()), *(x.combinations or ())) for x in batches
        )
        first, arrays = batches[0], iter(join_each(zip(*columns, strict=True)))
        leaf_start = np.cumsum(np.concatenate([[0], *(np.diff(x.leaf_start) for x in batches)]))
        joined = first.converted(lambda record: record._make(next(arrays) for _ in record))
        exponent = np.concatenate([x.gain_exponent for x in batches])
        orders = _joined_orders([x.level_orders for x in batches])
        return joined.replaced(leaf_start=leaf_start, gain_exponent=exponent, level_orders=orders)

    def replaced(self, **changes: Any) -> "Forest":
        """A forest with these arguments of the constructor changed, and with empty caches."""
        return Forest(**{**self._fields(), "to_host": self._to_host, **changes})

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FOREST_FIELDS}

    @property
    def n_targets(self) -> int:
        """The columns of y."""
        if isinstance(self.leaves, ClassLeaves):
            return len(self.class_counts) or 1
        return self.n_outputs

    @property
    def n_trees(self) -> int:
        return len(self.leaf_start) - 1

    @property
    def n_leaves(self) -> int:
        return int(self.leaf_start[-1])

    @property
    def split_start(self) -> Array:
        return self.leaf_start - np.arange(self.n_trees + 1)

    @property
    def records(self) -> list[Any]:
        """Those with a row for each split, leaf or cell."""
        return [x for x in (self.branches, self.leaves, self.stated, self.combinations) if x]

    @property
    def n_bytes(self) -> int:
        return sum(int(column.nbytes) for record in self.records for column in record)

    @property
    def n_wide_bytes(self) -> int:
        """With every array in its full type, as on a device."""
        columns = (zip(x, _FULL_DTYPES[type(x)], strict=True) for x in self.records)
        return sum(x.size * np.dtype(dtype).itemsize for pairs in columns for x, dtype in pairs)

    @property
    def is_on_host(self) -> bool:
        return self._to_host is None

    def converted(
        self, convert: Callable[[Any], Any], to_host: Callable[[Array], Array] | None = None
    ) -> "Forest":
        """The same trees, with `convert` applied to each record."""
        branches, leaves = convert(self.branches), convert(self.leaves)
        stated = self.stated and convert(self.stated)
        terms = self.combinations and convert(self.combinations)
        return self.replaced(
            branches=branches, leaves=leaves, stated=stated, combinations=terms, to_host=to_host
        )

    def cached(self, name: Hashable, derive: Callable[[], Cached]) -> Cached:
        """What `derive` returns, computed once however many threads ask."""
        if name not in self._cache:
            with self._lock:
                if name not in self._cache:
                    self._cache[name] = derive()
        return self._cache[name]

    def is_cached(self, name: Hashable) -> bool:
        return name in self._cache

    def on_host(self) -> "Forest":
        to_host = self._to_host
        if to_host is None:
            return self
        return self.cached(
            "host", lambda: self.converted(lambda x: narrow(x._make(map(to_host, x))))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.on_host()._fields()
        branches, leaves = fields.pop("branches"), fields.pop("leaves")
        sides = [
            packing.pack(x) for x in packing.leaves_by_side(branches.children, self.leaf_start)
        ]
        branches = branches._replace(
            missing_left=np.packbits(branches.missing_left), children=sides
        )
        return _unpickled, (branches, leaves._make(map(packing.pack, leaves)), fields)


def _unpickled(branches: Branches, leaves: Any, fields: dict[str, Any]) -> Forest:
    n_left, n_right = map(packing.unpack, branches.children)
    branches = branches._replace(
        missing_left=np.unpackbits(branches.missing_left, count=len(n_left)).view(bool),
        children=packing.children_from(n_left, n_right, fields["leaf_start"]),
    )
    return Forest(branches, leaves._make(map(packing.unpack, leaves)), **fields)


_FOREST_FIELDS = (
    "branches",
    "leaves",
    "leaf_start",
    "n_features",
    "n_outputs",
    "gain_exponent",
    "class_counts",
    "stated",
    "level_orders",
    "combinations",
    "scaling",
)
_LIVE_FORESTS: "weakref.WeakSet[Forest]" = weakref.WeakSet()


def _download_before_fork() -> None:
    # A forked child cannot use its parent's GPU, so it needs the host copies to be there.
    for forest in list(_LIVE_FORESTS):
        forest.on_host()


def _unlock_after_fork() -> None:
    # The thread that held a lock does not exist in the child.
    for forest in list(_LIVE_FORESTS):
        forest._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_download_before_fork, after_in_child=_unlock_after_fork)
