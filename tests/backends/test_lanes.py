"""Operations on lanes, at sizes that no small fit reaches."""

import numba
import numpy as np

from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.lanes import add_at, in_lanes
from gpuforest.backends.numba.machine import advance


def test_a_single_lane_reaches_bins_beyond_four_gigabytes():
    @numba.njit
    def add_to_far_bin(work):
        # Only the bins near `place` exist, and the histogram starts far before them.
        bins = advance(work.near, -work.place[0])
        add_at(advance(bins, work.step), in_lanes(work.place, 1)[0], 7, 1)

    near = np.zeros(3, dtype=np.int64)
    add_to_far_bin(Frame(near=near, step=1, place=np.array([2**29 + 5], dtype=np.int32)))
    assert near.tolist() == [0, 7, 0]
