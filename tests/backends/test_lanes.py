"""Operations on lanes, in every case and at sizes that no small fit reaches."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import add_at, in_lanes, load, store
from gpuforest.backends.numba.machine import advance
from gpuforest.backends.numba.pick_near import is_near, pick_near
from gpuforest.backends.numba.reorder import flagged_first, reordered


def test_a_single_lane_reaches_bins_beyond_four_gigabytes():
    @numba.njit
    def add_to_far_bin(work):
        # Only the bins near `place` exist, and the histogram starts far before them.
        bins = advance(work.near, -work.place[0])
        add_at(advance(bins, work.step), in_lanes(work.place, 1)[0], 7, 1)

    near = np.zeros(3, dtype=np.int64)
    add_to_far_bin(Frame(near=near, step=1, place=np.array([2**29 + 5], dtype=np.int32)))
    assert near.tolist() == [0, 7, 0]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_flagged_lanes_come_first_and_both_kinds_keep_their_order(dtype):
    @numba.njit
    def reorder(work):
        for bits in range(256):
            store(work.found, bits, reordered(load(work.given, 0), flagged_first(bits)))

    given = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 8, dtype)
    found = np.empty((256, 8), dtype)
    reorder(Frame(given=given, found=found))
    flags = np.arange(256)[:, None] >> np.arange(8) & 1
    assert_array_equal(found, given[np.argsort(-flags, axis=1, kind="stable")])


def test_every_place_of_a_short_row_of_any_width_is_picked():
    @numba.njit
    def pick_all(work):
        for i in range(8):
            store(work.found, i, pick_near(work.row, load(work.places, i), work.width))

    rng = np.random.default_rng(0)
    rows = [rng.integers(2**16, size=(2, width), dtype=np.uint16) for width in range(1, 65)]
    for codes in (codes for codes in rows if is_near(codes, 8)):
        places, found = rng.permutation(64) % codes.shape[1], np.empty(64, np.uint16)
        pick_all(Frame(row=codes, places=places, width=codes.shape[1], found=found))
        assert_array_equal(found, codes[0, places])
    assert is_near(rows[-1], 8)
