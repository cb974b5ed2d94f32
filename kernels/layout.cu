// Lays a forest out for walking. Specification: core/layout.py
#include "layout.cuh"

// The key of the highest input value that is at most the threshold.
INLINE Key threshold_key(double threshold) {
    if (WIDE) return order_key(threshold);
    if (fabs(threshold) < 0x1p-125)
        return floor(threshold * 0x1p149);  // keys are evenly spaced here
    float nearest = threshold;
    return order_key(nearest) - ((double)nearest > threshold);
}

// Grid: blocks_per_tree blocks per tree stride over its nodes.
extern "C" __global__ void fill_nodes(
    Branches branches, Layout layout, i32 blocks_per_tree, bool names_labels
) {
    i32 tree = blockIdx.x / blocks_per_tree;
    i64 first_leaf = layout.leaf_start[tree], first_split = first_leaf - tree;
    i64 root = node_start(layout, tree), n_nodes = node_start(layout, tree + 1) - root;
    i64 first = blockIdx.x % blocks_per_tree * blockDim.x + threadIdx.x;
    for (i64 node = first; node < n_nodes; node += blocks_per_tree * blockDim.x) {
        i32 child = node > 0 ? branches.children[2 * first_split + node - 1] : -(n_nodes == 1);
        WalkNode laid = {~child, 0};
        if (child >= 0) {
            i64 split = first_split + child;
            Link link = (2 * (Link)child + 1) << 1 | !branches.missing_left[split];
            laid = {
                threshold_key(branches.threshold[split]),
                link << layout.feature_bits | branches.feature[split]
            };
        } else if (names_labels) {
            const i64* cells = layout.cell_start + first_leaf + ~child;
            if (cells[1] - cells[0] == 1) laid.threshold = ~layout.label[cells[0]];
        }
        layout.nodes[root + node] = laid;
    }
}

// Grid: one thread per leaf.
extern "C" __global__ void weights_to_shares(
    const i64* __restrict__ cell_start, i64 n_leaves, const double* __restrict__ weight,
    double* share
) {
    i64 leaf = thread_in_grid();
    if (leaf >= n_leaves) return;
    double total = 0.0;
    for (i64 cell = cell_start[leaf]; cell < cell_start[leaf + 1]; ++cell) total += weight[cell];
    for (i64 cell = cell_start[leaf]; cell < cell_start[leaf + 1]; ++cell)
        share[cell] = weight[cell] / total;
}
