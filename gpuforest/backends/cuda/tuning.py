"""The sizes at which the kernels change their ways. None of them changes a result."""

from dataclasses import dataclass

THREADS = 256  # per block, in kernels with one thread per element


@dataclass(frozen=True)
class Tuning:
    """Swept on an H100. Tests shrink them, so that a few hundred rows reach every path."""

    batch_positions: int = 2**26
    sorted_cells: int = 2**27  # of X, encoded at a time
    long_column_rows: int = 2**17  # longer columns are sorted one by one

    tiny_rows: int = 32  # one warp finishes the subtree; at most 32
    small_rows: int = 256  # a block of about one warp splits the node
    medium_rows: int = 16384  # one block splits the node; several share a larger one
    chunk_rows: int = 8192  # a block's share of a large node
    small_threads: int = 64
    medium_threads: int = 256
    large_threads: int = 256
    small_shared_bytes: int = 8 * 2**10  # for histograms, unless a single one needs more
    medium_shared_bytes: int = 40 * 2**10
    large_shared_bytes: int = 60 * 2**10
    spill_bytes: int = 100 * 2**10  # a histogram larger than this stays in global memory
    large_histogram_bytes: int = 2**30  # of all the large nodes of a level
    medium_blocks: int = 2  # of 512 threads per multiprocessor, which caps their registers
    tiny_blocks: int = 8  # likewise, of 128 threads

    level_shared_bytes: int = 40 * 2**10  # for the sums that order categories; not swept
    small_leaf_rows: int = 32

    walk_threads: int = 256
    staged_row_bytes: int = 64 * 2**10  # per block
    staged_tree_bytes: int = 8 * 2**10
    walk_l2_share: float = 0.4  # of the L2 cache, for the trees of one launch
    streamed_bytes: int = 2**28  # of host input and its results, predicted at a time
    shap_stack_bytes: int = 2**29  # of the threads of one launch; not swept


def n_blocks(n_elements: int, per_block: int = THREADS) -> int:
    return -(-int(n_elements) // per_block)
