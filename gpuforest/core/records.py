"""The records that travel between the engine and a backend while trees grow.

A *position* is an index into `Bag.entries`. A node is a run of positions, and splitting it only
reorders that run, so three positions (start, cut, stop) say where a split stands in its tree.
"""

from typing import Any, NamedTuple, TypeVar

from gpuforest.core.categories import Ranking
from gpuforest.core.codes import SMALL_NODE_BINS, SMALL_NODE_ROWS
from gpuforest.core.criteria import ABSOLUTE_ERROR, POISSON
from gpuforest.core.elementwise import Array

ROW_MASK = 0xFFFFFFFF
LOOKS_PER_CANDIDATE = 4  # a node gives up on finding `max_features` after this many looks at each


class Categories(NamedTuple):
    """The features that have a column in `core/categories.py`.

    In a tree, a level has the code `1 + (rank >> shift)`, and the table's values for that code are
    ranks. `levels` is `Table.codes` itself where that can hold them, so a row stays in one piece.
    """

    levels: Array  # (n_rows, >= n_columns) uint16 or uint32, stored by row; 1 + level, or MISSING
    place: Array  # (n_columns,) int32; within a row of `levels`
    shift: Array  # (n_columns,) int32; 0 unless there are more ranks than codes
    n_levels: Array  # (n_features,) int32 on the host
    is_stored: Array  # (n_columns,) bool on the host; trees order it by their target


class Tally(NamedTuple):
    """What a batch of trees sums up to order levels. A column has a *cell* for each of its codes.

    A row adds its weight and weight * target, in the fixed point of `core/fixed_point.py`. The
    target is the tree's chosen output, or 1 where the row has the chosen label.
    """

    n_columns: int
    n_cells: int
    place: Array  # (n_columns,) int32; within a row of `Categories.levels`
    first_cell: Array  # (n_columns + 1,) int64
    tree_start: Array  # `Bag.tree_start`, on the device
    weight_scale: Array  # (n_trees,) float64
    chosen: Array  # (n_trees,) int32
    lowest: Array  # (n_trees,) float64; of the chosen output
    target_scale: Array  # (n_trees,) float64


class Table(NamedTuple):
    """X, encoded. Code c of feature f has the place `first_code[f] + c - 1` in the value tables."""

    codes: Array  # (n_rows, >= n_features) uint16, or uint32 where exact splits need more codes
    first_code: Array  # (n_features + 1,) int64
    lowest: Array  # (n_codes,) float64; the least value under each code
    highest: Array  # (n_codes,) float64
    # Optional bits, one per feature, that only help to find constant features sooner.
    off_lowest: Array | None = None  # (n_rows, n_words) int64; the row's code is not 1
    two_valued: Array | None = None  # (n_words,) int64; the codes are 1 and 2, none missing
    categories: Categories | None = None

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[0])

    @property
    def n_features(self) -> int:
        return int(self.first_code.shape[0]) - 1


class Target(NamedTuple):
    """What the trees learn: labels or values, and what each row weighs.

    With several outputs, labels or values are (n_rows, n_targets); `engine/target.py` makes them.
    The classes of all outputs are then numbered in one run, output after output, and a row weighs
    the product of its labels' class weights.
    """

    labels: Array | None = None  # (n_rows,) int32 in [0, n_classes)
    n_classes: int = 0
    values: Array | None = None  # (n_rows,) float64 in (-2, 2)
    unit: float = 1.0  # a power of two; y = values * unit
    row_weights: Array | None = None  # (n_rows,) float64 in (0, 2); None for whole-number weights
    weight_unit: float = 1.0  # a power of two; the caller's weight = an entry's * weight_unit
    class_counts: tuple[int, ...] = ()  # of each output, where several have labels
    # (n_features,) int8; 1 or -1 where a rising feature may not lower or raise the prediction, and
    # 0 elsewhere. For one output: a value, or the share of label 1 of two. None for no constraint.
    monotonic: Array | None = None
    # (n_features,) int32 on the host; the levels of each unordered categorical feature, and 0 for
    # an ordinary one. None if there is no such feature. See `core/categories.py`.
    n_levels: Array | None = None
    is_noise: bool = False  # it only keeps nodes impure, so levels are never ordered by it

    @property
    def y(self) -> Array:
        return self.labels if self.values is None else self.values

    @property
    def n_targets(self) -> int:
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    @property
    def n_outputs(self) -> int:
        """See `Forest.n_outputs`."""
        return self.n_classes or self.n_targets


