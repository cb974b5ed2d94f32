"""Move the rows of nodes to their children, and record the splits."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import Segments, pick, scatter
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import Bag, Level, Splits


def entries_of(bag: Bag, level: Level) -> tuple[Segments, Array]:
    """The level's nodes, and their entries node after node."""
    nodes = Segments.of_sizes(level.stop - level.start)
    return nodes, nodes.read(bag.entries, level.start)


def move_rows(bag: Bag, level: Level, nodes: Segments, entries: Array, goes_left: Array) -> Array:
    """Partition the nodes' entries by a bool each. Returns the int32 cuts."""
    # Stable, so each child reads its rows in memory order:
    #   rows 2 4 7 9, sides R L R L  ->  4 9 | 2 7
    xp, is_left = nodes.xp, nodes.xp.astype(goes_left, nodes.xp.int32)
    n_left = xp.cumulative_sum(is_left, dtype=xp.int32)  # so far, in all the nodes
    n_right = xp.arange(1, nodes.n_elements + 1, dtype=xp.int32) - n_left
    left_before = pick(n_left, nodes.start) - pick(is_left, nodes.start)
    right_before = xp.astype(nodes.start, xp.int32) - left_before
    cut = level.start + pick(n_left, nodes.stop - 1) - left_before
    n_left += nodes.spread(level.start - left_before - 1)
    n_right += nodes.spread(cut - right_before - 1)
    scatter(bag.entries, as_int(n_right + (n_left - n_right) * is_left), entries)
    return cut


def splits_at(
    level: Level,
    cut: Array,
    feature: Array,
    gain: Array,
    missing_left: Array,
    saw_missing: Array,
    drawn: Array,
) -> Splits:
    """With the code 1 on either side, which suits a threshold that has no codes."""
    xp = array_namespace(cut)
    ones = xp.ones_like(cut)
    return Splits(
        start=level.start,
        cut=cut,
        stop=level.stop,
        tree=level.tree,
        left_turns=level.left_turns,
        feature=xp.astype(feature, xp.int32),
        last_left_code=ones,
        first_right_code=ones,
        # A node that saw no missing value sends later ones to the child with more rows.
        missing_left=xp.where(saw_missing, missing_left, cut - level.start > level.stop - cut),
        drawn=drawn,
        gain=xp.astype(gain, xp.float32),
    )
