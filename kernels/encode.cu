// Turns X into codes. Specification: backends/array/encode.py
// Defines: DOUBLE_INPUT. "keys" are the order keys of a block of columns, as (n_columns, n_rows).
#include "formulas.cuh"
#include "records.cuh"

#if DOUBLE_INPUT
typedef double Input;
#else
typedef float Input;
#endif

constexpr i64 NAN_KEY = MAX_I64;

// Grid: one thread per row. Neighbouring columns of a row come from the first-level cache.
extern "C" __global__ void read_columns(
    const Input* __restrict__ X, i64 n_rows, i32 n_features, i32 first_column, i32 n_columns,
    i64* keys
) {
    constexpr i32 COLUMNS = 8;
    i64 n_groups = (n_columns + COLUMNS - 1) / COLUMNS, n_tiles = gridDim.x / n_groups;
    i64 row = blockIdx.x % n_tiles * blockDim.x + threadIdx.x;
    i32 first = blockIdx.x / n_tiles * COLUMNS;
    if (row >= n_rows) return;
    for (i32 column = first; column < min(first + COLUMNS, n_columns); ++column)
        keys[column * n_rows + row] =
            order_key(exact_double(X[row * n_features + first_column + column]));
}

// The grade of a place in a sorted column: 0 for NaN and for all but the first of equal values.
INLINE i32 grade_at(const i64* column, i64 n_present, i64 i) {
    if (i >= n_present) return 0;
    if (i == 0) return TOP_GRADE;
    i64 key = column[i], previous = column[i - 1];
    if (key == previous) return 0;
    bool at_an_end = previous == column[0] || key == column[n_present - 1];
    return grade(from_order_key(key), from_order_key(previous), at_an_end);
}

// Grid: one thread per column of sorted keys.
extern "C" __global__ void count_present(
    const i64* __restrict__ keys, i64 n_rows, i32 n_columns, i64* n_present
) {
    i64 column = thread_in_grid();
    if (column < n_columns)
        n_present[column] = count_up_to(keys + column * n_rows, n_rows, NAN_KEY - 1);
}

// Grid: blocks_per_column blocks per column. Adds to n_of_grade, which the caller zeroes.
extern "C" __global__ void count_grades(
    const i64* __restrict__ keys, i64 n_rows, const i64* __restrict__ n_present,
    i32 blocks_per_column, i32* n_of_grade
) {
    __shared__ i32 counts[TOP_GRADE + 1];
    i64 column = blockIdx.x / blocks_per_column;
    if (threadIdx.x <= TOP_GRADE) counts[threadIdx.x] = 0;
    __syncthreads();
    i64 first = blockIdx.x % blocks_per_column * blockDim.x + threadIdx.x;
    for (i64 i = first; i < n_rows; i += blocks_per_column * blockDim.x)
        if (i32 found = grade_at(keys + column * n_rows, n_present[column], i))
            atomicAdd(&counts[found], 1);
    __syncthreads();
    if (threadIdx.x <= TOP_GRADE && counts[threadIdx.x])
        atomicAdd(&n_of_grade[column * (TOP_GRADE + 1) + threadIdx.x], counts[threadIdx.x]);
}

// Grid: one thread per key. Marks the keys that open a code.
extern "C" __global__ void mark_codes(
    const i64* __restrict__ keys, i64 n_rows, i32 n_columns, const i64* __restrict__ n_present,
    const i64* __restrict__ least_grade, i32* opens
) {
    i64 cell = thread_in_grid(), column = cell / n_rows;
    if (column < n_columns)
        opens[cell] = grade_at(keys + column * n_rows, n_present[column], cell - column * n_rows) >=
                      least_grade[column];
}

// Grid: one thread per code.
extern "C" __global__ void read_codes(
    const i64* __restrict__ keys, i64 n_rows, const i64* __restrict__ n_present,
    const i32* __restrict__ places, i64 n_codes, double* lowest, double* highest
) {
    i64 code = thread_in_grid();
    if (code >= n_codes) return;
    i64 column = places[code] / n_rows, stop = column * n_rows + n_present[column];
    if (code + 1 < n_codes) stop = min(stop, (i64)places[code + 1]);
    lowest[code] = from_order_key(keys[places[code]]);
    highest[code] = from_order_key(keys[stop - 1]);
}

// Grid: one thread per stored code, padding included.
extern "C" __global__ void assign_codes(
    const Input* __restrict__ X, i64 n_rows, i32 n_features, const i64* __restrict__ first_code,
    const double* __restrict__ lowest, i32 width, u16* codes
) {
    i64 row = thread_in_grid() / width;
    i32 feature = thread_in_grid() - row * width, code = MISSING;
    if (row >= n_rows) return;
    if (feature < n_features) {  // no value is at most NaN, which so gets MISSING
        i64 first = first_code[feature], n_codes = first_code[feature + 1] - first;
        code = count_up_to(lowest + first, n_codes, exact_double(X[row * n_features + feature]));
    }
    codes[thread_in_grid()] = code;
}
