// The records of gpuforest/core, which documents their fields. The launcher fills them by name.
#pragma once
#include "prelude.cuh"

// Which cells a sparse matrix stores; see core/sparse.py.
struct Stored {
    const i64* row_start;
    const i32* columns;
};

struct Table {
    const u16* codes;
    i32 width;
    Stored stored;
    const u16* zero_code;
    const i64* first_code;
    const double* lowest;
    const double* highest;
};

struct Target {
    const i32* labels;
    i32 n_classes;
    const double* values;
    double unit;
    const double* row_weights;
    double weight_unit;
};

struct Rules {
    i32 max_features;
    i32 max_bins;
    i32 max_depth;
    i32 min_rows_split;
    i32 min_rows_leaf;
    double min_weight_fraction;
    double min_gain_fraction;
    i32 small_node_rows;
    i32 small_node_bins;
};

struct Bag {
    i64* entries;
    const double* tree_weight;
    const double* class_weights;
    const i32* feature_pool;
};

struct Level {
    i32* start;
    i32* stop;
    i32* tree;
    i32* depth;
    i32* left_turns;
    i64* key;
};

struct Splits {
    i32* start;
    i32* cut;
    i32* stop;
    i32* tree;
    i32* left_turns;
    i32* feature;
    i32* last_left_code;
    i32* first_right_code;
    u8* missing_left;
    double* drawn;
    float* gain;
};

struct Branches {
    i32* feature;
    double* threshold;
    u8* missing_left;
    i32* children;
    float* gain;
};

INLINE u32 row_of(i64 entry) { return (u32)entry; }
INLINE u32 count_of(i64 entry) { return (u32)(entry >> 32); }

INLINE bool has_real_weights(const Target& target, const Bag& bag) {
    return target.row_weights || bag.class_weights;
}

INLINE double real_weight(const Target& target, const Bag& bag, i64 entry, i32 tree) {
    double weight = count_of(entry);
    if (target.row_weights) weight *= target.row_weights[row_of(entry)];
    if (bag.class_weights)
        weight *= bag.class_weights[(i64)tree * target.n_classes + target.labels[row_of(entry)]];
    return weight;
}

// How many of the n rising values are at most x.
template <class T, class X> INLINE i64 count_up_to(const T* values, i64 n, X x) {
    i64 low = 0;
    while (n > 0) {
        i64 half = n / 2;
        bool is_past = values[low + half] <= x;
        low = is_past ? low + half + 1 : low;
        n = is_past ? n - half - 1 : half;
    }
    return low;
}

// The place of a cell among the stored ones, or -1.
INLINE i64 find_cell(const Stored& stored, i64 row, i32 column) {
    i64 first = stored.row_start[row];
    i64 cell =
        first + count_up_to(stored.columns + first, stored.row_start[row + 1] - first, column) - 1;
    return cell >= first && stored.columns[cell] == column ? cell : -1;
}
