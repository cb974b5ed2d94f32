// Counts the leaves that rows share. Specification: backends/array/neighbours.py
#include "neighbours.cuh"

struct Peers {
    const i32* group;
    const i64* counted;
    i64 n_words;
    double one;
};

// A count for each reference row, and a list of those met. Each block has n_rows of both, and
// leaves the counts at zero, as the caller gives them.
struct Meetings {
    i32* counts;
    i32* met;
};

// A warp takes a leaf at a time, and its lanes the rows.
template <class Visit>
INLINE void visit_rows(const LeafRows& members, const i32* leaves, i64 query, Visit visit) {
    for (i64 tree = threadIdx.x / WARP; tree < members.n_trees; tree += blockDim.x / WARP) {
        Span span = span_of(members, leaves, query, tree);
        for (i64 i = lane(); i < span.size; i += WARP) visit(members.rows[span.start + i]);
    }
}

// Every thread of the block calls it, and gets the number of rows met.
INLINE i32 meet(const LeafRows& members, const i32* leaves, i64 query, i32* counts, i32* met) {
    __shared__ i32 n_met;
    __syncthreads();
    if (threadIdx.x == 0) n_met = 0;
    __syncthreads();
    visit_rows(members, leaves, query, [&](i32 row) {
        if (atomicAdd(&counts[row], 1) == 0) met[atomicAdd(&n_met, 1)] = row;
    });
    __syncthreads();
    return n_met;
}

// Grid: one block per query. Adds to counts[n_queries, n_rows], which the caller zeroes.
extern "C" __global__ void count_shared(
    LeafRows members, const i32* __restrict__ leaves, i32* counts
) {
    i32* own = counts + blockIdx.x * members.n_rows;
    visit_rows(members, leaves, blockIdx.x, [&](i32 row) { atomicAdd(&own[row], 1); });
}

// Grid: blocks stride over the queries. Fills found[n_queries, k].
extern "C" __global__ void nearest_keys(
    LeafRows members, const i32* __restrict__ leaves, i64 n_queries, Meetings scratch, i64 k,
    i64* found
) {
    i32* counts = scratch.counts + blockIdx.x * members.n_rows;
    i32* met = scratch.met + blockIdx.x * members.n_rows;
    for (i64 query = blockIdx.x; query < n_queries; query += gridDim.x) {
        i64 n_met = meet(members, leaves, query, counts, met), last = MAX_I64;
        for (i64 place = 0; place < k; ++place) {
            // The first k rows stand in where too few were met.
            i64 best = -1;
            for (i64 i = threadIdx.x; i < n_met + k; i += blockDim.x) {
                i64 row = i < n_met ? met[i] : i - n_met;
                i64 key = (i64)counts[row] << 32 | (MAX_I32 - row);
                if (key < last && key > best) best = key;
            }
            last = block_reduce(best, Most());
            if (threadIdx.x == 0) found[query * k + place] = last;
        }
        __syncthreads();
        for (i64 i = threadIdx.x; i < n_met; i += blockDim.x) counts[met[i]] = 0;
    }
}

// Grid: blocks stride over the queries, which are the reference rows from `first` on.
// Fills sums[n_queries].
extern "C" __global__ void sum_squares(
    LeafRows members, const i32* __restrict__ leaves, i64 n_queries, Meetings scratch, i64 first,
    Peers peers, i64* sums
) {
    i32* counts = scratch.counts + blockIdx.x * members.n_rows;
    i32* met = scratch.met + blockIdx.x * members.n_rows;
    for (i64 query = blockIdx.x; query < n_queries; query += gridDim.x) {
        i64 n_met = meet(members, leaves, query, counts, met), own = first + query, total = 0;
        for (i64 i = threadIdx.x; i < n_met; i += blockDim.x) {
            i64 row = met[i];
            if (row != own && peers.group[row] == peers.group[own]) {
                i64 n_counted = peers.n_words ? 0 : members.n_trees;
                for (i64 word = 0; word < peers.n_words; ++word) {
                    const i64* bits = peers.counted + word;
                    n_counted += __popcll(bits[own * peers.n_words] & bits[row * peers.n_words]);
                }
                double share = (double)counts[row] / (double)n_counted;
                total += (i64)(share * share * peers.one);
            }
            counts[row] = 0;
        }
        total = block_reduce(total, Sum());
        if (threadIdx.x == 0) sums[query] = total;
    }
}
