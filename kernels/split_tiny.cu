// Finishes the whole subtree of a node of up to 32 rows in one warp, without histograms.
// Specification: backends/array/split.py
// Defines: MIN_BLOCKS, how many blocks a multiprocessor must have registers for.
//
// Lane i holds the row at the subtree's position i, so each open node is a run of lanes, and all of
// a depth are split at once. A lane scores the cut after its own row's bin by reading its run.
#include "partition.cuh"

constexpr i32 WARPS = 4, BLOCK_THREADS = WARPS * WARP;

struct __align__(8) Amount {
    u32 weight, value;
};

struct Row {
    i64 entry, target;  // the target as an order key
};

// What the lanes of a warp show each other.
struct Board {
    Row rows[WARP];
    double reals[WARP];  // real weights, then scores
    Amount amounts[WARP];
    i32 codes[WARP];
    i64 places[WARP];
    Split splits[WARP];
};

// The lanes of a node; none for a lane whose node is finished.
struct Run {
    i32 first, stop;
};

struct Cut {
    double score, drawn;
    i64 place;  // the order of ties: look, side of missing values, last left code
    i32 feature;
    u32 lefts;  // lanes
};

template <class T> INLINE void show(T* board, const T& own) {
    __syncwarp();
    board[lane()] = own;
    __syncwarp();
}

INLINE void move_to(Board& board, Row& row, i32 new_lane) {
    __syncwarp();
    board.rows[new_lane] = row;
    __syncwarp();
    row = board.rows[lane()];
}

// Class terms are summed run by run of equal labels. Splitting keeps this order.
INLINE void sort_by_label(Board& board, Row& row, i32 n_rows) {
    i32 rank = lane() < n_rows ? 0 : lane();
    for (i32 j = 0; j < n_rows && lane() < n_rows; ++j) {
        i64 other = board.rows[j].target;
        rank += other < row.target || (other == row.target && j < lane());
    }
    move_to(board, row, rank);
}

// Shows each row's amount. Empties the run of a pure node.
INLINE Scales weigh_run(const Growth& growth, Board& board, const Row& row, i32 tree, Run& run) {
    Extremes extremes;
    for (i32 j = run.first; j < run.stop; ++j) {
        extremes.lowest = min(extremes.lowest, board.rows[j].target);
        extremes.highest = max(extremes.highest, board.rows[j].target);
    }
    if (extremes.is_pure()) run.stop = run.first;
    double real = 0.0;
    i64 rough_total = 0;
    if (has_real_weights(growth)) {
        real = real_weight(growth, row.entry, tree);
        show(board.reals, real);
        for (i32 j = run.first; j < run.stop; ++j)
            extremes.heaviest = max(extremes.heaviest, order_key(board.reals[j]));
        double scale = rough_scale(extremes);
        for (i32 j = run.first; j < run.stop; ++j)
            rough_total += fixed_weight(board.reals[j], scale);
    }
    Scales scales = {};
    Amount amount = {};
    if (run.first < run.stop) {
        scales = scales_of(growth, tree, extremes, rough_total);
        amount.weight =
            has_real_weights(growth) ? fixed_weight(real, scales.weight) : count_of(row.entry);
        amount.value = fixed_value(scales, row.target);
    }
    show(board.amounts, amount);
    return scales;
}

// Sums the rows whose shown code goes left. Where it sums BY_MEANS, it leaves the right side empty.
INLINE Sides
sum_run(const Board& board, const Run& run, i32 last_left, bool missing_left, u32& lefts) {
    Sides sides;
    u32 class_left = 0, class_total = 0;
    lefts = 0;
    for (i32 j = run.first; j < run.stop; ++j) {
        Amount amount = board.amounts[j];
        bool is_left = goes_left(board.codes[j], last_left, missing_left);
        u32 weight = is_left ? amount.weight : 0;
        lefts |= (u32)is_left << j;
        if (BY_MEANS) {
            sides.weight_left += weight;
            sides.left += (u64)weight * amount.value;
            continue;
        }
        class_left += weight, class_total += amount.weight;
        if (j + 1 < run.stop && board.amounts[j + 1].value == amount.value) continue;
        sides.add_class(class_left, class_total);
        class_left = class_total = 0;
    }
    return sides;
}

// The best of the cuts after this lane's row, over the node's candidates.
INLINE Cut best_own_cut(
    const Growth& growth, Board& board, const Row& row, const Node& node, const Run& run,
    const Sides& whole, u32 min_weight
) {
    Cut best = {-infinity()};
    i32 n_rows = run.stop - run.first, n_found = 0;
    // Every feature that varies parts two rows equally well, and ties go to the first.
    i32 n_wanted = n_rows == 0 ? 0 : n_rows == 2 ? 1 : growth.rules.max_features;
    for (i32 look = 0;; ++look) {
        bool is_looking = looks_on(growth, look, n_found, n_wanted);
        if (!__any_sync(ALL_LANES, is_looking)) return best;
        i32 feature = is_looking ? feature_at(growth, node, look) : 0;
        i32 code = is_looking ? code_at(growth, node.tree, row_of(row.entry), feature) : MISSING;
        show(board.codes, code);
        CodeRange range = CodeRange::empty();
        for (i32 j = run.first; j < run.stop && is_looking; ++j) range.add(board.codes[j]);
        bool varies = is_looking && range.varies(), has_cut = varies && code != MISSING;
        n_found += varies;

        i32 last_left = MISSING;
        double drawn = not_a_number();
        if (RANDOM_CUTS) {  // bins stand in for the codes
            if (has_cut) {
                drawn = draw_cut(growth.table, node.key, feature, range);
                last_left = 1 + (values_of(growth.table, feature)[code] > drawn);
            }
            show(board.codes, last_left);
        } else if (has_cut) {
            Candidate candidate = candidate_for(growth, node, feature, range);
            last_left = candidate.last_code_in(candidate.bin_of(code));
        }

        for (i32 side = 0; has_cut && side <= range.has_missing(); ++side) {
            u32 lefts;
            Sides sides = sum_run(board, run, last_left, side, lefts);
            if (BY_MEANS) {
                sides.weight_right = whole.weight_left - sides.weight_left;
                sides.right = whole.left - sides.left;
            }
            if (!is_allowed(
                    growth.rules, __popc(lefts), n_rows - __popc(lefts), sides.weight_left,
                    sides.weight_right, min_weight
                ))
                continue;
            double score = sides.score();
            if (score > best.score)
                best = {score, drawn, (i64)look << 17 | side << 16 | last_left, feature, lefts};
        }
    }
}

