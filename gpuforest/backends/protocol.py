"""What the engine asks of a backend."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.array.proposals import Screen
from gpuforest.backends.workers import Workers
from gpuforest.core.combinations import Inputs
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Branches, Combinations, Forest, Leaves
from gpuforest.core.multiway import Columns, Crowd
from gpuforest.core.neighbours import LeafRows, Levels, Peers
from gpuforest.core.planes import Having, Machines, Sides
from gpuforest.core.records import Bag, Draws, Level, Room, Rules, Splits, Table, Tally, Target
from gpuforest.core.shap import Paths, Traced
from gpuforest.core.sparse import SparseMatrix
from gpuforest.core.trials import Scoring, Trial


class Walker(NamedTuple):
    """A forest, laid out for one backend. The functions of these names in `array` specify it."""

    find_leaves: Callable[[Array], Array]
    add_leaves: Callable[[Array, slice, Array | None, Array], None]
    trial_leaves: Callable[[Array, Trial], Array]
    shuffled_losses: Callable[[Array, Trial, Array, Scoring], Array]


class Grower(Protocol):
    """Grows one batch of trees, reordering `Bag.entries` as it goes."""

    def split_level(self, level: Level) -> Level:
        """Split the level's nodes, and return the nodes that are still open.

        A backend may finish a small node's whole subtree instead of returning its children.
        """

    def splits(self) -> Splits:
        """Every split made, once no node is open. A later call gives the same ones first."""


MakeGrower = Callable[[Table, Target, Bag, Rules], Grower]


class Backend(Protocol):
    """The hot steps of one job on one device. `backends/array` specifies their results."""

    xp: Any
    device_name: str
    workers: Workers
    screen: Screen | None  # a shortcut that changes no result

    def to_device(self, array: Array) -> Array: ...

    def to_host(self, array: Array) -> Array: ...

    def scratch(self, leaves_arrays: bool = False) -> AbstractContextManager[None]:
        """The span of a job: the device is current within it, and its memory is returned after.

        A job that `leaves_arrays` on the device for the caller allocates as the caller does.
        """

    def free_bytes(self) -> int:
        """What the job could still allocate."""

    def on_host(self) -> "Backend":
        """A CPU backend, for the steps that the device has no room for."""

    def code_bytes(self, n_features: int, is_wide: bool) -> int:
        """What the codes of a dense row take, at least. `is_wide` allows codes of 32 bits."""

    def tree_bytes(
        self, n_rows: int, n_entries: int, n_splits: int, target: Target, rules: Rules
    ) -> Room:
        """What growing one tree of up to `n_splits` takes, beside the table."""

    def has_room_to_encode(self, X: Array, max_codes: int) -> bool:
        """Given that there is room for the codes."""

    def tree_groups(self, forest: Forest, X: Array) -> list[slice]:
        """Runs of trees that there is room to `prepare` together."""

    def trees_per_batch(self, n_rows: int, n_entries: int, target: Target, rules: Rules) -> int:
        """How many trees to grow together, each on about `n_entries` of `n_rows` rows."""

    def rows_per_chunk(self, forest: Forest, X: Array) -> int:
        """How many rows to walk down the trees together."""

    def encode(self, X: Array, max_codes: int) -> Table: ...

    def draw_counts(self, keys: Array, draws: Draws) -> Array: ...

    def list_entries(self, counts: Array) -> tuple[Array, Array]: ...

    def sum_levels(self, levels: Array, target: Target, bag: Bag, tally: Tally) -> Array: ...

    def grower(self, table: Table, target: Target, bag: Bag, rules: Rules) -> Grower: ...

    def combine(
        self, inputs: Inputs, nodes: Segments, rows: Array, tree: Array, terms: Combinations
    ) -> Array: ...

    def count_stored(self, X: SparseMatrix, sides: Sides) -> Having: ...

    def count_upper(self, values: Array, sides: Sides) -> Array: ...

    def gather_cells(self, X: SparseMatrix, sides: Sides, feature: Array) -> SparseMatrix: ...

    def fit_planes(self, machines: Machines) -> Array: ...

    def assemble(
        self, table: Table, splits: Splits, tree_start: Array
    ) -> tuple[Branches, Array, Array]: ...

    def group_rows(self, leaves: Array, leaf_start: Array) -> LeafRows: ...

    def count_shared(self, members: LeafRows, leaves: Array) -> Array: ...

    def nearest_keys(self, members: LeafRows, reference: Array, leaves: Array, k: int) -> Array:
        """`reference` are the leaves that `members` was grouped from."""

    def sum_squares(self, members: LeafRows, leaves: Array, first: int, peers: Peers) -> Array: ...

    def quantile_rows(self, members: LeafRows, leaves: Array, wanted: Levels) -> Array: ...

    def rater(self, columns: Columns) -> Callable[[Crowd], Array]:
        """The hot step of ID3 and C4.5: what rates every feature in some nodes of a level."""

    def summarise_leaves(self, target: Target, bag: Bag, leaf_bounds: Array) -> Leaves: ...

    def keep(self, batch: Forest) -> Forest:
        """A finished batch, in the memory and the types that it is to stay in."""

    def holds(self, batch: Forest) -> bool:
        """Whether a kept batch takes memory that moving it to the host would free."""

    def evicted(self, batch: Forest) -> Forest:
        """A kept batch on the host. `join` takes these too."""

    def join(self, batches: list[Forest]) -> Forest:
        """The trees of kept batches as one forest."""

    def walker(self, forest: Forest, X: Array, numbers_leaves: bool = False) -> Walker:
        """For rows like those of `X`. To find leaves, it must be one that `numbers_leaves`."""

    def trace_paths(self, group: Forest, factor: Array, traced: Traced) -> None:
        """For trees and arrays on the host."""

    def prepare_paths(self, paths: Paths) -> Any:
        """Host paths in the form that `add_shapley` takes. It outlasts the job."""

    def add_shapley(self, prepared: Any, columns: Array, parts: slice, sums: Array) -> None: ...
