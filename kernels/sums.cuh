// Sums of 64 bits that many threads add to. A block collects the first n_shared of them in dynamic
// shared memory, as a low and a high word each. All its threads call `open`, and later `close`.
#pragma once
#include "prelude.cuh"

struct BlockSums {
    u64* sums;
    u32* words;
    i32 n_shared;

    INLINE void open() const {
        for (i32 i = threadIdx.x; i < 2 * n_shared; i += blockDim.x) words[i] = 0;
        __syncthreads();
    }
    INLINE void add(i64 i, u64 amount) const {
        if (amount == 0) return;
        if (i < n_shared) add_wide(words + 2 * i, words + 2 * i + 1, amount);
        else atomicAdd(sums + i, amount);
    }
    INLINE void close() const {
        __syncthreads();
        for (i32 i = threadIdx.x; i < n_shared; i += blockDim.x)
            if (u64 amount = (u64)words[2 * i + 1] << 32 | words[2 * i])
                atomicAdd(sums + i, amount);
    }
};
