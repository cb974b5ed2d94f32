// The reference rows of each leaf. Specification: core/neighbours.py
#pragma once
#include "prelude.cuh"

struct LeafRows {
    i64 n_rows;
    i64 n_trees;
    const i64* first_bound;
    const i32* bounds;
    const i32* rows;
};

struct Span {
    i64 start;  // in LeafRows.rows
    i32 size;
};

INLINE Span span_of(const LeafRows& members, const i32* leaves, i64 query, i64 tree) {
    i32 leaf = leaves[query * members.n_trees + tree];
    if (leaf < 0) return Span{0, 0};
    const i32* bounds = members.bounds + members.first_bound[tree] + leaf;
    return Span{tree * members.n_rows + bounds[0], bounds[1] - bounds[0]};
}
