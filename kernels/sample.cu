// Draws each tree's rows. Specification: backends/array/sample.py
#include "formulas.cuh"
#include "records.cuh"

struct Draws {
    i64 n_rows;
    i64 n_draws;
    const i64* cumulative_weights;
    i64 total_weight;
};

// Grid: blocks_per_tree blocks per tree. Adds to counts[n_trees, n_rows], which the caller zeroes.
extern "C" __global__ void count_draws(
    const i64* __restrict__ keys, Draws draws, i32 blocks_per_tree, i32* counts
) {
    i64 tree = blockIdx.x / blocks_per_tree;
    i64 first = (i64)(blockIdx.x % blocks_per_tree) * blockDim.x + threadIdx.x;
    for (i64 draw = first; draw < draws.n_draws; draw += (i64)blocks_per_tree * blockDim.x) {
        i64 key = derive(keys[tree], draw);
        i64 row = draws.cumulative_weights
                      ? count_up_to(
                            draws.cumulative_weights, draws.n_rows, below(key, draws.total_weight)
                        )
                      : below(key, draws.n_rows);
        atomicAdd(&counts[tree * draws.n_rows + row], 1);
    }
}

// Grid: one thread per entry, and at least one per element of tree_start[n_trees + 1].
// `cells` lists the places of the non-zero counts.
extern "C" __global__ void list_entries(
    const i32* __restrict__ counts, i32 n_trees, i32 n_rows, const i32* __restrict__ cells,
    i64 n_entries, i64* entries, i64* tree_start
) {
    i64 i = thread_in_grid();
    if (i < n_entries) entries[i] = (i64)counts[cells[i]] << 32 | cells[i] % n_rows;
    if (i <= n_trees) tree_start[i] = count_up_to(cells, n_entries, i * n_rows - 1);
}
