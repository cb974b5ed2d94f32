"""How much memory the kernels' histograms take, and where they get it."""

from typing import NamedTuple

from gpuforest.backends.cuda.runtime import Limits
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.core.criteria import BINARY_GINI, GINI, SQUARED_ERROR
from gpuforest.core.records import Rules

WINDOW = 32  # candidates that a block handles together, as in candidates.cuh
_STATIC_SHARED_BYTES = 4096  # more than any of the kernels declares


class Block(NamedTuple):
    """What a block of `split_medium` gets. Sizes are in 32-bit words."""

    n_threads: int
    n_shared: int
    n_spill: int  # in global memory; 0 where every histogram fits shared memory
    shared_bytes: int


def histogram_words(rules: Rules, n_classes: int, n_rows: int) -> int:
    """The size of one candidate's histogram in a node of up to `n_rows`; see scan.cuh."""
    n_sums = {SQUARED_ERROR: 3, BINARY_GINI: 2}.get(rules.criterion, n_classes)
    n_bins = rules.small_node_bins if n_rows <= rules.small_node_rows else rules.max_bins
    n_words = (n_sums + (rules.min_rows_leaf > 1)) * ((2 if rules.random_cuts else n_bins) + 1)
    if n_words >= 2**31:
        raise ValueError(
            f"On a GPU, classes x bins must stay below 2^31, but there are {n_classes:,} classes "
            f"and max_bins={rules.max_bins}. Lower max_bins, or pass device='cpu'."
        )
    return n_words


def shared_words(rules: Rules, words_each: int, n_bytes: int) -> int:
    """Room for as many candidates as fit `n_bytes`, evened out over the passes that they need."""
    n_wanted = min(rules.max_features, WINDOW)
    n_fitting = min(n_wanted, n_bytes // 4 // words_each)
    return words_each * -(-n_wanted // -(-n_wanted // n_fitting)) if n_fitting else 0


def most_shared_bytes(tuning: Tuning, limits: Limits) -> int:
    return min(tuning.spill_bytes, limits.shared_bytes - _STATIC_SHARED_BYTES)


def block_for(
    tuning: Tuning, limits: Limits, rules: Rules, n_classes: int, is_small: bool
) -> Block:
    words_each = histogram_words(rules, n_classes, tuning.small_rows if is_small else 2**31)
    n_numbers = n_classes if rules.criterion >= GINI else 0
    most_bytes = most_shared_bytes(tuning, limits)
    usual = tuning.small_shared_bytes if is_small else tuning.medium_shared_bytes
    usual = min(usual, most_bytes - 4 * n_numbers)
    if 4 * (words_each + n_numbers) > most_bytes:
        # Most nodes hold few of the classes, and so still fit.
        n_shared = min(tuning.medium_shared_bytes, most_bytes) // 4
        return Block(tuning.medium_threads, n_shared, n_classes + words_each, 4 * n_shared)
    n_shared = max(words_each, shared_words(rules, words_each, usual))
    n_threads = tuning.small_threads if is_small else tuning.medium_threads
    # Shared memory limits how many blocks run at once, so blocks that take more get more threads.
    while n_threads < 512 and 4 * n_shared > 256 * n_threads:
        n_threads *= 2
    return Block(n_threads, n_shared, 0, 4 * (n_shared + n_numbers))
