"""Count many large leaves at once, for `neighbours.nearest_keys`.

A large leaf is a bit for each reference row. Counts are *planes*: bit p of the count of row r is
bit r of plane p, so that one instruction adds for 64 rows or more.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.neighbours import LeafRows

_WORDS_AT_ONCE = 256  # their planes stay in the first-level cache


def leaf_bits(members: LeafRows) -> dict[str, Any]:
    """The bits of each leaf that has more rows than they have words. Threads share these."""
    n_words = -(-members.n_rows // (64 * _WORDS_AT_ONCE)) * _WORDS_AT_ONCE
    sizes = np.diff(members.bounds)
    bound = np.flatnonzero(sizes > n_words)
    tree = np.searchsorted(members.first_bound, bound, side="right") - 1
    fields = {
        "large_start": tree * members.n_rows + members.bounds[bound],
        "n_large": len(bound),
        "n_words": n_words,
        "bits": np.zeros((len(bound) + 1, n_words), dtype=np.int64),  # the last stays empty
    }
    _set_bits(Frame(**fields, sizes=sizes[bound], rows=members.rows))
    return fields


def empty_planes(members: LeafRows, n_words: int) -> dict[str, Array]:
    n_planes = max(2, members.n_trees.bit_length())
    return {
        "n_planes": n_planes,
        "planes": np.empty((n_planes, n_words), dtype=np.int64),
        "carry": np.empty(_WORDS_AT_ONCE, dtype=np.int64),
        "slot": np.empty(members.n_trees + 3, dtype=np.int64),
    }


@kernel
def _set_bits(work: Frame) -> None:
    for leaf in range(work.n_large):
        bits = advance(work.bits, leaf * work.n_words)
        for i in range(work.sizes[leaf]):
            row = work.rows[work.large_start[leaf] + i]
            bits[row >> 6] |= 1 << (row & 63)


@inlined
def count_large(work: Frame, n_spans: int) -> None:
    """Set the planes to the counts of the query's first spans, which are all of large leaves."""
    for span in range(n_spans):
        slot, width = 0, work.n_large
        while width > 1:
            half = width >> 1
            slot += half * (work.large_start[slot + half] <= work.start[span])
            width -= half
        work.slot[span] = slot
    for span in range(n_spans, n_spans + 3):
        work.slot[span] = work.n_large
    for first in range(0, work.n_words, _WORDS_AT_ONCE):
        for word in range(work.n_planes * _WORDS_AT_ONCE):
            work.planes[first * work.n_planes + word] = 0
        for span in range(0, n_spans, 4):
            _add_four(work, span, first)


@inlined
def _add_four(work: Frame, span: int, first: int) -> None:
    """Three full adders reduce four leaves to one carry, which then ripples up."""
    bits, planes = advance(work.bits, first), advance(work.planes, first * work.n_planes)
    a = advance(bits, work.slot[span] * work.n_words)
    b = advance(bits, work.slot[span + 1] * work.n_words)
    c = advance(bits, work.slot[span + 2] * work.n_words)
    d = advance(bits, work.slot[span + 3] * work.n_words)
    for i in range(_WORDS_AT_ONCE):
        ones, twos = _add_bits(planes[i], a[i], b[i])
        ones, more_twos = _add_bits(ones, c[i], d[i])
        twos, fours = _add_bits(planes[_WORDS_AT_ONCE + i], twos, more_twos)
        planes[i], planes[_WORDS_AT_ONCE + i], work.carry[i] = ones, twos, fours
    for plane in range(2, work.n_planes):
        if (span + 4) >> plane:
            words = advance(planes, plane * _WORDS_AT_ONCE)
            for i in range(_WORDS_AT_ONCE):
                words[i], work.carry[i] = words[i] ^ work.carry[i], words[i] & work.carry[i]


@inlined
def _add_bits(a: int, b: int, c: int) -> tuple[int, int]:
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


@inlined
def _plane_word(work: Frame, plane: int, word: int) -> int:
    """Planes are stored by runs of words, as they are added."""
    place = word & (_WORDS_AT_ONCE - 1)
    return work.planes[(word - place) * work.n_planes + plane * _WORDS_AT_ONCE + place]


@inlined
def large_count(work: Frame, row: int) -> int:
    count = 0
    for plane in range(work.n_planes):
        count |= (_plane_word(work, plane, as_int(row) >> 6) >> (row & 63) & 1) << plane
    return count


@inlined
def rows_reaching(work: Frame, word: int, floor: int) -> int:
    """A bit for each row of a word whose count is at least `floor`."""
    reaches = -1
    for plane in range(work.n_planes):
        bits = _plane_word(work, plane, word)
        reaches = reaches & bits if floor >> plane & 1 else reaches | bits
    return reaches
