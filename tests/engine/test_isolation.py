"""Path lengths, against the paper's figures and a tree worked by hand."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest.core.forest import Branches, Forest, MeanLeaves
from gpuforest.core.topology import leaf_depths, leaf_node_ids
from gpuforest.engine.isolation import typical_path_length, with_score_exponents


def two_trees():
    """A lone leaf, and the tree (leaf, ((leaf, leaf), leaf)), in narrow types as on the host."""
    children = np.array([[~0, 1], [2, ~3], [~1, ~2]], dtype=np.int8)
    branches = Branches(np.zeros(3, np.int8), np.zeros(3), np.zeros(3, bool), children, np.ones(3))
    n_rows = np.array([7, 3, 1, 1, 2], dtype=np.int8)
    leaves = MeanLeaves(n_rows, n_rows, np.zeros(5), np.zeros(5))
    return Forest(branches, leaves, np.array([0, 1, 5]), 1, 1, gain_exponent=np.zeros(2, np.int32))


def test_typical_path_lengths_are_the_papers():
    found = typical_path_length(np.array([1, 2, 3, 256]))
    assert_allclose(found, [0, 1, 1.207392, 10.244771], atol=1e-6)


def test_leaves_know_their_depth_and_their_place_in_preorder():
    assert_array_equal(leaf_depths(two_trees()), [0, 1, 3, 3, 2])
    assert_array_equal(leaf_node_ids(two_trees()), [0, 1, 4, 5, 6])


def test_a_leaf_holds_its_depth_plus_the_typical_rest_relative_to_the_whole():
    c3, c7 = 1.207392, 3.023665
    expected = -np.array([c7, 1 + c3, 3, 3, 2 + 1]) / c7
    assert_allclose(with_score_exponents(two_trees(), 7).leaves.mean, expected, atol=1e-6)
