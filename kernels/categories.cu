// Sums up the levels of categorical features. Specification: backends/array/categories.py
#include "categories.cuh"
#include "records.cuh"
#include "sums.cuh"

struct Tally {
    i32 n_columns;
    i64 n_cells;
    const i32* place;
    const i64* first_cell;
    const i64* tree_start;
    const double* weight_scale;
    const i32* chosen;
    const double* lowest;
    const double* target_scale;
};

// Grid: blocks_per_tree blocks per tree stride over its rows.
// Adds to sums[n_trees, n_cells, 2], which the caller zeroes. Dynamic shared memory: 16 bytes for
// each of the first n_shared cells.
extern "C" __global__ void sum_levels(
    Levels levels, Target target, Bag bag, Tally tally, i32 blocks_per_tree, i32 n_shared, i64* sums
) {
    DYNAMIC_SHARED(bytes);
    i32 tree = blockIdx.x / blocks_per_tree;
    BlockSums of_tree = {(u64*)sums + 2 * tree * tally.n_cells, (u32*)bytes, 2 * n_shared};
    of_tree.open();

    i64 first = tally.tree_start[tree] + blockIdx.x % blocks_per_tree * blockDim.x + threadIdx.x;
    for (i64 i = first; i < tally.tree_start[tree + 1]; i += blocks_per_tree * blockDim.x) {
        i64 entry = bag.entries[i];
        u32 row = row_of(entry);
        u64 weight = count_of(entry), value;
        if (has_real_weights(target, bag))
            weight = fixed_weight(real_weight(target, bag, entry, tree), tally.weight_scale[tree]);
        if (target.labels) value = target.labels[row] == tally.chosen[tree];
        else value = fixed_target(target.values[row], tally.lowest[tree], tally.target_scale[tree]);
        for (i32 j = 0; j < tally.n_columns; ++j) {
            i64 cell = tally.first_cell[j] + level_code_at(levels, row, tally.place[j]);
            of_tree.add(2 * cell, weight);
            of_tree.add(2 * cell + 1, weight * value);
        }
    }
    of_tree.close();
}
