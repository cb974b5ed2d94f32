"""Pick codes from a short row by loading all of it and shuffling, where the processor can."""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types

from gpuforest.backends.numba.instruction import call, has, instruction
from gpuforest.backends.numba.lane_type import INT32, alike, shuffled
from gpuforest.backends.numba.lanes import pick
from gpuforest.core.elementwise import Array

_CODE, _INT64 = ir.IntType(16), ir.IntType(64)
_PIECE, _BYTES = ir.VectorType(_CODE, 8), ir.VectorType(ir.IntType(8), 32)


def is_near(codes: Array, n_lanes: int) -> bool:
    """Whether the rows of these codes may go to `pick_near`."""
    width, step = (stride // codes.itemsize for stride in codes.strides)
    return step == 1 and width <= 64 and (has("avx512bw") or (width >= 8 and n_lanes > 2))


@instruction(None, lambda p, places, n: (alike(p.dtype, places), p, places, types.int64))
def pick_near(builder: Any, pointer: Any, places: Any, n: Any) -> Any:
    """`pick` from a row of n codes that `is_near` accepts. It reads nothing beyond them."""
    if pointer.type.pointee != _CODE or not has("avx2"):
        return pick(builder, pointer, places)
    count = places.type.count
    places = builder.trunc(places, ir.VectorType(_CODE, count))
    picked = (_by_halves if has("avx512bw") else _by_pieces)(builder, pointer, places, n)
    return shuffled(builder, picked, picked, range(count))


def _by_halves(builder: Any, pointer: Any, places: Any, n: Any) -> Any:
    """Loads the first and the last 32 elements, masked where there are fewer, and picks."""
    words = ir.VectorType(_CODE, 32)
    each = partial(_in_each, builder, words)

    def load(start: Any) -> Any:
        is_in = builder.icmp_signed("<", words(list(range(32))), each(n))
        address = builder.bitcast(builder.gep(pointer, [start]), words.as_pointer())
        name = "llvm.masked.load.v32i16.p0"
        return call(builder, name, words, address, INT32(2), is_in, words(None))

    late = builder.sub(n, _INT64(32))
    late = builder.select(builder.icmp_signed(">", late, _INT64(0)), late, _INT64(0))
    places = shuffled(builder, places, places, [lane % places.type.count for lane in range(32)])
    moved = builder.add(places, each(builder.sub(_INT64(32), late)))
    places = builder.select(builder.icmp_signed("<", places, words(32)), places, moved)
    name = "llvm.x86.avx512.vpermi2var.hi.512"
    return call(builder, name, words, load(_INT64(0)), places, load(late))


def _by_pieces(builder: Any, pointer: Any, places: Any, n: Any) -> Any:
    """Loads pieces of eight elements, two to a register. Each gives the places in it, and else 0.

    Pieces that would pass the end start sooner. One that repeats an element does no harm.
    """
    places = shuffled(builder, places, places, [lane % places.type.count for lane in range(8)])
    last = builder.sub(n, _INT64(8))

    def piece(number: int) -> tuple[Any, Any]:
        start = _INT64(8 * number)
        start = builder.select(builder.icmp_signed("<", start, last), start, last)
        place = builder.sub(places, _in_each(builder, _PIECE, start))
        two_bytes = builder.add(builder.mul(place, _PIECE(0x0202)), _PIECE(0x0100))
        wanted = builder.select(builder.icmp_unsigned("<", place, _PIECE(8)), two_bytes, _PIECE(-1))
        address = builder.bitcast(builder.gep(pointer, [start]), _PIECE.as_pointer())
        return builder.load(address, align=2), wanted

    def from_pair(number: int) -> Any:
        pairs = zip(piece(number), piece(number + 1), strict=True)
        operands = (builder.bitcast(shuffled(builder, a, b, range(16)), _BYTES) for a, b in pairs)
        return call(builder, "llvm.x86.avx2.pshuf.b", _BYTES, *operands)

    early, before = reduce(builder.or_, map(from_pair, (0, 2))), builder.block
    with builder.if_then(builder.icmp_signed(">", n, _INT64(32))):
        late, within = reduce(builder.or_, map(from_pair, (4, 6)), early), builder.block
    both = builder.phi(_BYTES)
    both.add_incoming(early, before)
    both.add_incoming(late, within)
    both = builder.bitcast(both, ir.VectorType(_CODE, 16))
    return builder.or_(*(shuffled(builder, both, both, range(i, i + 8)) for i in (0, 8)))


def _in_each(builder: Any, words: Any, number: Any) -> Any:
    first = builder.insert_element(words(None), builder.trunc(number, _CODE), INT32(0))
    return shuffled(builder, first, first, [0] * words.count)
