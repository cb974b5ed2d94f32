// The nodes of core/layout.py, with thresholds held as order keys. Defines: WIDE.
#pragma once
#include "records.cuh"

#if WIDE
typedef i64 Key;
typedef u64 Link;
constexpr Key NAN_KEY = MAX_I64;
#else
typedef i32 Key;
typedef u32 Link;
constexpr Key NAN_KEY = MAX_I32;
#endif

struct __align__(2 * sizeof(Key)) WalkNode {
    Key threshold;  // a leaf's payload
    Link link;
};

struct Layout {
    WalkNode* nodes;
    i32 feature_bits;
    const i64* leaf_start;  // of each tree
    i32 n_classes;          // 0 for a regressor
    const i64* cell_start;
    const i32* label;
    const double* amount;  // a share per cell, or a mean per leaf
};

INLINE i64 node_start(const Layout& layout, i32 tree) { return 2 * layout.leaf_start[tree] - tree; }
