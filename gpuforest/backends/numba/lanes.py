"""Moving numbers into, across and out of lanes. `lane_type.py` has their arithmetic."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuforest.backends.numba.instruction import instruction
from gpuforest.backends.numba.lane_type import INT32, Lanes, alike, compare, shuffled
from gpuforest.core import shap

LANES = shap.LANES  # 8, which `pick_pairs` and `reorder.py` count on; one vector of Shapley points
_INT64, _REALS = ir.IntType(64), Lanes(types.float64, LANES)


def _address(builder: Any, pointer: Any, number: Any) -> Any:
    first = builder.gep(pointer, [builder.mul(number, number.type(LANES))])
    return builder.bitcast(first, ir.VectorType(pointer.type.pointee, LANES).as_pointer())


@instruction(None, lambda pointer, number: (Lanes(pointer.dtype, LANES), pointer, types.int64))
def load(builder: Any, pointer: Any, number: Any) -> Any:
    """The vector of this number in an array that need not be aligned."""
    return builder.load(_address(builder, pointer, number), align=1)


def _storing(pointer: Any, number: Any, vector: Any) -> tuple[Any, ...]:
    return types.bool_, pointer, types.int64, Lanes(pointer.dtype, LANES)


@instruction(None, _storing)
def store(builder: Any, pointer: Any, number: Any, vector: Any) -> Any:
    builder.store(vector, _address(builder, pointer, number), align=1)
    return cgutils.true_bit


class _VolatileStore(ir.StoreInstr):
    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store ", "store volatile ", 1)


@instruction(None, _storing)
def overwrite(builder: Any, pointer: Any, number: Any, vector: Any) -> Any:
    """`store`, of a vector in which some lanes are those already there.

    LLVM would write only the others, by a masked store, which is very slow on AMD's AVX2.
    """
    builder.store(vector, _address(builder, pointer, number), align=1).__class__ = _VolatileStore
    return cgutils.true_bit


@instruction(None, lambda number: (_REALS, _REALS))
def spread(builder: Any, vector: Any) -> Any:
    """A number in each of `LANES` lanes."""
    return vector


@intrinsic(prefer_literal=True)
def in_lanes(typing: Any, pointer: Any, count: Any) -> Any:
    """The same memory as an array of vectors. It must be aligned to their size.

    What NumPy allocates is aligned to 16 bytes, enough for pairs. Others need `addresses.aligned`.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.CPointer(Lanes(pointer.dtype, count.literal_value))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(pointer, count), emit


@instruction(None, lambda vector: (alike(types.int32, vector), vector))
def lane_numbers(builder: Any, vector: Any) -> Any:
    """0, 1, 2 and so on, in as many lanes as the vector has."""
    return ir.VectorType(INT32, vector.type.count)(list(range(vector.type.count)))


@instruction(None, lambda vector, lane: (vector.element, vector, types.int64))
def one_lane(builder: Any, vector: Any, lane: Any) -> Any:
    return builder.extract_element(vector, lane)


@instruction(None, lambda pointer, places: (alike(pointer.dtype, places), pointer, places))
def pick(builder: Any, pointer: Any, places: Any) -> Any:
    """`pointer[place]` for each lane. Single loads beat the gather of many processors."""
    picked = ir.VectorType(pointer.type.pointee, places.type.count)(ir.Undefined)
    for lane in map(INT32, range(places.type.count)):
        value = builder.load(builder.gep(pointer, [builder.extract_element(places, lane)]))
        picked = builder.insert_element(picked, value, lane)
    return picked


