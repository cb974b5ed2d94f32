"""Isolation trees (Liu, Ting and Zhou, 2008): random cuts on a few rows, and how deep rows land.

    score = 2 ** -(mean path length / typical path length)

Each leaf's `mean` holds its own part of that exponent, so scoring is a regression's prediction.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.core import keys
from gpuforest.core.categories import n_keyed_ranks
from gpuforest.core.codes import EXACT_BINS, MAX_CODES, SMALL_NODE_BINS
from gpuforest.core.criteria import SQUARED_ERROR
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.records import Rules, Target
from gpuforest.core.topology import leaf_depths
from gpuforest.engine.edit import with_leaves
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import ChosenRows, draw_rows


class Subsampling(NamedTuple):
    """What each tree takes from the table."""

    n_rows: int
    n_draws: int
    weights: Array | None  # (n_rows,) positive; a row's chance is in proportion
    with_replacement: bool
    n_pooled_features: int | None


def plan_isolation(
    subsampling: Subsampling, seed: int, trees: range, n_levels: Array | None = None
) -> tuple[Array, Plan]:
    """The rows that these trees draw, in rising order, and a plan for a table of only those.

    See `Target` for `n_levels`.
    """
    n_rows, n_draws, weights, with_replacement, n_pooled_features = subsampling
    tree_keys = keys.tree_keys(seed, trees.start, trees.stop)
    drawn = draw_rows(tree_keys, n_rows, n_draws, weights, with_replacement)
    rows, places = np.unique(drawn, return_inverse=True)
    places_of = dict(zip(tree_keys.tolist(), places.reshape(drawn.shape), strict=True))
    once = np.ones(n_draws, dtype=np.int64)

    def choose(tree_key: int) -> tuple[Array, Array]:
        chosen = places_of[tree_key]
        return np.unique(chosen, return_counts=True) if with_replacement else (chosen, once)

    # The target only keeps nodes impure, and sends missing values to a random side.
    noise = keys.uniform(keys.derive(keys.tree_keys(seed, -1, 0), rows))
    target = Target(values=noise, n_levels=n_levels, is_noise=True)
    n_ranks = 0 if n_levels is None else n_keyed_ranks(n_levels.astype(np.int64)).max()
    rules = Rules(
        SQUARED_ERROR,
        max_features=1,
        # Values never share a code, or a tree would depend on the rows that other trees drew.
        max_bins=EXACT_BINS if max(len(rows), n_ranks) > MAX_CODES else SMALL_NODE_BINS,
        random_cuts=True,
        max_depth=depth_limit(n_draws),
    )
    sampler = ChosenRows(min(n_draws, n_rows), choose)
    plan = Plan(target, rules, sampler, seed, n_pooled_features=n_pooled_features)
    return rows, plan


def depth_limit(n_draws: int) -> int:
    """The paper's ceil(log2(n)): anomalies are isolated before the depth of a balanced tree."""
    return max(1, (n_draws - 1).bit_length())


def with_score_exponents(forest: Forest, n_draws: int) -> Forest:
    """Put -(path length / typical path length) into the leaves of trees of `n_draws` rows."""
    path_lengths = leaf_depths(forest) + typical_path_length(forest.on_host().leaves.n_rows)
    typical = typical_path_length(np.array(n_draws))
    relative = path_lengths / typical if typical else np.ones(forest.n_leaves)
    return with_leaves(forest, 1, mean=-relative, deviation=np.zeros(forest.n_leaves))


def typical_path_length(n_rows: Array) -> Array:
    """The paper's c(n): the mean depth at which a random tree would isolate one of n rows."""
    n = np.maximum(n_rows.astype(np.float64), 2.0)
    estimate = 2.0 * (np.log(n - 1.0) + np.euler_gamma) - 2.0 * (n - 1.0) / n
    return np.where(n_rows > 2, estimate, n_rows - 1.0)
