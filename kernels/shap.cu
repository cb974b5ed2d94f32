// Shapley values, by the method and in the order of backends/numba/shap.py.
// Specification: backends/array/shap.py. Defines: LANES, CATEGORIES.
#include "categories.cuh"

// See core/shap.py.
struct Paths {
    const i32* feature;
    const double* threshold;
    const bool* missing_left;
    const i32* children;
    const i32* middle;
    const double* share;
    const i32* earlier;
    const i64* first_split;
    const double* point;
    const double* rest;
    const double* weight;
    const i64* first_term;
    const i32* tree;
    const i32* output;
    const i32* first_group;
    const i32* n_groups;
    const i64* first_cell;
    const i32* leaf;
    const u8* column;
    const double* amount;
    i32 n_outputs;
    i32 n_levels;
    i32 width;
};

struct Job {
    const double* columns;  // (n_features, n_rows)
    i32 n_features;
    i64 n_rows;
    i64 first_tile;  // of this launch; a tile is one warp's rows in one part
    i64 n_tiles;     // of this launch
    i32 first_part;
    double* sums;     // (n_parts, n_outputs, n_features, n_rows)
    i32* nodes;       // (n_tiles, n_levels, NODE_WORDS, WARP)
    double* numbers;  // (n_tiles, n_levels, BELOW + width, WARP)
};

constexpr i32 TILE_ROWS = WARP / LANES;
constexpr i32 FAILED = 0, FAILS = 1, PASSES = 2;
constexpr i32 SPLIT = 0, STOP_LEAF = 1, STATE = 2, PRESENT = 3, NODE_WORDS = 4;
constexpr i32 COVER = 0, PRODUCT = 1, INVERSE = 2, BELOW = 3;  // and one BELOW for each column

// One thread's way through a term, at one point. Its stack is interleaved with those of its warp.
struct Walker {
    const Paths& paths;
    const Ranking& ranking;
    const Job& job;
    i64 row;
    bool writes;
    i32* nodes;
    double* numbers;
    i32 tree;
    i64 first_split;
    double t, rest, failing_slope;

    INLINE i32& node(i32 level, i32 word) const {
        return nodes[((i64)level * NODE_WORDS + word) * WARP];
    }
    INLINE double& number(i32 level, i32 word) const {
        return numbers[((i64)level * (BELOW + paths.width) + word) * WARP];
    }

    INLINE void start(i64 term, i32 point) {
        tree = paths.tree[term];
        first_split = paths.first_split[tree];
        t = paths.point[point];
        rest = paths.rest[point];
        failing_slope = -1.0 / rest;
        node(0, SPLIT) = node(0, PRESENT) = 0;
        node(0, STOP_LEAF) = MAX_I32;
        node(0, STATE) = PASSES;
        number(0, COVER) = number(0, INVERSE) = 1.0;
        number(0, PRODUCT) = paths.weight[point];
    }

    INLINE bool goes_right(i64 split) const {
        i32 feature = __ldg(paths.feature + split);
        double x = __ldg(job.columns + feature * job.n_rows + row);
        i32 column = CATEGORIES ? __ldg(ranking.column + feature) : NO_COLUMN;
        if (column != NO_COLUMN) {
            bool is_level = x >= 0 && x < __ldg(ranking.n_levels + column);
            x = is_level ? (double)rank_of(ranking, tree, column, (i32)x) : not_a_number();
        }
        return x != x ? !paths.missing_left[split] : x > __ldg(paths.threshold + split);
    }

