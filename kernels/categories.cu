// Sums up the levels of categorical features. Specification: backends/array/categories.py
#include "categories.cuh"
#include "records.cuh"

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
// Adds to sums[n_trees, n_cells, 2], which the caller zeroes. A block first collects the cells
// below n_shared in dynamic shared memory, each as two sums of a low and a high word.
extern "C" __global__ void sum_levels(
    Levels levels, Target target, Bag bag, Tally tally, i32 blocks_per_tree, i32 n_shared, i64* sums
) {
    DYNAMIC_SHARED(bytes);
    u32* words = (u32*)bytes;
    i32 tree = blockIdx.x / blocks_per_tree;
    u64* of_tree = (u64*)sums + 2 * tree * tally.n_cells;
    for (i32 i = threadIdx.x; i < 4 * n_shared; i += blockDim.x) words[i] = 0;
    __syncthreads();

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
            for (i32 k = 0; k < (value ? 2 : 1); ++k) {
                i64 sum = 2 * cell + k;
                u64 amount = k ? weight * value : weight;
                if (cell < n_shared) add_wide(words + 2 * sum, words + 2 * sum + 1, amount);
                else atomicAdd(of_tree + sum, amount);
            }
        }
    }

    __syncthreads();
    for (i32 sum = threadIdx.x; sum < 2 * n_shared; sum += blockDim.x)
        if (u64 amount = (u64)words[2 * sum + 1] << 32 | words[2 * sum])
            atomicAdd(of_tree + sum, amount);
}
