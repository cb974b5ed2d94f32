// What the kernels that split nodes share: their inputs, and how they report splits and children.
// Defines: CRITERION, RANDOM_CUTS, SPARSE, CATEGORIES, WEIGHTED_FEATURES.
#pragma once
#include "categories.cuh"
#include "formulas.cuh"
#include "records.cuh"

constexpr i32 LOOKS_PER_CANDIDATE = 4;
constexpr bool BY_MEANS = CRITERION == SQUARED_ERROR || CRITERION == BINARY_GINI;

// Each counter has a cache line to itself. backends/cuda/split.py lists them in the same order.
enum Counter { N_SPLITS, N_TINY, N_SHORTFALLS, N_CHILDREN, N_SMALL, N_MEDIUM, N_LARGE, N_CHUNKS };
constexpr i32 COUNTER_STRIDE = 32;

// A row of a node, in that node's fixed point.
struct __align__(16) Staged {
    u32 row;
    u32 count;
    u32 weight;
    u32 value;  // a class, or a target
};

struct Growth {
    Table table;
    Target target;
    Bag bag;
    Rules rules;
    const i32* orders;
    i32 n_orders;
    i32 n_pooled;
    Staged* staged;  // one per position
    Splits splits;
    Level tiny;  // nodes of up to tiny_rows, set aside until no others are open
    i32 tiny_rows;
    i32* counters;
    Levels levels;  // this and the rest are read only with CATEGORIES
    const i32* place;
    const i32* shift;
    Ranking ranking;
};

struct Node {
    i32 start, stop, tree, depth, left_turns;
    i64 key;
    INLINE i32 n_rows() const { return stop - start; }
};

struct Split {
    i32 start, cut, stop, left_turns, feature, last_left_code, first_right_code;
    bool missing_left;
    double drawn;
    float gain;
};

INLINE i32 count_off(const Growth& growth, Counter counter, i32 n = 1) {
    return atomicAdd(&growth.counters[counter * COUNTER_STRIDE], n);
}

INLINE Node read_node(const Level& level, i32 i) {
    return {level.start[i], level.stop[i],       level.tree[i],
            level.depth[i], level.left_turns[i], level.key[i]};
}

INLINE void write_node(const Level& level, i32 i, const Node& node) {
    level.start[i] = node.start;
    level.stop[i] = node.stop;
    level.tree[i] = node.tree;
    level.depth[i] = node.depth;
    level.left_turns[i] = node.left_turns;
    level.key[i] = node.key;
}

INLINE void write_split(const Splits& splits, i32 i, i32 tree, const Split& split) {
    splits.start[i] = split.start;
    splits.cut[i] = split.cut;
    splits.stop[i] = split.stop;
    splits.tree[i] = tree;
    splits.left_turns[i] = split.left_turns;
    splits.feature[i] = split.feature;
    splits.last_left_code[i] = split.last_left_code;
    splits.first_right_code[i] = split.first_right_code;
    splits.missing_left[i] = split.missing_left;
    splits.drawn[i] = split.drawn;
    splits.gain[i] = split.gain;
}

INLINE Node child_of(const Node& node, i32 cut, i32 side) {
    return {
        side == LEFT ? node.start : cut,  side == LEFT ? cut : node.stop, node.tree, node.depth + 1,
        node.left_turns + (side == LEFT), derive(node.key, side)
    };
}

INLINE bool is_open(const Rules& rules, const Node& node) {
    return node.n_rows() >= rules.min_rows_split && node.depth < rules.max_depth;
}

// Leaves a node to be split later.
INLINE void hand_on(const Growth& growth, const Level& children, const Node& node) {
    if (node.n_rows() <= growth.tiny_rows) write_node(growth.tiny, count_off(growth, N_TINY), node);
    else write_node(children, count_off(growth, N_CHILDREN), node);
}

INLINE i32 table_code_at(const Table& table, u32 row, i32 feature) {
    if (!SPARSE) return __ldg(table.codes + (u64)row * (u32)table.width + feature);
    i64 cell = find_cell(table.stored, row, feature);
    return cell < 0 ? table.zero_code[feature] : table.codes[cell];
}

INLINE i32 code_at(const Growth& growth, i32 tree, u32 row, i32 feature) {
    i32 column = CATEGORIES ? __ldg(growth.ranking.column + feature) : NO_COLUMN;
    if (column == NO_COLUMN) return table_code_at(growth.table, row, feature);
    i32 code = level_code_at(growth.levels, row, __ldg(growth.place + column));
    if (code == MISSING) return MISSING;
    return 1 + (rank_of(growth.ranking, tree, column, code - 1) >> __ldg(growth.shift + column));
}

// Whether a code goes left. MISSING is the lowest code; where it goes right, it wraps round.
INLINE bool goes_left(i32 code, i32 last_left, bool missing_left) {
    return (u32)(code - !missing_left) <= (u32)(last_left - !missing_left);
}

INLINE bool is_allowed(
    const Rules& rules, i32 n_left, i32 n_right, u32 weight_left, u32 weight_right, u32 min_weight
) {
    return min(n_left, n_right) >= rules.min_rows_leaf &&
           min(weight_left, weight_right) >= min_weight;
}
