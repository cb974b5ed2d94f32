"""The tests of a Hough forest, and its two objectives."""

import math
from functools import partial

from gpuforest.backends.array.proposals import Nodes, Objective, Proposal, Search, Splitter
from gpuforest.core import criteria, keys
from gpuforest.core.elementwise import Array
from gpuforest.engine.target import real_target

_COIN, _TESTS = keys.FIRST_CUT, keys.FIRST_CUT + 1
_LEAST_BACKGROUND = 20  # one patch in so many, or the node turns to the offsets
_OFFSET_LEVELS = 2  # the last ones


def pair_splitter(
    patches: Array, n_tests: int, max_depth: int, is_object: Array, offsets: Array
) -> Splitter:
    """For the class target `is_object`. A patch is (height, width, n_channels), or (n_columns,).

    A node that its own objective cannot split tries the other.
    """
    patch_shape = patches.shape[1:]
    n_places, n_channels = math.prod(patch_shape[:2]), math.prod(patch_shape[2:])
    n_distinct = n_channels * n_places * (n_places - 1) // 2
    n_tests = min(n_tests, n_distinct)

    def propose(nodes: Nodes, lines: slice) -> Proposal:
        xp = nodes.amounts.nodes.xp
        line = xp.arange(lines.start, lines.stop)[:, None]
        key = keys.derive(keys.derive_for(nodes.level.key, _TESTS), line)
        test = keys.below(key, n_distinct) if n_tests < n_distinct else line + 0 * key
        # Around a ring of the places, gaps of up to half its length give each pair once.
        channel, pair = test % n_channels, test // n_channels
        first, gap = pair % n_places, pair // n_places + 1
        feature = xp.stack([first, (first + gap) % n_places], axis=-1) * n_channels
        signs = xp.broadcast_to(xp.asarray([1.0, -1.0], dtype=xp.float32), feature.shape)
        return Proposal(feature + channel[..., None], signs)

    def wants_classes(nodes: Nodes) -> Array:
        of_nodes, level = nodes.amounts.nodes, nodes.level
        n_background = of_nodes.size - of_nodes.sum(nodes.amounts.value[0, :])
        is_free = n_background * _LEAST_BACKGROUND >= of_nodes.size
        is_free &= level.depth < max_depth - _OFFSET_LEVELS
        return is_free & (keys.derive_for(level.key, _COIN) < 0)

    by_offsets = Objective(real_target(offsets), criteria.SQUARED_ERROR, counted=is_object)
    search = partial(Search, propose, n_tests, is_screened=not math.isnan(patches.min()))
    searches = (
        search(applies=wants_classes),
        search(objective=by_offsets),
        search(applies=lambda nodes: ~wants_classes(nodes)),
    )
    return Splitter(searches, 2)
