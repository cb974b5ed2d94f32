// Quantiles of the rows that share a query's leaves. Specification: backends/array/quantiles.py
#include "neighbours.cuh"

struct Levels {
    const double* levels;
    i64 n_levels;
    const i64* running;
    double one;
    i64 slack;
};

INLINE double weight_of(const Levels& wanted, i64 start, i64 n_rows) {
    return wanted.running ? wanted.running[start + n_rows] - wanted.running[start] : n_rows;
}

// The mass of the rows before `row` in all leaves of a query. The lanes share out the trees.
INLINE i64 mass_before(
    const LeafRows& members, const i32* leaves, const Levels& wanted, i64 query, i64 row
) {
    i64 mass = 0;
    for (i64 tree = lane(); tree < members.n_trees; tree += WARP) {
        Span span = span_of(members, leaves, query, tree);
        i32 cut = 0;
        for (i32 n_open = span.size; n_open; n_open /= 2)
            if (members.rows[span.start + cut + n_open / 2] < row) cut += n_open - n_open / 2;
        if (cut == 0) continue;
        double scale = wanted.one / weight_of(wanted, span.start, span.size);
        mass += (i64)(weight_of(wanted, span.start, cut) * scale);
    }
    return warp_reduce(mass, Sum());
}

// Grid: one warp per query and level. Fills found[n_queries, n_levels].
extern "C" __global__ void quantile_rows(
    LeafRows members, const i32* __restrict__ leaves, i64 n_queries, Levels wanted, i32* found
) {
    i64 cell = thread_in_grid() / WARP, query = cell / wanted.n_levels;
    if (query >= n_queries) return;
    i64 total = mass_before(members, leaves, wanted, query, members.n_rows);
    i64 goal = (i64)((double)total * wanted.levels[cell % wanted.n_levels]) - wanted.slack;
    goal = goal < 1 ? 1 : goal;
    i64 first = 0, stop = members.n_rows;
    while (stop - first > 1) {
        i64 middle = (first + stop) / 2;
        if (mass_before(members, leaves, wanted, query, middle) < goal) first = middle;
        else stop = middle;
    }
    if (lane() == 0) found[cell] = first;
}
