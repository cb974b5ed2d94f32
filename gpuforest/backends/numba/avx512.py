"""Two moves across lanes that are single instructions with AVX-512, and slow without it."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from gpuforest.backends.numba.instruction import call, has
from gpuforest.backends.numba.lane_type import INT32, Lanes, shuffled
from gpuforest.backends.numba.lanes import pick

_INT64 = ir.IntType(64)


@cache
def is_there() -> bool:
    return has(cpu_target.target_context, "avx512bw")


@intrinsic
def can_compress(typing: Any) -> Any:
    return types.bool_(), lambda context, *_: cgutils.bool_t(is_there())


@intrinsic
def store_compressed(typing: Any, pointer: Any, vector: Any, flags: Any) -> Any:
    """Store a whole vector, with the flagged lanes moved to its front. Needs `can_compress`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, lanes, chosen = arguments
        if is_there():
            name = f"llvm.x86.avx512.mask.compress.v{vector.count}i64"
            front = call(builder, name, lanes.type, lanes, lanes, chosen)
            builder.store(front, builder.bitcast(address, lanes.type.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(pointer, vector, flags), emit


@intrinsic
def pick_near(typing: Any, pointer: Any, places: Any, n: Any) -> Any:
    """`pick` from the first n <= 64 elements, on any processor."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if pointer.dtype == types.uint16 and is_there():
            return _permuted(builder, *arguments)
        return pick(builder, *arguments[:2])

    return Lanes(pointer.dtype, places.count)(pointer, places, types.int64), emit


def _permuted(builder: Any, pointer: Any, places: Any, n: Any) -> Any:
    """Loads the first and the last 32 elements, masked where there are fewer, and picks."""
    word = pointer.type.pointee
    words, count = ir.VectorType(word, 32), places.type.count

    def each(number: Any) -> Any:
        first = builder.insert_element(words(None), builder.trunc(number, word), INT32(0))
        return shuffled(builder, first, first, [0] * 32)

    def load(start: Any) -> Any:
        is_in = builder.icmp_signed("<", words(list(range(32))), each(n))
        address = builder.bitcast(builder.gep(pointer, [start]), words.as_pointer())
        name = "llvm.masked.load.v32i16.p0"
        return call(builder, name, words, address, INT32(2), is_in, words(None))

    late = builder.sub(n, _INT64(32))
    late = builder.select(builder.icmp_signed(">", late, _INT64(0)), late, _INT64(0))
    places = builder.trunc(places, ir.VectorType(word, count))
    places = shuffled(builder, places, places, [lane % count for lane in range(32)])
    moved = builder.add(places, each(builder.sub(_INT64(32), late)))
    places = builder.select(builder.icmp_signed("<", places, words(32)), places, moved)
    name = "llvm.x86.avx512.vpermi2var.hi.512"
    picked = call(builder, name, words, load(_INT64(0)), places, load(late))
    return shuffled(builder, picked, picked, range(count))
