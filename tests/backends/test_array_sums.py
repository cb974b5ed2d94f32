"""The array backend's reductions and packed sums, against plain loops."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.backends.array.histograms import FewBinHistogram
from gpuforest.backends.array.packed import PackedSums
from gpuforest.backends.array.primitives import Segments


def runs_of(segments):
    return [slice(*run) for run in pairwise(segments.bounds)]


@pytest.mark.parametrize(
    "sizes", [[1] * 70, [2] * 70, [8] * 70, [9] * 70, [2, 4] * 35, [3] * 69 + [4], [700, 1, 400]]
)
def test_segments_of_any_sizes_reduce_and_read_alike(sizes):
    rng, segments = np.random.default_rng(0), Segments.of_sizes(np.array(sizes))
    x = rng.integers(-99, 99, (3, sum(sizes)), dtype=np.int32)
    for name in "min", "max", "sum":
        expected = np.stack([getattr(x[:, run], name)(axis=1) for run in runs_of(segments)], axis=1)
        assert_array_equal(getattr(segments, name)(x), expected, strict=True)
        assert_array_equal(getattr(segments, name)(x[1]), expected[1], strict=True)
    line = rng.integers(3, size=len(sizes))
    expected = np.concatenate(
        [x[own, run] for own, run in zip(line, runs_of(segments), strict=True)]
    )
    assert_array_equal(segments.on_lines(line, x)[0], expected, strict=True)


@pytest.mark.parametrize("n_bins", [2, 4, 9])
@pytest.mark.parametrize(
    "widths", [(31,), (32,), (15, 16), (16, 16), (31, 32), (32, 32), (3, 0, 61, 2, 1)]
)
def test_columns_that_fill_their_bits_do_not_carry(widths, n_bins):
    rng, nodes = np.random.default_rng(0), Segments.of_sizes(np.array([5, 1, 30]))
    bins = rng.integers(n_bins, size=(3, 36), dtype=np.int8)
    bins[0] = 0  # all on the left
    columns = [rng.integers(0, 1 + (1 << width) // 64, 36) for width in widths]
    for column, width in zip(columns, widths, strict=True):
        column[-1] += (1 << width) - 1 - column[6:].sum()
    sums = PackedSums(FewBinHistogram(nodes, bins, n_bins), nodes, columns)
    for index in rng.permutation(len(columns)):
        left, right = sums.sides(index)
        for cut, line, node in np.ndindex(left.shape):
            run = runs_of(nodes)[node]
            own, is_left = columns[index][run], bins[line, run] <= cut
            assert left[cut, line, node] == own[is_left].sum()
            assert right[cut, line, node] == own[~is_left].sum()


@pytest.mark.parametrize("heaviest", [1, 100, 2**26])
@pytest.mark.parametrize("n_classes", [1, 3, 7, 40])
def test_class_terms_are_sums_over_each_class(n_classes, heaviest):
    rng, nodes = np.random.default_rng(0), Segments.of_sizes(np.array([5, 1, 30]))
    bins = rng.integers(2, size=(2, 36), dtype=np.int8)
    label, weight = rng.integers(n_classes, size=36), rng.integers(1, heaviest + 1, 36)
    terms = FewBinHistogram(nodes, bins, 2).class_terms(np.square, label, n_classes, weight)

    def squares(rows):
        return sum(weight[rows][label[rows] == k].sum() ** 2 for k in range(n_classes))

    for node, run in enumerate(runs_of(nodes)):
        rows = np.arange(36)[run]
        assert terms.whole[node] == squares(rows)
        for line in range(2):
            assert terms.left[0, line, node] == squares(rows[bins[line, run] == 0])
            assert terms.right[0, line, node] == squares(rows[bins[line, run] == 1])
