"""The memory in which a thread searches and splits one node at a time."""

from typing import Any

import numpy as np

from gpuforest.backends.addresses import aligned
from gpuforest.backends.array.weigh import has_real_weights
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.numba.histograms import RANKED_ROWS
from gpuforest.backends.numba.instruction import has
from gpuforest.backends.numba.pick_near import is_near
from gpuforest.backends.numba.random_cuts import FEW_ROWS
from gpuforest.backends.numba.scan import TABLED_TERMS
from gpuforest.core.codes import MAX_CODES
from gpuforest.core.criteria import BINARY_GINI, ENTROPY, GINI
from gpuforest.core.records import Bag, Rules, Table, Target
from gpuforest.core.sparse import SparseMatrix

_LANES = 8  # candidates gathered in one pass over a node's rows
_MAX_ROWS_IN_LANES = 2**23  # larger nodes save memory by taking their candidates one by one
_MAX_CELLS = 2**16

# Lanes scan the bins that any of them occupies. Past these sizes too many of those are empty.
_MAX_BINS_IN_LANES, _MAX_CELLS_IN_LANES = 1024, 2**14


def gathered_codes(n_rows: int) -> int:
    """The most codes that are held for a node of up to so many rows."""
    return n_rows + max(n_rows, _LANES * min(n_rows, _MAX_ROWS_IN_LANES))


def node_scratch(
    table: Table, target: Target, bag: Bag, rules: Rules, n_rows: int
) -> dict[str, Any]:
    """Room for the largest node. What must be zero between nodes starts as zero."""
    n_codes, is_sparse = int(np.diff(table.first_code).max()), isinstance(table.codes, SparseMatrix)
    code_dtype = table.codes.dtype if n_codes <= MAX_CODES else np.uint32  # as ranks may need
    n_lanes = 1 if is_sparse or n_rows > _MAX_ROWS_IN_LANES else _lanes_for(rules, target.n_classes)
    amounts = scanned = np.empty(2 * n_rows, dtype=np.int64)
    if is_sparse:
        n_rows += target.n_classes + 1  # room for made-up rows
        scanned = np.empty(2 * n_rows, dtype=np.int64)
    has_reals = target.values is not None or has_real_weights(target, bag)
    features, lowest, highest, cut = aligned(4 * _LANES, np.int32).reshape(4, -1)
    reals = aligned((1 + FEW_ROWS) * _LANES, np.float64)
    reals[:_LANES] = np.nan  # what best cuts have drawn
    return {
        "n_lanes": Fixed(n_lanes),
        "is_near": not is_sparse and is_near(table.codes, n_lanes),
        "amounts": amounts,
        "scanned": scanned,
        "reals": np.empty(n_rows if has_reals else 0),
        "spare": amounts,  # a node is partitioned once its amounts are spent
        "features": features,
        "found": Frame(lowest=lowest, highest=highest, cut=cut, drawn=reals, values=reals[_LANES:]),
        "gathered": aligned(n_rows * n_lanes, code_dtype),
        "ranks": aligned(RANKED_ROWS * n_lanes, code_dtype),
        "row_bins": aligned(RANKED_ROWS * n_lanes, np.int32),
        "chosen": np.empty(n_rows, dtype=code_dtype),
        **_sums(target.n_classes, rules, n_rows, n_codes, n_lanes),
    }


def _scans_in_lanes(rules: Rules, n_classes: int) -> bool:
    """By the rules alone, so that a small fit compiles what a large one needs."""
    n_cells = rules.max_bins * n_classes * (rules.criterion in (GINI, ENTROPY))
    fits = rules.max_bins <= _MAX_BINS_IN_LANES and n_cells <= _MAX_CELLS_IN_LANES
    return rules.random_cuts or fits


def _lanes_for(rules: Rules, n_classes: int) -> int:
    """Each count is compiled on its own, so it is lowered only where spare lanes cost time."""
    if has("avx512bw") or not _scans_in_lanes(rules, n_classes):
        return _LANES
    return min(_LANES, max(2, 1 << (rules.max_features - 1).bit_length()))


def _sums(n_classes: int, rules: Rules, n_rows: int, n_codes: int, n_lanes: int) -> dict[str, Any]:
    by_classes = rules.criterion in (GINI, ENTROPY)
    most_bins = max(64, min(rules.max_bins, n_codes))
    n_bins = 2 if rules.random_cuts else most_bins
    n_cells = (n_bins + 1) * n_classes * by_classes
    n_scanned = n_lanes
    if not _scans_in_lanes(rules, n_classes):
        n_scanned, n_cells = 1, min(n_cells, _MAX_CELLS)
    by_class = "present", "label_total", "class_number", "class_total"
    counts_rows = rules.min_rows_leaf > 1 or rules.min_weight_fraction > 0
    return {
        "is_packed": Fixed(rules.criterion == BINARY_GINI and n_scanned > 1 and not counts_rows),
        "n_scanned": Fixed(n_scanned),
        "ranks_bins": Fixed(n_scanned > 1 and not rules.random_cuts),
        "most_bins": most_bins,
        "histogram": aligned(2 * (n_bins + 1) * n_scanned, np.int64, np.zeros),
        "occupied": np.empty(n_bins + 1, dtype=np.int64),
        "fine_bits": np.zeros((n_bins >> 6) + 1, dtype=np.int64),
        "coarse_bits": np.zeros((n_bins >> 12) + 1, dtype=np.int64),
        "cells": aligned(n_cells * n_scanned, np.int64, np.zeros),
        "max_cells": n_cells,
        "chain": np.empty(n_rows if by_classes and n_scanned == 1 else 0, dtype=np.int32),
        "tabled_terms": TABLED_TERMS,
        "class_left": aligned((n_classes + 1) * n_scanned, np.int64),
        **{name: np.zeros(n_classes + 1, dtype=np.int64) for name in by_class},
    }