@instruction(None, lambda p, places: (types.UniTuple(alike(p.dtype, places), 2), p, places))
def pick_pairs(builder: Any, pointer: Any, places: Any) -> Any:
    """`pointer[2 * place]` and `pointer[2 * place + 1]`, for eight lanes, by one load each."""
    pairs = builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, 2).as_pointer())
    order = 0, 1, 4, 5, 2, 3, 6, 7  # so that no word has to cross the middle of a register
    parts = [
        builder.load(builder.gep(pairs, [builder.extract_element(places, INT32(lane))]), align=1)
        for lane in order
    ]
    while len(parts) > 2:
        both = range(2 * parts[0].type.count)
        parts = [
            shuffled(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    words = [[2 * order.index(lane) + word for lane in range(LANES)] for word in (0, 1)]
    return cgutils.pack_array(builder, [shuffled(builder, parts[0], parts[1], x) for x in words])


@instruction(None, lambda flags: (types.int64, flags))
def lane_bits(builder: Any, flags: Any) -> Any:
    """Lanes of booleans as the bits of a number."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _INT64)


def _reduced(builder: Any, vector: Any, combine: Any) -> Any:
    while n := vector.type.count // 2:
        vector = combine(*(shuffled(builder, vector, vector, range(i, i + n)) for i in (0, n)))
    return builder.extract_element(vector, INT32(0))


@instruction(None, lambda vector: (vector.element, vector))
def total(builder: Any, vector: Any) -> Any:
    """The sum of real lanes, half onto half, which is the order of a warp's shuffles too."""
    return _reduced(builder, vector, builder.fadd)


@instruction(None, lambda vector: (vector.element, vector))
def highest_of(builder: Any, vector: Any) -> Any:
    return _reduced(builder, vector, lambda a, b: builder.select(compare(builder, ">", a, b), a, b))


@instruction(None, lambda vector: (vector.element, vector))
def union_of(builder: Any, vector: Any) -> Any:
    """The bits that any lane has."""
    return _reduced(builder, vector, builder.or_)


def _pair_order(n: int) -> list[int]:
    """Where each lane's pair lies: 0 2 1 3 4 6 5 7, which AVX2 parts within halves of registers."""
    return [lane ^ 3 if n > 2 and lane % 4 in (1, 2) else lane for lane in range(n)]


@instruction(None, lambda vector: (alike(types.int32, vector), vector))
def pair_places(builder: Any, vector: Any) -> Any:
    """As `lane_numbers`, for memory that `of_pairs` reads."""
    return ir.VectorType(INT32, vector.type.count)(_pair_order(vector.type.count))


@instruction(None, lambda a, b, which: (a, a, b, types.int64))
def of_pairs(builder: Any, a: Any, b: Any, which: Any) -> Any:
    """The first (0) or second (1) of each pair in two vectors that hold pairs."""
    order = _pair_order(a.type.count)
    firsts, seconds = (shuffled(builder, a, b, [2 * pair + i for pair in order]) for i in (0, 1))
    return builder.select(builder.trunc(which, cgutils.bool_t), seconds, firsts)


@instruction(None, lambda a, b, which: (a, a, b, types.int64))
def pairs_of(builder: Any, firsts: Any, seconds: Any, which: Any) -> Any:
    """The first (0) or second (1) of the two vectors that `of_pairs` takes apart."""
    n = firsts.type.count
    lanes = [lane + half for lane in _pair_order(n) for half in (0, n)]
    early, late = (shuffled(builder, firsts, seconds, part) for part in (lanes[:n], lanes[n:]))
    return builder.select(builder.trunc(which, cgutils.bool_t), late, early)


@instruction(None, lambda p, places, amount, n: (types.bool_, p, places, p.dtype, types.int64))
def add_at(builder: Any, pointer: Any, places: Any, amount: Any, n: Any) -> Any:
    """Add the amount to `pointer[place]` for the first n lanes, of which there is at least one."""
    size = 8 * getattr(amount.type, "count", 1)
    if places.type.count == 1:  # only exact splits have bins whose offsets need over 32 bits
        places = builder.zext(places, ir.VectorType(_INT64, 1))
    offsets = builder.mul(places, places.type(size))
    start, done = builder.bitcast(pointer, cgutils.voidptr_t), builder.append_basic_block()
    for lane in range(places.type.count):
        offset = builder.zext(builder.extract_element(offsets, INT32(lane)), _INT64)
        address = builder.bitcast(builder.gep(start, [offset]), pointer.type)
        builder.store(builder.add(builder.load(address), amount), address)
        further = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("==", n, _INT64(lane + 1)), done, further)
        builder.position_at_end(further)
    builder.branch(done)
    builder.position_at_end(done)
    return cgutils.true_bit
