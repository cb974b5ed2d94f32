"""The short forms of a forest's arrays."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.core.packing import children_from, leaves_by_side, pack, unpack


def grown(n_leaves, choose_left):
    """A tree's children and its leaves by side, in preorder, from a stack of open nodes."""
    children, sides, n_closed, stack = [], [], 0, [(n_leaves, [None], 0)]
    while stack:
        size, parent, side = stack.pop()
        parent[side] = ~n_closed if size == 1 else len(children)
        n_closed += size == 1
        if size > 1:
            left = choose_left(size)
            children.append(pair := [None, None])
            sides.append((left, size - left))
            stack += [(size - left, pair, 1), (left, pair, 0)]
    return children, sides


@pytest.mark.parametrize("sizes", [[1], [1, 2, 1, 1], [128], [129, 3], [32769, 1, 5000, 1]])
@pytest.mark.parametrize("shape", ["random", "leftward", "rightward"])
def test_children_and_leaves_by_side_give_each_other(sizes, shape):
    shares = iter(np.random.default_rng(0).random(sum(sizes)).tolist())
    choose = {
        "random": lambda n: 1 + int(next(shares) * (n - 1)),
        "leftward": lambda n: n - 1,
        "rightward": lambda n: 1,
    }[shape]
    trees = [grown(size, choose) for size in sizes]
    children, sides = (
        np.array([pair for tree in trees for pair in tree[i]], dtype=int).reshape(-1, 2)
        for i in (0, 1)
    )
    leaf_start = np.cumsum([0, *sizes])
    assert_array_equal(leaves_by_side(children, leaf_start), sides.T)
    assert_array_equal(children_from(*sides.T, leaf_start), children)


def test_only_the_five_trees_of_four_leaves_are_accepted():
    n_accepted = 0
    for counts in product(range(4), repeat=6):
        try:
            children_from(*np.reshape(counts, (2, 3)), np.array([0, 4]))
            n_accepted += 1
        except ValueError:
            pass
    assert n_accepted == 5


@pytest.mark.parametrize("odd", [254, 255, 256, -1, 2**31 - 1, 0.5, 1e300, np.nan])
def test_packing_keeps_values_and_type_and_is_shorter(odd):
    column = np.array([[0, 1], [odd, 3], [7, odd], [2, 2]])
    packed = pack(column)
    assert sum(part.nbytes for part in packed) < column.nbytes / 2
    assert_array_equal(unpack(packed), column, strict=True)
