// Sums up the training rows of each leaf. Specification: backends/array/leaves.py
// One thread takes a small leaf and one block a big one.
#include "formulas.cuh"
#include "records.cuh"

constexpr i32 LABELS_AT_ONCE = 1024;

// Outputs by leaf. A classifier's cells are first written at their leaf's own positions.
struct Summary {
    Target target;
    Bag bag;
    const i64* tree_start;
    i32 n_trees;
    const i32* bounds;
    i32* n_rows;
    double* weight;
    double* mean;
    double* deviation;
    i32* n_cells;
    i32* cell_label;
    double* cell_weight;
};

struct Leaf {
    const Summary& all;
    i32 index, start, stop, tree;

    INLINE Leaf(const Summary& all, i32 index)
        : all(all), index(index), start(all.bounds[index]), stop(all.bounds[index + 1]) {
        tree = all.bag.class_weights ? count_up_to(all.tree_start, all.n_trees, start) - 1 : 0;
    }
    INLINE double weight(i32 i) const {
        return real_weight(all.target, all.bag, all.bag.entries[i], tree);
    }
    INLINE double value(i32 i) const { return all.target.values[row_of(all.bag.entries[i])]; }
    INLINE i32 label(i32 i) const { return all.target.labels[row_of(all.bag.entries[i])]; }

    template <class Team> INLINE double scale() const {
        double heaviest = 0.0;
        for (i32 i = start + Team::rank(); i < stop; i += Team::size())
            heaviest = max(heaviest, weight(i));
        return leaf_scale(Team::reduce(heaviest, Most()), stop - start);
    }
    INLINE void write_cell(i32 cell, i32 label, i64 total, double scale) const {
        all.cell_label[start + cell] = label;
        all.cell_weight[start + cell] = (double)total / scale * all.target.weight_unit;
    }
};

template <class Team> INLINE void summarise_values(const Leaf& leaf) {
    double scale = leaf.scale<Team>(), lowest = infinity(), highest = -infinity();
    i32 first = leaf.start + Team::rank();
    i64 total = 0, weighted_sum = 0, squares = 0;
    for (i32 i = first; i < leaf.stop; i += Team::size()) {
        lowest = min(lowest, leaf.value(i)), highest = max(highest, leaf.value(i));
        total += fixed_weight(leaf.weight(i), scale);
    }
    lowest = Team::reduce(lowest, Least()), highest = Team::reduce(highest, Most());
    total = Team::reduce(total, Sum());
    double mean = lowest, deviation = 0.0, span = power_above(highest - lowest);
    if (lowest < highest) {
        for (i32 i = first; i < leaf.stop; i += Team::size())
            weighted_sum += fixed_product(leaf.weight(i), scale, (leaf.value(i) - lowest) / span);
        mean = leaf_mean(lowest, highest, Team::reduce(weighted_sum, Sum()), total);
        for (i32 i = first; i < leaf.stop; i += Team::size()) {
            double error = (leaf.value(i) - mean) / span;
            squares += fixed_product(leaf.weight(i), scale, error * error);
        }
        deviation = sqrt((double)Team::reduce(squares, Sum()) / (double)total) * span;
    }
    if (Team::rank() > 0) return;
    leaf.all.weight[leaf.index] = (double)total / scale * leaf.all.target.weight_unit;
    leaf.all.mean[leaf.index] = mean * leaf.all.target.unit;
    leaf.all.deviation[leaf.index] = deviation * leaf.all.target.unit;
}

// One pass per class present: each sums the least label above the last.
INLINE void summarise_few_labels(const Leaf& leaf) {
    double scale = leaf.scale<OneThread>();
    i32 n_cells = 0;
    for (i32 last = -1, n_left = leaf.stop - leaf.start; n_left > 0;) {
        i32 least = MAX_I32, n_rows = 0;
        i64 total = 0;
        for (i32 i = leaf.start; i < leaf.stop; ++i) {
            i32 label = leaf.label(i);
            if (label <= last || label > least) continue;
            if (label < least) least = label, n_rows = 0, total = 0;
            n_rows += 1, total += fixed_weight(leaf.weight(i), scale);
        }
        leaf.write_cell(n_cells++, least, total, scale);
        last = least, n_left -= n_rows;
    }
    leaf.all.n_cells[leaf.index] = n_cells;
}

INLINE void summarise_many_labels(const Leaf& leaf) {
    __shared__ u32 low[LABELS_AT_ONCE], high[LABELS_AT_ONCE];
    // Whole numbers add up exactly at any scale.
    double scale = has_real_weights(leaf.all.target, leaf.all.bag) ? leaf.scale<WholeBlock>() : 1.0;
    i32 n_cells = 0;
    for (i32 first = 0; first < leaf.all.target.n_classes; first += LABELS_AT_ONCE) {
        i32 n = min(LABELS_AT_ONCE, leaf.all.target.n_classes - first);
        for (i32 slot = threadIdx.x; slot < n; slot += blockDim.x) low[slot] = high[slot] = 0;
        __syncthreads();
        for (i32 i = leaf.start + threadIdx.x; i < leaf.stop; i += blockDim.x) {
            u32 slot = leaf.label(i) - first;
            if (slot < (u32)n)
                add_wide(low + slot, high + slot, fixed_weight(leaf.weight(i), scale));
        }
        __syncthreads();
        for (i32 slot = lane(); threadIdx.x < WARP && slot - lane() < n; slot += WARP) {
            i64 total = slot < n ? (i64)high[slot] << 32 | low[slot] : 0;
            u32 present = __ballot_sync(ALL_LANES, total > 0);
            if (total > 0)
                leaf.write_cell(
                    n_cells + __popc(present & lanes_below()), first + slot, total, scale
                );
            n_cells += __popc(present);
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) leaf.all.n_cells[leaf.index] = n_cells;
}

// Grid: one thread per leaf. Lists leaves of over small_rows in `big`, and adds their number and
// rows to big_totals[2], which the caller zeroes.
extern "C" __global__ void summarise_small(
    Summary all, i32 n_leaves, i32 small_rows, i32* big, i32* big_totals
) {
    if (thread_in_grid() >= n_leaves) return;
    Leaf leaf(all, thread_in_grid());
    i32 n_rows = all.n_rows[leaf.index] = leaf.stop - leaf.start;
    if (n_rows > small_rows) {
        big[atomicAdd(&big_totals[0], 1)] = leaf.index;
        atomicAdd(&big_totals[1], n_rows);
    } else if (all.target.values) {
        summarise_values<OneThread>(leaf);
    } else {
        summarise_few_labels(leaf);
    }
}

// Grid: one block per big leaf.
extern "C" __global__ void __launch_bounds__(1024) summarise_big(
    Summary all, const i32* __restrict__ big
) {
    Leaf leaf(all, big[blockIdx.x]);
    if (all.target.values) summarise_values<WholeBlock>(leaf);
    else summarise_many_labels(leaf);
}

// Grid: one thread per leaf. Closes the gaps between the leaves' cells.
extern "C" __global__ void pack_cells(
    Summary all, i32 n_leaves, const i64* __restrict__ cell_start, i32* label, double* weight
) {
    i64 leaf = thread_in_grid();
    if (leaf >= n_leaves) return;
    for (i32 cell = 0; cell < all.n_cells[leaf]; ++cell) {
        label[cell_start[leaf] + cell] = all.cell_label[all.bounds[leaf] + cell];
        weight[cell_start[leaf] + cell] = all.cell_weight[all.bounds[leaf] + cell];
    }
}
