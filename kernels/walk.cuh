// Reads the cells of X as the keys that splits compare. Defines: WIDE, DOUBLE_INPUT, SPARSE.
#pragma once
#include "categories.cuh"
#include "layout.cuh"

#if DOUBLE_INPUT
typedef double Input;
#else
typedef float Input;
#endif

INLINE Key key_of(Input x) { return WIDE ? order_key(exact_double(x)) : order_key(x); }

INLINE Key read_key(const Input* X, const Stored& stored, i32 n_features, i64 row, i32 feature) {
    i64 cell = SPARSE ? find_cell(stored, row, feature) : row * n_features + feature;
    return SPARSE && cell < 0 ? 0 : key_of(__ldg(X + cell));
}

// What a split compares with its threshold: the value's own key, or that of a level's rank.
INLINE Key compared_key(const Ranking& ranking, i32 tree, i32 feature, Key key) {
    i32 column = __ldg(ranking.column + feature);
    if (column == NO_COLUMN) return key;
    if (key < 0) return NAN_KEY;
    double x = WIDE ? __longlong_as_double(key) : (double)__int_as_float(key);
    if (!(x < __ldg(ranking.n_levels + column))) return NAN_KEY;
    i32 rank = rank_of(ranking, tree, column, (i32)x);
    return WIDE ? order_key((double)rank) : order_key((float)rank);
}
