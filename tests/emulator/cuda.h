// The part of CUDA C++ that the kernels use, for g++. Like NVRTC, it includes no standard header.
#pragma once
#include "scheduler.h"

#define EMULATED 1
#define DYNAMIC_SHARED(name) unsigned char* name = emulator::state.dynamic_shared

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
// These are all that a library of kernels has in its .bss, which the scheduler dirties per block.
#define __shared__ static

#define threadIdx (static_cast<const emulator::Index&>(emulator::state.thread))
#define blockIdx (static_cast<const emulator::Index&>(emulator::state.block))
#define blockDim (static_cast<const emulator::Index&>(emulator::state.block_size))
#define gridDim (static_cast<const emulator::Index&>(emulator::state.grid_size))

typedef decltype(sizeof 0) size_t;
extern "C" int printf(const char*, ...);
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace emulator {

// As a default argument, this records the place of the call.
struct Place {
    const char* file;
    int line;
    Place(const char* file = __builtin_FILE(), int line = __builtin_LINE())
        : file(file), line(line) {}
};

template <class To, class From>
inline To copy_bits(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

inline int lane() { return state.thread.x % WARP_SIZE; }

inline int barrier(bool predicate, Place place) {
    wait(BARRIER, predicate, place.file, place.line);
    return state.barrier_count;
}

inline void meet_warp(Wait reason, unsigned mask, unsigned long long value, Place place) {
    if (mask != ~0u) fail("only the full mask is emulated, at %s:%d", place.file, place.line);
    wait(reason, value, place.file, place.line);
}

// Lanes form groups of `width`. A source outside the caller's group leaves it its own value.
template <class T>
inline T shuffle(unsigned mask, T value, int source, int width, Place place) {
    meet_warp(SHUFFLE, mask, copy_bits<unsigned long long>(value), place);
    return (source & -width) == (lane() & -width) ? copy_bits<T>(state.exchanged[source]) : value;
}

template <class T>
inline T replace(T* address, T value) {
    T old = *address;
    *address = value;
    return old;
}

template <class T>
inline T next_argument(const unsigned char*& cursor) {
    T value;
    __builtin_memcpy(&value, cursor, sizeof(T));
    cursor += sizeof(T);
    return value;
}

template <auto function>
struct Entry;

template <class... Parameters, void (*function)(Parameters...)>
struct Entry<function> {
    // Braces evaluate their arguments from left to right; a call's parentheses need not.
    explicit Entry(Parameters... values) { function(values...); }
    static void call(const unsigned char* cursor) { Entry{next_argument<Parameters>(cursor)...}; }

    static constexpr Kernel describe(int max_threads = 1024, int = 0) {
        return {call, (sizeof(Parameters) + ... + 0), max_threads, __bss_start, _end};
    }
};

}  // namespace emulator

// Goes after a kernel's declaration, with its launch bounds.
#define EMULATOR_ENTRY(name, ...)                                       \
    extern "C" EMULATOR_EXPORT const emulator::Kernel emulated_##name = \
        emulator::Entry<name>::describe(__VA_ARGS__);

#define EMULATOR_HERE emulator::Place place = emulator::Place()

inline void __syncthreads(EMULATOR_HERE) { emulator::barrier(false, place); }
inline int __syncthreads_count(int vote, EMULATOR_HERE) { return emulator::barrier(vote, place); }
inline int __syncthreads_or(int vote, EMULATOR_HERE) { return emulator::barrier(vote, place) > 0; }
inline int __syncthreads_and(int vote, EMULATOR_HERE) { return !emulator::barrier(!vote, place); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap(EMULATOR_HERE) { emulator::fail("trapped at %s:%d", place.file, place.line); }

inline void __syncwarp(unsigned mask = ~0u, EMULATOR_HERE) {
    emulator::meet_warp(emulator::SYNCWARP, mask, 0, place);
}
inline unsigned __ballot_sync(unsigned mask, int vote, EMULATOR_HERE) {
    emulator::meet_warp(emulator::VOTE, mask, vote != 0, place);
    return emulator::state.ballot;
}
inline int __any_sync(unsigned mask, int vote, EMULATOR_HERE) {
    return __ballot_sync(mask, vote, place) != 0;
}
inline int __all_sync(unsigned mask, int vote, EMULATOR_HERE) {
    return __ballot_sync(mask, !vote, place) == 0;
}

// Overloads rather than templates, so that arguments convert as they do in CUDA.
#define EMULATOR_SHUFFLES(T)                                                                      \
    inline T __shfl_sync(unsigned mask, T x, int source, int width = 32, EMULATOR_HERE) {         \
        source = (emulator::lane() & -width) | (source & (width - 1));                            \
        return emulator::shuffle(mask, x, source, width, place);                                  \
    }                                                                                             \
    inline T __shfl_up_sync(unsigned mask, T x, unsigned n, int width = 32, EMULATOR_HERE) {      \
        return emulator::shuffle(mask, x, emulator::lane() - int(n % 32), width, place);          \
    }                                                                                             \
    inline T __shfl_down_sync(unsigned mask, T x, unsigned n, int width = 32, EMULATOR_HERE) {    \
        return emulator::shuffle(mask, x, emulator::lane() + int(n % 32), width, place);          \
    }                                                                                             \
    inline T __shfl_xor_sync(unsigned mask, T x, int bits, int width = 32, EMULATOR_HERE) {       \
        int source = emulator::lane() ^ (bits & 31); /* an earlier group may be read */           \
        return emulator::shuffle(mask, x, source, source < emulator::lane() ? 32 : width, place); \
    }
EMULATOR_SHUFFLES(int)
EMULATOR_SHUFFLES(unsigned)
EMULATOR_SHUFFLES(long)
EMULATOR_SHUFFLES(unsigned long)
EMULATOR_SHUFFLES(long long)
EMULATOR_SHUFFLES(unsigned long long)
EMULATOR_SHUFFLES(float)
EMULATOR_SHUFFLES(double)

#define EMULATOR_MIN_MAX(Result, A, B)                    \
    inline Result min(A a, B b) { return a < b ? a : b; } \
    inline Result max(A a, B b) { return a > b ? a : b; }
#define EMULATOR_INTEGER_MIN_MAX(T)                      \
    EMULATOR_MIN_MAX(T, T, T)                            \
    EMULATOR_MIN_MAX(unsigned T, unsigned T, unsigned T) \
    EMULATOR_MIN_MAX(unsigned T, unsigned T, T)          \
    EMULATOR_MIN_MAX(unsigned T, T, unsigned T)
EMULATOR_INTEGER_MIN_MAX(int)
EMULATOR_INTEGER_MIN_MAX(long)
EMULATOR_INTEGER_MIN_MAX(long long)

#define EMULATOR_MATH_1(name)                                     \
    inline double name(double x) { return __builtin_##name(x); }  \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline float name##f(float x) { return __builtin_##name##f(x); }
EMULATOR_MATH_1(fabs)
EMULATOR_MATH_1(floor)
EMULATOR_MATH_1(ceil)
EMULATOR_MATH_1(rint)
EMULATOR_MATH_1(sqrt)
EMULATOR_MATH_1(exp)
EMULATOR_MATH_1(log)
EMULATOR_MATH_1(log2)
inline double fmin(double a, double b) { return __builtin_fmin(a, b); }
inline double fmax(double a, double b) { return __builtin_fmax(a, b); }
inline float fminf(float a, float b) { return __builtin_fminf(a, b); }
inline float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline bool isnan(double x) { return x != x; }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }

// Nothing runs in between, so a plain update is atomic. That also hides a missing atomic.
#define EMULATOR_ATOMIC(T, name, result) \
    inline T name(T* address, T x) { return emulator::replace<T>(address, result); }
#define EMULATOR_ATOMICS(T)                                                     \
    EMULATOR_ATOMIC(T, atomicAdd, *address + x)                                 \
    EMULATOR_ATOMIC(T, atomicMin, min(*address, x))                             \
    EMULATOR_ATOMIC(T, atomicMax, max(*address, x))                             \
    EMULATOR_ATOMIC(T, atomicOr, *address | x)                                  \
    EMULATOR_ATOMIC(T, atomicAnd, *address & x)                                 \
    EMULATOR_ATOMIC(T, atomicExch, x)                                           \
    inline T atomicCAS(T* address, T expected, T x) {                           \
        return emulator::replace(address, *address == expected ? x : *address); \
    }
EMULATOR_ATOMICS(int)
EMULATOR_ATOMICS(unsigned)
EMULATOR_ATOMICS(long long)
EMULATOR_ATOMICS(unsigned long long)
EMULATOR_ATOMIC(int, atomicSub, *address - x)
EMULATOR_ATOMIC(unsigned, atomicSub, *address - x)
EMULATOR_ATOMIC(float, atomicAdd, *address + x)
EMULATOR_ATOMIC(double, atomicAdd, *address + x)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline unsigned __vminu2(unsigned a, unsigned b) {
    return min(a >> 16, b >> 16) << 16 | min(a & 0xffffu, b & 0xffffu);
}
inline unsigned __vmaxu2(unsigned a, unsigned b) {
    return max(a >> 16, b >> 16) << 16 | max(a & 0xffffu, b & 0xffffu);
}

inline long long __double_as_longlong(double x) { return emulator::copy_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::copy_bits<double>(x); }
inline int __float_as_int(float x) { return emulator::copy_bits<int>(x); }
inline float __int_as_float(int x) { return emulator::copy_bits<float>(x); }
inline unsigned __float_as_uint(float x) { return emulator::copy_bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return emulator::copy_bits<float>(x); }

template <class T>
inline T __ldg(const T* address) {
    return *address;
}

#define EMULATOR_VECTORS(name, T)                              \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(float, float)
