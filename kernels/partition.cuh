// Moves a node's rows to its children. Specification: backends/array/split.py
// Sums are integers, so the order of rows within a child is free: left rows fill the node from its
// start and right rows from its end, in whatever order warps come.
#pragma once
#include "scan.cuh"

struct Moved {
    i32 n_left, n_right, nearest_left, nearest_right;
    static INLINE Moved none() { return {0, 0, MISSING, MAX_I32}; }
};

// A block moves the staged rows from start to stop back into the node's entries.
INLINE void move_rows(
    const Growth& growth, const Node& node, i32 start, i32 stop, const Choice& choice, Moved* moved
) {
    constexpr i32 STRIPS = 4;  // of one row per lane, placed with one pair of atomics
    i32 nearest_left = MISSING, nearest_right = MAX_I32;
    i32 feature = choice.feature, last_left = choice.last_left;
    bool missing_left = choice.missing_left;
    for (i32 first = start + threadIdx.x / WARP * WARP * STRIPS; first < stop;
         first += blockDim.x * STRIPS) {
        i64 entries[STRIPS];
        i32 codes[STRIPS], n_left = 0, n_moved = min(WARP * STRIPS, stop - first);
        u32 lefts[STRIPS];
#pragma unroll
        for (i32 j = 0; j < STRIPS; ++j)  // a Staged begins with its entry
            entries[j] = *(const i64*)&growth.staged[min(first + j * WARP + lane(), stop - 1)];
#pragma unroll
        for (i32 j = 0; j < STRIPS; ++j)
            codes[j] = code_at(growth, node.tree, row_of(entries[j]), feature);
#pragma unroll
        for (i32 j = 0; j < STRIPS; ++j) {
            bool is_left = goes_left(codes[j], last_left, missing_left);
            lefts[j] = __ballot_sync(ALL_LANES, is_left && j * WARP + lane() < n_moved);
            n_left += __popc(lefts[j]);
            if (codes[j] <= last_left) nearest_left = max(nearest_left, codes[j]);
            else nearest_right = min(nearest_right, codes[j]);
        }
        i32 n_before = 0;
        if (lane() < 2)
            n_before = lane() ? atomicAdd(&moved->n_right, n_moved - n_left)
                              : atomicAdd(&moved->n_left, n_left);
        i32 left = node.start + __shfl_sync(ALL_LANES, n_before, 0);
        i32 right = node.stop - __shfl_sync(ALL_LANES, n_before, 1) - (n_moved - n_left);
#pragma unroll
        for (i32 j = 0; j < STRIPS; ++j) {
            i32 n_below = __popc(lefts[j] & lanes_below());
            i32 place = lefts[j] >> lane() & 1 ? left + n_below : right + lane() - n_below;
            if (j * WARP + lane() < n_moved) growth.bag.entries[place] = entries[j];
            left += __popc(lefts[j]), right += WARP - __popc(lefts[j]);
        }
    }
    nearest_left = warp_reduce(nearest_left, Most());
    nearest_right = warp_reduce(nearest_right, Least());
    if (lane() == 0) {
        atomicMax(&moved->nearest_left, nearest_left);
        atomicMin(&moved->nearest_right, nearest_right);
    }
}

INLINE Split split_of(const Node& node, const Choice& choice, const Moved& moved, double gain) {
    // A node that saw no missing value sends later ones to the child with more rows.
    bool missing_left = choice.has_missing ? choice.missing_left : moved.n_left > moved.n_right;
    i32 first_right = moved.nearest_right == MAX_I32 ? MISSING : moved.nearest_right;
    return {node.start,     node.start + moved.n_left,
            node.stop,      node.left_turns,
            choice.feature, moved.nearest_left,
            first_right,    missing_left,
            choice.drawn,   (float)gain};
}

// Threads 0 to 2 of a block record a finished split and hand on its open children.
INLINE void report_split(
    const Growth& growth, const Level& children, const Node& node, const Split& split
) {
    if (threadIdx.x == 2) write_split(growth.splits, count_off(growth, N_SPLITS), node.tree, split);
    if (threadIdx.x >= 2) return;
    Node child = child_of(node, split.cut, threadIdx.x);
    if (is_open(growth.rules, child)) hand_on(growth, children, child);
}
