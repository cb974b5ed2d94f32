// Types and the ways in which threads work together. NVRTC has no standard headers.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

#define INLINE __device__ __forceinline__
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) unsigned char name[]
#endif

constexpr i32 WARP = 32;
constexpr u32 ALL_LANES = 0xFFFFFFFFu;
constexpr i32 MAX_I32 = 0x7FFFFFFF;
constexpr i64 MAX_I64 = 0x7FFFFFFFFFFFFFFFll;

INLINE double infinity() { return __longlong_as_double(0x7FF0000000000000ll); }
INLINE double not_a_number() { return __longlong_as_double(0x7FF8000000000000ll); }

INLINE i32 lane() { return threadIdx.x % WARP; }
INLINE u32 lanes_below() { return (1u << lane()) - 1; }
INLINE i64 thread_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

struct Sum {
    template <class T> INLINE T operator()(T a, T b) const { return a + b; }
};
struct Least {
    template <class T> INLINE T operator()(T a, T b) const { return a < b ? a : b; }
};
struct Most {
    template <class T> INLINE T operator()(T a, T b) const { return a > b ? a : b; }
};

template <class T, class Op> INLINE T warp_reduce(T value, Op op) {
    for (i32 distance = WARP / 2; distance > 0; distance /= 2)
        value = op(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// Sums each lane's value with those before it in its group of `width` lanes, a power of two.
template <class T> INLINE T warp_running_sum(T value, i32 width = WARP) {
    for (i32 distance = 1; distance < width; distance *= 2) {
        T before = __shfl_up_sync(ALL_LANES, value, distance);
        if ((lane() & (width - 1)) >= distance) value += before;
    }
    return value;
}

// Every thread of the block calls it, and gets the result.
template <class T, class Op> INLINE T block_reduce(T value, Op op) {
    __shared__ T of_warp[WARP];
    value = warp_reduce(value, op);
    if (blockDim.x == WARP) return value;
    __syncthreads();
    if (lane() == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (i32 warp = 1; warp < (i32)blockDim.x / WARP; ++warp) value = op(value, of_warp[warp]);
    return value;
}

// The threads that share a job: one, or a block.
struct OneThread {
    static INLINE i32 rank() { return 0; }
    static INLINE i32 size() { return 1; }
    template <class T, class Op> static INLINE T reduce(T value, Op) { return value; }
};
struct WholeBlock {
    static INLINE i32 rank() { return threadIdx.x; }
    static INLINE i32 size() { return blockDim.x; }
    template <class T, class Op> static INLINE T reduce(T value, Op op) {
        return block_reduce(value, op);
    }
};

// Adds to a 64-bit sum held as two words. Only 32-bit atomics are native in shared memory.
INLINE void add_wide(u32* low, u32* high, u64 amount) {
    u32 low_part = (u32)amount;
    u32 high_part = (u32)(amount >> 32) + (atomicAdd(low, low_part) + low_part < low_part);
    if (high_part) atomicAdd(high, high_part);
}

// Integers that order as the floats do, with both zeros alike and NaN last. CuPy compiles with
// flush-to-zero, under which float32 subnormals would compare, and even widen, as 0.
INLINE i32 order_key(float x) {
    i32 bits = __float_as_int(x), size = bits & MAX_I32;
    return size > 0x7F800000 ? MAX_I32 : bits < 0 ? -size : size;
}
INLINE i64 order_key(double x) {
    i64 bits = __double_as_longlong(x), size = bits & MAX_I64;
    return size > 0x7FF0000000000000ll ? MAX_I64 : bits < 0 ? -size : size;
}
INLINE double from_order_key(i64 key) {
    return __longlong_as_double(key < 0 ? -key | ~MAX_I64 : key);
}

INLINE double exact_double(double x) { return x; }
INLINE double exact_double(float x) {
    i32 bits = __float_as_int(x);
    return bits & 0x7F800000 ? (double)x : order_key(x) * 0x1p-149;
}
