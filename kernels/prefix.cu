// Running totals of an int32 array, or of its non-zeros, in three passes.
// A strip is the STRIP elements that one warp reads.
#include "prelude.cuh"

constexpr i32 STRIP = 1024;

// Grid: one warp per strip. Writes totals[n_strips].
extern "C" __global__ void total_strips(
    const i32* __restrict__ values, i64 n, bool counts_nonzero, i64* totals
) {
    i64 strip = thread_in_grid() / WARP, total = 0;
    if (strip * STRIP >= n) return;
    for (i64 i = strip * STRIP + lane(); i < min(n, (strip + 1) * STRIP); i += WARP)
        total += counts_nonzero ? values[i] != 0 : values[i];
    total = warp_reduce(total, Sum());
    if (lane() == 0) totals[strip] = total;
}

// Grid: one block. Turns totals[n_strips + 1] into the sum before each strip, and the whole.
extern "C" __global__ void __launch_bounds__(1024) accumulate_strips(i64* totals, i64 n_strips) {
    __shared__ i64 of_warp[WARP];
    i64 carried = 0;
    for (i64 first = 0; first < n_strips; first += blockDim.x) {
        i64 strip = first + threadIdx.x, own = strip < n_strips ? totals[strip] : 0;
        i64 running = warp_running_sum(own);
        if (lane() == WARP - 1) of_warp[threadIdx.x / WARP] = running;
        __syncthreads();
        i64 warps = warp_running_sum(lane() < (i32)blockDim.x / WARP ? of_warp[lane()] : 0ll);
        i64 through_warp = __shfl_sync(ALL_LANES, warps, threadIdx.x / WARP);
        if (strip < n_strips)
            totals[strip] = carried + through_warp - of_warp[threadIdx.x / WARP] + running - own;
        carried += __shfl_sync(ALL_LANES, warps, WARP - 1);
        __syncthreads();
    }
    if (threadIdx.x == 0) totals[n_strips] = carried;
}

// Grid: one warp per strip. Writes sums[n + 1]: the sum of the values before each, and the whole.
extern "C" __global__ void write_running_total(
    const i32* __restrict__ values, i64 n, const i64* __restrict__ strip_start, i64* sums
) {
    i64 strip = thread_in_grid() / WARP;
    if (strip * STRIP >= n) return;
    i64 carried = strip_start[strip];
    if (thread_in_grid() == 0) sums[0] = 0;
    for (i64 first = strip * STRIP; first < min(n, (strip + 1) * STRIP); first += WARP) {
        i64 i = first + lane(), running = carried + warp_running_sum<i64>(i < n ? values[i] : 0);
        if (i < n) sums[i + 1] = running;
        carried = __shfl_sync(ALL_LANES, running, WARP - 1);
    }
}

// Grid: one warp per strip. Lists the places of non-zeros, and may replace each by its rank.
extern "C" __global__ void write_nonzero(
    i32* values, i64 n, const i64* __restrict__ strip_start, bool leaves_ranks, i32* places
) {
    i64 strip = thread_in_grid() / WARP;
    if (strip * STRIP >= n) return;
    i32 carried = strip_start[strip];
    for (i64 first = strip * STRIP; first < min(n, (strip + 1) * STRIP); first += WARP) {
        i64 i = first + lane();
        bool is_set = i < n && values[i] != 0;
        u32 set = __ballot_sync(ALL_LANES, is_set);
        i32 rank = carried + __popc(set & lanes_below());
        if (is_set) places[rank] = i;
        if (is_set && leaves_ranks) values[i] = rank;
        carried += __popc(set);
    }
}