    // Takes the edge into `level` on the way to a leaf. Returns whether it ends at a split.
    INLINE bool go_down(i32 level, i32 leaf) const {
        i64 split = first_split + node(level - 1, SPLIT);
        i32 middle = __ldg(paths.middle + split), earlier = __ldg(paths.earlier + split);
        bool side = leaf >= middle;
        i32 child = node(level, SPLIT) = __ldg(paths.children + 2 * split + side);
        node(level, STOP_LEAF) = side ? node(level - 1, STOP_LEAF) : middle;
        node(level, PRESENT) = 0;
        i32 state = goes_right(split) == side ? PASSES : FAILS;
        node(level, STATE) = state = node(earlier, STATE) == PASSES ? state : FAILED;
        double share = __ldg(paths.share + 2 * split + side);
        double cover = number(level, COVER) = number(earlier, COVER) * share;
        double failing = cover * rest, passing = failing + t;
        double step = (state == PASSES ? passing : failing) * number(earlier, INVERSE);
        number(level, PRODUCT) = number(level - 1, PRODUCT) * (state == FAILED ? share : step);
        number(level, INVERSE) = 1.0 / passing;
        return child >= 0;
    }

    INLINE double passing_slope(i32 level) const {
        return (1.0 - number(level, COVER)) * number(level, INVERSE);
    }

    // Credits the feature of the edge into `level`, and hands what is below it to the parent.
    INLINE void go_up(i32 level, double* sums) const {
        i64 split = first_split + node(level - 1, SPLIT), feature = __ldg(paths.feature + split);
        i32 earlier = __ldg(paths.earlier + split), state = node(level, STATE);
        u32 present = node(level, PRESENT), in_parent = node(level - 1, PRESENT);
        node(level - 1, PRESENT) = in_parent | present;
        double slope = state == PASSES ? passing_slope(level) : failing_slope;
        double change = state == FAILED ? 0.0 : slope - passing_slope(earlier);
        for (; present; present &= present - 1) {
            i32 column = __ffs(present) - 1;
            double found = number(level, BELOW + column), gives = found * change;
            double& parent = number(level - 1, BELOW + column);
            parent = (in_parent >> column & 1 ? parent : 0.0) + found;
            for (i32 distance = LANES / 2; distance > 0; distance /= 2)
                gives += __shfl_xor_sync(ALL_LANES, gives, distance);
            if (writes) sums[((i64)column * job.n_features + feature) * job.n_rows] += gives;
        }
    }

    INLINE void add_term(i64 term, i32 point, double* sums) {
        start(term, point);
        i64 cell = paths.first_cell[term], stop = paths.first_cell[term + 1];
        for (i32 level = 0, leaf = paths.leaf[cell]; cell < stop;) {
            while (go_down(++level, leaf)) continue;
            while (leaf < node(level, STOP_LEAF)) {
                i32 column = __ldg(paths.column + cell);
                node(level, PRESENT) |= 1 << column;
                number(level, BELOW + column) = number(level, PRODUCT) * __ldg(paths.amount + cell);
                leaf = ++cell < stop ? __ldg(paths.leaf + cell) : MAX_I32;
            }
            while (level > 0 && leaf >= node(level, STOP_LEAF)) go_up(level--, sums);
        }
    }
};

// Grid: one warp per tile, with LANES threads, one per quadrature point, for each of its rows. A
// warp's threads all take the same edges, and one thread alone adds to a row's sums in a part.
extern "C" __global__ void add_shapley(Paths paths, Ranking ranking, Job job) {
    i64 warp = thread_in_grid() / WARP, tiles_per_part = (job.n_rows + TILE_ROWS - 1) / TILE_ROWS;
    if (warp >= job.n_tiles) return;
    i64 tile = job.first_tile + warp, part = job.first_part + tile / tiles_per_part;
    i64 row = tile % tiles_per_part * TILE_ROWS + lane() / LANES, levels = warp * paths.n_levels;
    Walker walker = {
        paths,
        ranking,
        job,
        min(row, job.n_rows - 1),
        row < job.n_rows && lane() % LANES == 0,
        job.nodes + levels * NODE_WORDS * WARP + lane(),
        job.numbers + levels * (BELOW + paths.width) * WARP + lane(),
    };
    for (i64 term = paths.first_term[part]; term < paths.first_term[part + 1]; ++term) {
        i64 output = part * paths.n_outputs + paths.output[term];
        double* sums = job.sums + output * job.n_features * job.n_rows + walker.row;
        for (i32 group = 0; group < paths.n_groups[term]; ++group)
            walker.add_term(term, (paths.first_group[term] + group) * LANES + lane() % LANES, sums);
    }
}
