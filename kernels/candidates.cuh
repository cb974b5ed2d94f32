// Which features a node tries, and how it bins them. Specification: backends/array/candidates.py
#pragma once
#include "growth.cuh"

constexpr i32 WINDOW = 32;  // features looked at together

// The codes that a feature has in a node.
struct CodeRange {
    u32 least;          // MISSING if any is
    u32 below_present;  // one less than the lowest that is not MISSING
    u32 highest;

    static INLINE CodeRange empty() { return {0xFFFFFFFFu, 0xFFFFFFFFu, 0}; }
    INLINE void add(u32 code) {
        least = min(least, code);
        below_present = min(below_present, code - 1);
        highest = max(highest, code);
    }
    INLINE void merge_atomically(const CodeRange& other) {
        atomicMin(&least, other.least);
        atomicMin(&below_present, other.below_present);
        atomicMax(&highest, other.highest);
    }
    INLINE i32 lowest() const { return below_present + 1; }
    INLINE bool has_missing() const { return least == MISSING; }
    INLINE bool varies() const { return least != highest; }
};

// A feature that varies. Bin 0 holds its missing values, and bins 1 to n_bins the others.
struct Candidate {
    i32 feature, origin, shift, n_bins, highest;
    bool has_missing;
    double drawn;

    INLINE i32 bin_of(i32 code) const {
        i32 bin = RANDOM_CUTS ? code > origin : (code - origin) >> shift;
        return code == MISSING ? 0 : bin + 1;
    }
    INLINE i32 last_code_in(i32 bin) const {
        return bin == n_bins ? highest : origin + (bin << shift) - 1;
    }
};

INLINE i32 feature_at(const Growth& growth, const Node& node, i32 look) {
#if WEIGHTED_FEATURES  // growth.orders is Bag.feature_orders
    i64 n_pooled = growth.n_pooled;
    const i32* orders = growth.orders + (i64)node.tree * (TIER_LINES + growth.n_orders) * n_pooled;
    i32 place = __ldg(orders + weighted_cell(node.key, look, growth.n_orders, n_pooled));
    i32 feature =
        rotate_in_tier(node.key, place, __ldg(orders + place), __ldg(orders + n_pooled + place));
#else
    i32 feature =
        __ldg(growth.orders + order_cell(node.key, look, growth.n_orders, growth.n_pooled));
    feature = rotate_feature(node.key, feature, growth.n_pooled);
#endif
    const i32* pool = growth.bag.feature_pool;
    return pool ? pool[(i64)node.tree * growth.n_pooled + feature] : feature;
}

INLINE i32 max_looks(const Growth& growth) {
    return min((i64)LOOKS_PER_CANDIDATE * growth.rules.max_features, (i64)growth.n_pooled);
}

// Whether a node that has found n_found varying features takes look number `look`.
INLINE bool looks_on(const Growth& growth, i32 look, i32 n_found, i32 n_wanted) {
    return n_found < n_wanted && look < (n_found ? max_looks(growth) : growth.n_pooled);
}

INLINE i32 bins_for(const Rules& rules, i32 n_rows) {
    return RANDOM_CUTS                       ? 2
           : n_rows <= rules.small_node_rows ? rules.small_node_bins
                                             : rules.max_bins;
}

// The lowest value under each code of a feature, by code.
INLINE const double* values_of(const Table& table, i32 feature) {
    return table.lowest + table.first_code[feature] - 1;
}

INLINE double draw_cut(const Table& table, i64 key, i32 feature, const CodeRange& range) {
    const double* values = values_of(table, feature);
    double fraction = uniform(derive(key, FIRST_CUT + (i64)feature));
    return between(values[range.lowest()], values[range.highest], fraction);
}

INLINE Candidate
candidate_for(const Growth& growth, const Node& node, i32 feature, const CodeRange& range) {
    i32 lowest = range.lowest(), highest = range.highest;
    Candidate found = {feature, lowest, 0, 2, highest, range.has_missing(), not_a_number()};
    if (RANDOM_CUTS) {
        found.drawn = draw_cut(growth.table, node.key, feature, range);
        const double* above = values_of(growth.table, feature) + lowest + 1;
        found.origin += count_up_to(above, highest - lowest, found.drawn);
    } else {
        found.shift = bin_shift(highest - lowest, bins_for(growth.rules, node.n_rows()));
        found.n_bins = ((highest - lowest) >> found.shift) + 1;
    }
    return found;
}

// Shares a block among n <= WINDOW features, so that the threads of a warp read the same few rows:
// this thread has feature `slot`, and takes every `step`-th row or bin from `first`.
struct Share {
    i32 slot, first, step;
    INLINE Share(i32 n) {
        first = threadIdx.x / n, slot = threadIdx.x - first * n, step = blockDim.x / n;
    }
    INLINE bool is_idle() const { return first >= step; }
};

// A block finds the ranges[n_looks] of looks from first_look, over positions start to stop.
INLINE void find_ranges(
    const Growth& growth, const Node& node, i32 start, i32 stop, i32 first_look, i32 n_looks,
    CodeRange* ranges
) {
    if ((i32)threadIdx.x < n_looks) ranges[threadIdx.x] = CodeRange::empty();
    __syncthreads();
    Share share(n_looks);
    if (!share.is_idle()) {
        i32 feature = feature_at(growth, node, first_look + share.slot);
        CodeRange range = CodeRange::empty();
#pragma unroll 8
        for (i32 i = start + share.first; i < stop; i += share.step)
            range.add(code_at(growth, node.tree, row_of(growth.bag.entries[i]), feature));
        ranges[share.slot].merge_atomically(range);
    }
    __syncthreads();
}

// A warp lists as `chosen` the looks that the node takes, given n_found before. Returns how many.
INLINE i32 choose_candidates(
    const Growth& growth, const Node& node, const CodeRange* ranges, i32 first_look, i32 n_looks,
    i32 n_found, Candidate* chosen
) {
    bool varies = lane() < n_looks && ranges[lane()].varies();
    i32 n_before = __popc(__ballot_sync(ALL_LANES, varies) & lanes_below());
    i32 look = first_look + lane();
    bool is_taken = varies && looks_on(growth, look, n_found + n_before, growth.rules.max_features);
    if (is_taken)
        chosen[n_before] =
            candidate_for(growth, node, feature_at(growth, node, look), ranges[lane()]);
    return __popc(__ballot_sync(ALL_LANES, is_taken));
}