class Rules(NamedTuple):
    """Which splits a node may make."""

    criterion: int
    max_features: int
    max_bins: int  # EXACT_BINS for exact splits
    random_cuts: bool = False  # one random threshold per candidate, instead of the best
    max_depth: int = 2**31 - 1
    min_rows_split: int = 2  # at least 2 * min_rows_leaf
    min_rows_leaf: int = 1
    min_weight_fraction: float = 0.0  # of Bag.tree_weight, in each child
    min_gain_fraction: float = 0.0  # of Bag.tree_weight, in the units of Target.values
    small_node_rows: int = SMALL_NODE_ROWS
    small_node_bins: int = SMALL_NODE_BINS  # at most max_bins
    n_split_candidates: int = 0  # the best of this many random thresholds; 0 leaves it to the above
    is_computed: bool = False  # candidates are combinations that a `Splitter` proposes

    @property
    def n_random_cuts(self) -> int:
        """Thresholds drawn per candidate, or 0 where every cut is scored."""
        return self.n_split_candidates or int(self.random_cuts)


def needs_array_code(target: Target, rules: Rules) -> bool:
    """Whether these trees use an option that only the array backend can grow."""
    is_rare = rules.is_computed or rules.n_random_cuts > 1
    return is_rare or states_nodes(target, rules) or target.n_targets > 1


def states_nodes(target: Target, rules: Rules) -> bool:
    """Whether these trees need `Forest.stated`."""
    return rules.criterion in (POISSON, ABSOLUTE_ERROR) or target.monotonic is not None


class Room(NamedTuple):
    """Bytes of memory: without `least` a job is sure to fail, and `most` should be enough."""

    least: int
    most: int


class Draws(NamedTuple):
    """How a bootstrap draws rows."""

    n_rows: int
    n_draws: int
    cumulative_weights: Array | None = None  # (n_rows,) int64, rising; None draws evenly
    total_weight: int = 0


class Bag(NamedTuple):
    """The rows of a batch of trees.

    An entry weighs its count * Target.row_weights[row] * class_weights[tree, label].
    """

    entries: Array  # (n_positions,) int64; count << 32 | row
    tree_start: Array  # (n_trees + 1,) int64 on the host; the position of each root
    tree_weight: Array  # (n_trees,) float64; zeros where no rule needs it
    class_weights: Array | None = None  # (n_trees, n_classes) float64 in (0, 2^31)
    feature_pool: Array | None = None  # (n_trees, n_pooled) int32; None lets trees use any feature
    ranking: Ranking | None = None  # None where no feature has a column in it
    # (n_trees, 2 + n_orders, n_pooled) int32; None where nodes draw features evenly. For each place
    # of the pool, the first place and the size of its tier; then orders of the places.
    feature_orders: Array | None = None

    @property
    def n_trees(self) -> int:
        return int(self.tree_start.shape[0]) - 1


class Level(NamedTuple):
    """The open nodes of a batch of trees, in any order. All are (n_nodes,) int32 but the key."""

    start: Array
    stop: Array
    tree: Array  # within the batch
    depth: Array
    left_turns: Array  # how often the path from the root went left
    key: Array  # int64

    @property
    def n_nodes(self) -> int:
        return int(self.start.shape[0])


class Splits(NamedTuple):
    """Splits of a batch of trees, in any order. All are (n_splits,) int32 unless noted."""

    start: Array
    cut: Array  # the first position of the right child
    stop: Array
    tree: Array
    left_turns: Array
    feature: Array
    last_left_code: Array  # the highest code present on the left
    first_right_code: Array  # the lowest code present on the right; MISSING if it has no other
    missing_left: Array  # bool
    drawn: Array  # float64; the random threshold, or NaN for a best cut
    gain: Array  # float32; the fall in weight * impurity


LEVEL_DTYPES = Level._make(["int32"] * 5 + ["int64"])
SPLITS_DTYPES = Splits._make(["int32"] * 8 + ["bool", "float64", "float32"])

Record = TypeVar("Record", bound=tuple[Any, ...])


def allocate(xp: Any, dtypes: Record, n: int) -> Record:
    """A record of `n` uninitialised rows."""
    return type(dtypes)(*(xp.empty(n, dtype=getattr(xp, dtype)) for dtype in dtypes))


def head(record: Record, n: int) -> Record:
    return type(record)(*(column[:n] for column in record))


def select(record: Record, which: Array) -> Record:
    """The rows of a record that a mask or an array of indices picks."""
    return type(record)(*(column[which] for column in record))


def join(xp: Any, records: list[Record]) -> Record:
    return type(records[0])(*(xp.concat(columns) for columns in zip(*records, strict=True)))
