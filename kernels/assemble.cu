// Numbers splits and gives them thresholds. Specification: backends/array/assemble.py
#include "formulas.cuh"
#include "records.cuh"

// Grid: one thread per split, and at least one per element of tree_start[n_trees + 1].
// Sets opens_leaf[n_positions + 1], which the caller zeroes, at each cut and root and at the end.
extern "C" __global__ void mark_leaves(
    const i32* __restrict__ cuts, i32 n_splits, const i64* __restrict__ tree_start, i32 n_trees,
    i32* opens_leaf
) {
    i64 i = thread_in_grid();
    if (i < n_splits) opens_leaf[cuts[i]] = 1;
    if (i <= n_trees) opens_leaf[tree_start[i]] = 1;
}

INLINE double threshold_of(const Table& table, const Splits& splits, i32 i) {
    if (splits.first_right_code[i] == MISSING) return infinity();
    i64 base = table.first_code[splits.feature[i]] - 1;
    double low = table.highest[base + splits.last_left_code[i]], drawn = splits.drawn[i];
    if (drawn == drawn) return drawn < low ? low : drawn;
    return between(low, table.lowest[base + splits.first_right_code[i]], 0.5);
}

// Grid: as above. `leaf_at` has the number of the leaf that each marked position opens.
extern "C" __global__ void place_splits(
    Table table, Splits splits, i32 n_splits, const i64* __restrict__ tree_start, i32 n_trees,
    const i32* __restrict__ leaf_at, Branches branches, i32* leaf_start
) {
    i64 i = thread_in_grid();
    if (i <= n_trees) leaf_start[i] = leaf_at[tree_start[i]];
    if (i >= n_splits) return;
    i32 first_leaf = leaf_at[tree_start[splits.tree[i]]];
    i32 start = leaf_at[splits.start[i]] - first_leaf, cut = leaf_at[splits.cut[i]] - first_leaf;
    i32 stop = leaf_at[splits.stop[i]] - first_leaf, number = start + splits.left_turns[i];
    i64 place = first_leaf - splits.tree[i] + number;
    branches.feature[place] = splits.feature[i];
    branches.threshold[place] = threshold_of(table, splits, i);
    branches.missing_left[place] = splits.missing_left[i];
    branches.children[2 * place] = cut - start > 1 ? number + 1 : ~start;
    branches.children[2 * place + 1] = stop - cut > 1 ? number + cut - start : ~cut;
    branches.gain[place] = splits.gain[i];
}