// The best cut of any lane of the run.
INLINE Cut best_cut_of_run(Board& board, const Run& run, const Cut& own) {
    show(board.places, own.place);
    show(board.reals, own.score);
    Cut best = {-infinity()};
    i32 winner = lane();
    for (i32 j = run.first; j < run.stop; ++j)
        if (board.reals[j] > best.score ||
            (board.reals[j] == best.score && board.places[j] < best.place))
            best.score = board.reals[j], best.place = board.places[j], winner = j;
    best.drawn = RANDOM_CUTS ? __shfl_sync(ALL_LANES, own.drawn, winner) : not_a_number();
    best.feature = __shfl_sync(ALL_LANES, own.feature, winner);
    best.lefts = __shfl_sync(ALL_LANES, own.lefts, winner);
    return best;
}

// The split that a cut makes, from the codes shown of its feature.
INLINE Split
describe(const Board& board, const Node& node, const Run& run, const Cut& cut, double gain) {
    Choice choice = {cut.score, gain, cut.drawn, cut.feature, 0, false, (cut.place >> 16 & 1) != 0};
    Moved moved = Moved::none();
    moved.n_left = __popc(cut.lefts), moved.n_right = node.n_rows() - moved.n_left;
    for (i32 j = run.first; j < run.stop; ++j) {
        i32 code = board.codes[j];
        if (code == MISSING) choice.has_missing = true;
        else if (cut.lefts >> j & 1) moved.nearest_left = max(moved.nearest_left, code);
        else moved.nearest_right = min(moved.nearest_right, code);
    }
    return split_of(node, choice, moved, gain);
}

// Grid: one warp per node of growth.tiny, in blocks of WARPS.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, MIN_BLOCKS) split_tiny(
    Growth growth, i32 n_nodes
) {
    __shared__ Board boards[WARPS];
    Board& board = boards[threadIdx.x / WARP];
    if (thread_in_grid() / WARP >= n_nodes) return;
    Node node = read_node(growth.tiny, thread_in_grid() / WARP);
    i32 origin = node.start, n_rows = node.n_rows(), n_splits = 0;
    Row row;
    row.entry = growth.bag.entries[origin + min(lane(), n_rows - 1)];
    row.target = target_key(growth.target, row_of(row.entry));
    show(board.rows, row);
    if (!BY_MEANS) sort_by_label(board, row, n_rows);

    for (bool is_active = lane() < n_rows; __any_sync(ALL_LANES, is_active);) {
        Run run = {node.start - origin, (is_active ? node.stop : node.start) - origin};
        Scales scales = weigh_run(growth, board, row, node.tree, run);
        u32 own_lanes;
        Sides whole = sum_run(board, run, -1, true, own_lanes);  // any code is at most -1 unsigned
        Cut cut = best_own_cut(growth, board, row, node, run, whole, scales.min_weight);
        cut = best_cut_of_run(board, run, cut);
        double gain = -1.0;
        if (cut.score > -infinity())
            gain = accepted_gain(growth, node.tree, scales, whole.gain(cut.score));
        is_active = gain >= 0;

        show(
            board.codes,
            is_active ? code_at(growth, node.tree, row_of(row.entry), cut.feature) : MISSING
        );
        bool records = is_active && lane() == run.first;
        u32 recording = __ballot_sync(ALL_LANES, records);
        if (records)
            board.splits[n_splits + __popc(recording & lanes_below())] =
                describe(board, node, run, cut, gain);
        n_splits += __popc(recording);

        i32 new_lane = lane(), n_left = __popc(cut.lefts);
        if (is_active) {
            bool is_left = cut.lefts >> lane() & 1;
            u32 own_side = is_left ? cut.lefts : own_lanes & ~cut.lefts;
            new_lane = run.first + (is_left ? 0 : n_left) + __popc(own_side & lanes_below());
            node = child_of(node, node.start + n_left, lane() < run.first + n_left ? LEFT : RIGHT);
            is_active = is_open(growth.rules, node);
        }
        move_to(board, row, new_lane);
    }

    if (n_splits == 0) return;
    if (lane() < n_rows) growth.bag.entries[origin + lane()] = row.entry;
    i32 first = __shfl_sync(ALL_LANES, lane() == 0 ? count_off(growth, N_SPLITS, n_splits) : 0, 0);
    if (lane() < n_splits)
        write_split(growth.splits, first + lane(), node.tree, board.splits[lane()]);
}
