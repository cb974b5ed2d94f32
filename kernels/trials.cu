// Walks each tree's own rows, one thread per position. Specification: backends/array/trials.py
// Defines: WIDE, DOUBLE_INPUT, SPARSE, CATEGORIES.
#include "sums.cuh"
#include "walk.cuh"

struct Trial {
    const Input* X;
    Stored stored;
    i32 n_features;
    i32 first_tree;
    const i64* rows;
    const i64* tree_start;
    i32 blocks_per_tree;
};

struct Scoring {
    const double* leaf_value;
    const double* y;
    i32 n_targets;
    i32 n_cells;
    double scale;
};

// The tree of a block, and a row on its way down it.
struct Walker {
    const Trial& trial;
    const Layout& layout;
    const Ranking& ranking;
    i32 tree;
    const WalkNode* nodes;

    INLINE Walker(const Trial& trial, const Layout& layout, const Ranking& ranking)
        : trial(trial),
          layout(layout),
          ranking(ranking),
          tree(trial.first_tree + blockIdx.x / trial.blocks_per_tree),
          nodes(layout.nodes + node_start(layout, tree)) {}

    INLINE i32 feature_of(WalkNode node) const {
        return node.link & (((Link)1 << layout.feature_bits) - 1);
    }
    INLINE u32 child(WalkNode node, i64 row) const {
        i32 feature = feature_of(node), bits = layout.feature_bits;
        Key key = read_key(trial.X, trial.stored, trial.n_features, row, feature);
        if (CATEGORIES) key = compared_key(ranking, tree, feature, key);
        bool goes_right = key == NAN_KEY ? node.link >> bits & 1 : key > node.threshold;
        return (u32)(node.link >> (bits + 1)) + goes_right;
    }
    // From node `at` to a leaf's number, reading the feature `shuffled` from the partner.
    INLINE i32 leaf(u32 at, i64 row, i64 partner, i32 shuffled) const {
        WalkNode node = nodes[at];
        while (node.link) node = nodes[child(node, feature_of(node) == shuffled ? partner : row)];
        return node.threshold;
    }
    // Whether the row, with this feature of its partner, still gets to a node of its own path.
    INLINE bool reaches(u32 goal, i64 row, i64 partner, i32 shuffled) const {
        for (u32 at = 0; at != goal;) {
            WalkNode node = nodes[at];
            at = child(node, row);
            if (feature_of(node) == shuffled && child(node, partner) != at) return false;
        }
        return true;
    }
    INLINE double loss(const Scoring& scoring, i32 leaf, i64 row) const {
        const double* values =
            scoring.leaf_value + (layout.leaf_start[tree] + leaf) * scoring.n_targets;
        double total = 0;
        for (i32 j = 0; j < scoring.n_targets; ++j) {
            double error = values[j] - scoring.y[row * scoring.n_targets + j];
            total += error * error;
        }
        return scoring.scale != 0 || total < 1 ? total : 1;
    }
};

INLINE i64 first_place(const Trial& trial) {
    return (i64)(blockIdx.x % trial.blocks_per_tree) * blockDim.x + threadIdx.x;
}

// Grid: blocks_per_tree blocks for each tree, which stride over its positions.
extern "C" __global__ void trial_leaves(Trial trial, Layout layout, Ranking ranking, i32* leaves) {
    Walker walker(trial, layout, ranking);
    const i64* bounds = trial.tree_start + (walker.tree - trial.first_tree);
    i64 stride = (i64)trial.blocks_per_tree * blockDim.x;
    for (i64 position = bounds[0] + first_place(trial); position < bounds[1]; position += stride)
        leaves[position] = walker.leaf(0, trial.rows[position], 0, -1);
}

INLINE void add_change(
    const BlockSums& changes, const Scoring& scoring, i32 feature, i64 row, double change
) {
    i64 first = (i64)feature * scoring.n_cells;
    if (scoring.scale == 0)
        return changes.add(first + (scoring.n_cells > 1 ? (i64)scoring.y[row] : 0), (i64)change);
    i64 whole = (i64)(change * scoring.scale);
    changes.add(first, whole);
    changes.add(first + 1, (i64)((change * scoring.scale - (double)whole) * scoring.scale));
}

// A feature matters only from the first split on it that would send the partner the other way.
INLINE void shuffle_row(
    const Walker& walker, const Scoring& scoring, const BlockSums& changes, i64 row, i64 partner
) {
    double before = walker.loss(scoring, walker.leaf(0, row, 0, -1), row);
    u64 parted = 0;  // a bit for each feature that has had such a split, modulo 64
    u32 at = 0;
    while (walker.nodes[at].link) {
        // Lanes search apart and then take their detours together.
        u32 detour = 0;
        i32 feature = 0;
        for (WalkNode node = walker.nodes[at]; node.link && !detour; node = walker.nodes[at]) {
            u32 here = at, other = walker.child(node, partner);
            at = walker.child(node, row);
            if (other == at) continue;
            feature = walker.feature_of(node);
            u64 bit = 1ull << (feature & 63);
            if (!(parted & bit) ||
                (walker.trial.n_features > 64 && walker.reaches(here, row, partner, feature)))
                detour = other;
            parted |= bit;
        }
        if (!detour) return;
        double after = walker.loss(scoring, walker.leaf(detour, row, partner, feature), row);
        add_change(changes, scoring, feature, row, after - before);
    }
}

// Grid: as above. Dynamic shared memory: 8 * n_shared bytes.
// Adds to sums[n_trees][n_features][n_cells], which the caller zeroes.
extern "C" __global__ void shuffled_losses(
    Trial trial, Layout layout, Ranking ranking, const i64* shifts, Scoring scoring, i32 n_shared,
    i64* sums
) {
    DYNAMIC_SHARED(bytes);
    Walker walker(trial, layout, ranking);
    i32 index = walker.tree - trial.first_tree;
    u64* of_tree = (u64*)sums + (i64)index * trial.n_features * scoring.n_cells;
    BlockSums changes = {of_tree, (u32*)bytes, n_shared};
    changes.open();

    const i64* rows = trial.rows + trial.tree_start[index];
    i64 n_rows = trial.tree_start[index + 1] - trial.tree_start[index];
    for (i64 i = first_place(trial); i < n_rows; i += (i64)trial.blocks_per_tree * blockDim.x) {
        i64 other = i + shifts[index];
        shuffle_row(
            walker, scoring, changes, rows[i], rows[other < n_rows ? other : other - n_rows]
        );
    }
    changes.close();
}
