// Walks rows down the trees, one thread per row. Specification: backends/array/predict.py
// Defines: WIDE, DOUBLE_INPUT, SPARSE, CATEGORIES, THREADS; OUTPUT; STAGES_ROWS, whether the
// block's rows fit shared memory; STAGES_TREES, whether the trees are small enough to go there too.
#include "walk.cuh"

constexpr i32 LEAF_NUMBERS = 0, MEANS = 1, TWO_CLASSES = 2, CLASSES = 3;

struct Walk {
    const Input* X;
    Stored stored;
    i64 n_rows;
    i32 n_features;
    i32 first_tree;
    i32 stop_tree;
    i32 trees_staged;   // at a time
    const i32* counts;  // (stop_tree - first_tree, n_rows), or null; trees skip rows that they drew
    double* sums;
    i32* leaves;  // (n_rows, n_trees)
    i32 n_trees;
};

// A thread's row. Staged, feature f of thread t is at f * THREADS + t: no two lanes share a bank.
struct Features {
    const Walk& walk;
    const Key* staged;
    i64 row;

    INLINE Key operator[](Link feature) const {
        return STAGES_ROWS ? staged[feature * THREADS] : read(feature);
    }
    INLINE Key read(i32 feature) const {
        return read_key(walk.X, walk.stored, walk.n_features, row, feature);
    }
};

// Returns whether any value is missing.
INLINE bool stage_rows(const Features& x, Key* staged) {
    bool has_missing = false;
#pragma unroll 4
    for (i32 feature = 0; feature < x.walk.n_features; ++feature) {
        Key key = staged[feature * THREADS] = x.read(feature);
        has_missing |= key == NAN_KEY;
    }
    return has_missing;
}

template <bool MAY_MISS> INLINE Key find_payload(
    const WalkNode* tree, const Features& x, i32 feature_bits, const Ranking& ranking, i32 number
) {
    Link feature_mask = ((Link)1 << feature_bits) - 1;
    WalkNode node = tree[0];
    while (node.link) {
        Key key = x[node.link & feature_mask];
        if (CATEGORIES) key = compared_key(ranking, number, node.link & feature_mask, key);
        bool goes_right = key > node.threshold;
        if ((MAY_MISS || CATEGORIES) && key == NAN_KEY) goes_right = node.link >> feature_bits & 1;
        node = tree[(u32)(node.link >> (feature_bits + 1)) + goes_right];
    }
    return node.threshold;
}

// A row's sums: in registers, or for many classes in place.
struct Sums {
    double* all;
    double first, second;

    INLINE Sums(double* all) : all(all) {
        if (OUTPUT == MEANS || OUTPUT == TWO_CLASSES) first = all[0];
        if (OUTPUT == TWO_CLASSES) second = all[1];
    }
    INLINE void add_share(i32 label, double share) {
        if (OUTPUT == CLASSES) all[label] += share;
        else if (label == 0) first += share;
        else second += share;
    }
    INLINE void add_leaf(const Layout& layout, i64 first_leaf, Key payload) {
        if (OUTPUT == MEANS) {
            first += __ldg(layout.amount + first_leaf + payload);
        } else if (payload < 0) {
            add_share(~payload, 1.0);
        } else {
            const i64* cells = layout.cell_start + first_leaf + payload;
            for (i64 cell = cells[0], stop = cells[1]; cell < stop; ++cell)
                add_share(__ldg(layout.label + cell), __ldg(layout.amount + cell));
        }
    }
    INLINE void store() const {
        if (OUTPUT == MEANS || OUTPUT == TWO_CLASSES) all[0] = first;
        if (OUTPUT == TWO_CLASSES) all[1] = second;
    }
};

// Dynamic shared memory: THREADS * n_features keys, then the nodes of trees_staged trees.
extern "C" __global__ void __launch_bounds__(THREADS) walk_trees(
    Walk walk, Layout layout, Ranking ranking
) {
    DYNAMIC_SHARED(bytes);
    Key* staged_rows = (Key*)bytes + threadIdx.x;
    WalkNode* staged_nodes =
        (WalkNode*)((Key*)bytes + (STAGES_ROWS ? THREADS * walk.n_features : 0));
    bool has_row = thread_in_grid() < walk.n_rows;
    i64 row = min(thread_in_grid(), walk.n_rows - 1);
    Features x = {walk, staged_rows, row};
    bool may_miss = !STAGES_ROWS || __any_sync(ALL_LANES, stage_rows(x, staged_rows));
    Sums sums(walk.sums + row * max(1, layout.n_classes));

    for (i32 first = walk.first_tree; first < walk.stop_tree; first += walk.trees_staged) {
        i32 stop = min(first + walk.trees_staged, walk.stop_tree);
        const WalkNode* nodes = layout.nodes + node_start(layout, first);
        if (STAGES_TREES) {
            i32 n_nodes = node_start(layout, stop) - node_start(layout, first);
            __syncthreads();
            for (i32 i = threadIdx.x; i < n_nodes; i += THREADS) staged_nodes[i] = nodes[i];
            __syncthreads();
            nodes = staged_nodes;
        }
        i64 first_leaf = layout.leaf_start[first];
        for (i32 tree = first; tree < stop; ++tree) {
            i64 next_leaf = __ldg(layout.leaf_start + tree + 1);
            if (has_row &&
                !(walk.counts && walk.counts[(tree - walk.first_tree) * walk.n_rows + row])) {
                Key payload =
                    may_miss ? find_payload<true>(nodes, x, layout.feature_bits, ranking, tree)
                             : find_payload<false>(nodes, x, layout.feature_bits, ranking, tree);
                if (OUTPUT == LEAF_NUMBERS) walk.leaves[row * walk.n_trees + tree] = payload;
                else sums.add_leaf(layout, first_leaf, payload);
            }
            __syncwarp();
            nodes += 2 * (u32)(next_leaf - first_leaf) - 1;
            first_leaf = next_leaf;
        }
    }
    if (has_row) sums.store();
}
