// Reads the levels of categorical features as ranks. Specification: core/categories.py
#pragma once
#include "formulas.cuh"

constexpr i32 NO_COLUMN = -1, KEYED = -1;

struct Ranking {
    const i32* column;
    i32 n_columns;
    const i32* n_levels;
    const i64* key;
    const i64* first;
    const i32* ranks;
};

// `Categories.levels`. Just one of the two pointers is set.
struct Levels {
    const u16* narrow;
    const u32* wide;
    i32 width;
};

// 1 + the row's level, or MISSING.
INLINE i32 level_code_at(const Levels& levels, u32 row, i32 place) {
    i64 cell = (i64)row * levels.width + place;
    return levels.narrow ? (i32)__ldg(levels.narrow + cell) : (i32)__ldg(levels.wide + cell);
}

// The mask keeps at most 31 bits, so 32-bit arithmetic gives what the 64-bit formula does.
INLINE i32 keyed_rank(i64 key, i32 level, i32 n_levels) {
    i32 n_bits = bit_length(n_levels - 1), half = (n_bits + 1) >> 1;
    u32 mask = (1u << n_bits) - 1;
    u32 x = ((u32)level * ((u32)key | 1) + (u32)(key >> 32)) & mask;
    x = ((x ^ (x >> half)) * ((u32)(key >> 16) | 1) + (u32)(key >> 40)) & mask;
    return ((x ^ (x >> half)) * ((u32)(key >> 24) | 1) + (u32)(key >> 8)) & mask;
}

INLINE i32 rank_of(const Ranking& ranking, i32 tree, i32 column, i32 level) {
    i64 order = (i64)tree * ranking.n_columns + column, first = __ldg(ranking.first + order);
    if (first != KEYED) return __ldg(ranking.ranks + first + level);
    return keyed_rank(__ldg(ranking.key + order), level, __ldg(ranking.n_levels + column));
}
