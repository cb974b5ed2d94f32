"""What a variant supplies to split nodes on combinations of features.

A `Splitter` is a few *searches*, tried in order until one splits the node. A search proposes
candidates for many nodes at once, and the one scan picks each node's best. What it proposes for a
node may depend on that node's key and rows, but never on the other nodes beside it.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpuforest.backends.array.primitives import Segments, pick
from gpuforest.backends.array.weigh import Amounts
from gpuforest.backends.workers import Workers
from gpuforest.core.codes import EXACT_BINS
from gpuforest.core.combinations import Inputs
from gpuforest.core.criteria import ABSOLUTE_ERROR, POISSON
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.forest import Combinations
from gpuforest.core.records import Level, Rules, Target

Combine = Callable[[Inputs, Segments, Array, Array, Combinations], Array]


class Nodes(NamedTuple):
    """Some open nodes, with their rows. Arrays are on the device."""

    level: Level  # each one's key, depth and tree; the keys from `FIRST_CUT` on are free to use
    amounts: Amounts  # their rows, weights and labels or values
    inputs: Inputs
    feature_pool: Array | None  # `Bag.feature_pool`
    combine: Combine

    @property
    def n_pooled(self) -> int:
        """How many features a tree may use."""
        return int((self.inputs.X if self.feature_pool is None else self.feature_pool).shape[1])

    def pooled(self, place: Array) -> Array:
        """The features at these int64 (n_lines, n_nodes, n_terms) places of the trees' pools."""
        if self.feature_pool is None:
            return place
        first = as_int(self.level.tree)[:, None] * self.n_pooled
        return as_int(pick(self.feature_pool, first + place))

    def values(self, terms: Combinations) -> Array:
        """From (n_lines, n_nodes, n_terms) terms, the float64 (n_lines, n_entries) values."""
        amounts = self.amounts
        return self.combine(self.inputs, amounts.nodes, amounts.rows, self.level.tree, terms)

    def read(self, feature: Array) -> Array:
        """From (n_lines, n_nodes) features, their scaled (n_lines, n_entries) values, or NaN."""
        xp, feature = self.amounts.nodes.xp, feature[..., None]
        return self.values(Combinations(feature, xp.ones(feature.shape, dtype=xp.float32)))


class Proposal(NamedTuple):
    """Candidates of some nodes. Without thresholds, `Rules` say which of their cuts are scored."""

    feature: Array  # (n_candidates, n_nodes, n_terms) of any integer type
    coefficient: Array  # the same shape; rounded to float32, where it must be finite
    threshold: Array | None = None  # (n_candidates, n_nodes) float64; the only cut to be scored


class Objective(NamedTuple):
    """Something other than the plan's target to score cuts by."""

    target: Target
    criterion: int
    counted: Array | None = None  # (n_rows,) bool; the search sees only these rows of a node


class Search(NamedTuple):
    """One way to split a node. A node that is pure by its objective is left to the next."""

    propose: Callable[[Nodes, slice], Proposal]  # the candidates with these numbers
    n_candidates: int = 1
    applies: Callable[[Nodes], Array] | None = None  # (n_nodes,) bool; it sees the plan's target
    objective: Objective | None = None
    n_reads: int = 0  # values of each row that `propose` holds at once, to bound its memory
    # Whether a backend's `Screen` may pick the best candidate. That takes `can_screen_bins`; or
    # random cuts on a dense X without gaps, no limit on leaves, and the entropy of two classes or
    # two squared errors.
    is_screened: bool = False


# From nodes, their candidates and the numbers of those, to the place of each node's best.
Screen = Callable[[Nodes, Combinations, slice, Rules, Workers], Array]


def can_screen_bins(target: Target, rules: Rules) -> bool:
    is_rare = rules.criterion in (POISSON, ABSOLUTE_ERROR) or rules.min_weight_fraction
    is_binned = rules.max_bins != EXACT_BINS and not rules.n_random_cuts
    return is_binned and target.n_targets == 1 and not is_rare


class Splitter(NamedTuple):
    searches: tuple[Search, ...]
    n_terms: int  # the most that any candidate has
