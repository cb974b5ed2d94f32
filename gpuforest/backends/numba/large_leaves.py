"""Count many large leaves at once, for `nearest.py`.

A *group* is 2 ** shift rows that follow each other, and a leaf is a bit for each group in which it
has a row. Counts are *planes*: bit p of the count of group g is bit g of plane p, so that one
instruction adds for 64 groups or more. Planes are stored by *tiles*, the runs of words that are
added at once.
"""

from typing import Any

import numpy as np

from gpuforest.backends.numba.compile import inlined, kernel, pasted
from gpuforest.backends.numba.frame import Frame
from gpuforest.backends.numba.machine import advance
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.neighbours import LeafRows

_WORDS_AT_ONCE = 256  # their planes stay in the first-level cache
_SMALL = -1  # the slot of a leaf whose bits are not kept


def leaf_bits(members: LeafRows, shift: int) -> Frame:
    """The bits of each leaf that has more rows than they have words."""
    n_words = -(-members.n_rows // (64 * _WORDS_AT_ONCE << shift)) * _WORDS_AT_ONCE
    sizes = np.diff(members.bounds)
    bound = np.flatnonzero(sizes > n_words)
    tree = np.searchsorted(members.first_bound, bound, side="right") - 1
    bits = Frame(
        start=tree * members.n_rows + members.bounds[bound],
        size=sizes[bound],
        n_large=len(bound),
        n_words=n_words,
        shift=shift,
        words=np.zeros((len(bound), n_words), dtype=np.int64),
    )
    _set_bits(bits, Frame(rows=members.rows))
    return bits


def empty_planes(members: LeafRows, n_words: int) -> dict[str, Array]:
    n_planes = max(2, members.n_trees.bit_length())
    return {
        "n_planes": n_planes,
        "planes": np.empty((n_planes, n_words), dtype=np.int64),
        "chosen": np.empty(n_words, dtype=np.int64),
        "passed": np.empty(n_words, dtype=np.int64),
        "carry": np.empty(_WORDS_AT_ONCE, dtype=np.int64),
        "tiles": np.empty((4, _WORDS_AT_ONCE), dtype=np.int64),
        "slot": np.empty(members.n_trees, dtype=np.int64),
        "n_read": np.empty(members.n_trees, dtype=np.int64),
    }


@kernel
def _set_bits(bits: Frame, members: Frame) -> None:
    for leaf in range(bits.n_large):
        words = advance(bits.words, leaf * bits.n_words)
        for i in range(bits.size[leaf]):
            group = members.rows[bits.start[leaf] + i] >> bits.shift
            words[group >> 6] |= 1 << (group & 63)


@pasted
def count_groups(work: Frame, bits: Frame, n_spans: int) -> None:
    """Set the planes to how many of the query's spans have a row in each group."""
    for span in range(n_spans):
        slot, width = _SMALL, 0
        if work.size[span] > bits.n_words:
            slot, width = 0, bits.n_large
        while width > 1:
            half = width >> 1
            slot += half * (bits.start[slot + half] <= work.start[span])
            width -= half
        work.slot[span], work.n_read[span] = slot, 0
    for first in range(0, bits.n_words, _WORDS_AT_ONCE):
        for word in range(work.n_planes * _WORDS_AT_ONCE):
            work.planes[first * work.n_planes + word] = 0
        for span in range(0, n_spans, 4):
            _add_four(work, bits, span, n_spans, first)


@inlined
def _tile(work: Frame, bits: Frame, span: int, n_spans: int, first: int) -> Any:
    """A span's words from `first` on. Those of a small leaf are made from its next rows."""
    if span < n_spans and work.slot[span] != _SMALL:
        return advance(bits.words, work.slot[span] * bits.n_words + first)
    words = advance(work.tiles, (span & 3) * _WORDS_AT_ONCE)
    for word in range(_WORDS_AT_ONCE):
        words[word] = 0
    if span < n_spans:
        rows, i, size = advance(work.rows, work.start[span]), work.n_read[span], work.size[span]
        while i < size and rows[i] >> bits.shift >> 6 < first + _WORDS_AT_ONCE:
            group, i = rows[i] >> bits.shift, i + 1
            words[(group >> 6) - first] |= 1 << (group & 63)
        work.n_read[span] = i
    return words


@pasted
def _add_four(work: Frame, bits: Frame, span: int, n_spans: int, first: int) -> None:
    """Three full adders reduce four leaves to one carry, which then ripples up."""
    planes = advance(work.planes, first * work.n_planes)
    a, b = _tile(work, bits, span, n_spans, first), _tile(work, bits, span + 1, n_spans, first)
    c, d = _tile(work, bits, span + 2, n_spans, first), _tile(work, bits, span + 3, n_spans, first)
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
def group_count(work: Frame, group: int) -> int:
    word, count = as_int(group) >> 6, 0
    place = word & (_WORDS_AT_ONCE - 1)
    planes = advance(work.planes, (word - place) * work.n_planes + place)
    for plane in range(work.n_planes):
        count |= (planes[plane * _WORDS_AT_ONCE] >> (group & 63) & 1) << plane
    return count


@inlined
def groups_reaching(work: Frame, bits: Frame, floor: int, found: Any) -> None:
    """A bit for each group whose count is at least `floor`."""
    for first in range(0, bits.n_words, _WORDS_AT_ONCE):
        reaches = advance(found, first)
        for i in range(_WORDS_AT_ONCE):
            reaches[i] = -1
        for plane in range(work.n_planes):
            words = advance(work.planes, first * work.n_planes + plane * _WORDS_AT_ONCE)
            is_optional = (floor >> plane & 1) - 1
            for i in range(_WORDS_AT_ONCE):
                reaches[i] = reaches[i] & words[i] | (reaches[i] | words[i]) & is_optional
