// The twins of the formulas in gpuforest/core, which explains them. They must agree to the bit.
#pragma once
#include "prelude.cuh"

// ---- core/keys.py

constexpr i32 LEFT = 0, RIGHT = 1, FIRST_CUT = 2;

INLINE i64 derive(i64 key, i64 index) {
    u64 x = (u64)key ^ (((u64)index + 1) * 0x9E3779B97F4A7C15ull);
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return (i64)(x ^ (x >> 31));
}

INLINE double uniform(i64 key) { return (double)((u64)key >> 11) * 0x1p-53; }

INLINE i64 below(i64 key, i64 bound) { return (i64)(uniform(key) * (double)bound); }

INLINE i64 order_cell(i64 key, i32 look, i32 n_orders, i32 n_features) {
    i64 order = ((key & 0xFFFF) * n_orders) >> 16;
    i64 place = ((((key >> 16) & 0xFFFF) * n_features) >> 16) + look;
    return order * n_features + (place < n_features ? place : place - n_features);
}

INLINE i32 rotate_feature(i64 key, i32 feature, i32 n_features) {
    u32 rotated = feature + (u32)((((u64)key >> 32) * (u32)n_features) >> 32);
    return rotated < (u32)n_features ? rotated : rotated - n_features;
}

constexpr i32 TIER_LINES = 2;

INLINE i64 weighted_cell(i64 key, i32 look, i32 n_orders, i64 n_pooled) {
    return (TIER_LINES + (((key & 0xFFFF) * n_orders) >> 16)) * n_pooled + look;
}

INLINE i32 rotate_in_tier(i64 key, i32 place, i32 first, i32 size) {
    return first + rotate_feature(derive(key, -2 - (i64)first), place - first, size);
}

// ---- core/fixed_point.py

INLINE double power_above(double x) {
    i64 exponent = __double_as_longlong(x) >> 52;
    return __longlong_as_double((exponent < 123 ? 123 : exponent + 1) << 52);
}

INLINE i32 bit_length(u32 n) { return 32 - __clz(n); }

INLINE double target_scale(double lowest, double highest) {
    return 0x1p30 / power_above(highest - lowest);
}

INLINE i32 fixed_target(double target, double lowest, double scale) {
    return (i32)((target - lowest) * scale + 0.5);
}

INLINE double rough_weight_scale(double heaviest) { return 0x1p31 / power_above(heaviest); }

INLINE double weight_scale(double rough_scale, i64 rough_total) {
    return rough_scale * (0x1p30 / power_above((double)rough_total));
}

INLINE i64 fixed_weight(double weight, double scale) {
    i64 rounded = (i64)(weight * scale + 0.5);
    return rounded > 0 ? rounded : 1;
}

INLINE double leaf_scale(double heaviest, i32 n_rows) {
    return 0x1p62 / power_above((double)n_rows) / power_above(heaviest);
}

INLINE i64 fixed_product(double weight, double scale, double fraction) {
    return (i64)(weight * scale * fraction + 0.5);
}

INLINE double leaf_mean(double lowest, double highest, i64 weighted_sum, i64 weight) {
    double mean = lowest + (double)weighted_sum / (double)weight * power_above(highest - lowest);
    return mean < highest ? mean : highest;
}

// ---- core/criteria.py

constexpr i32 SQUARED_ERROR = 0, BINARY_GINI = 1, GINI = 2, ENTROPY = 3;
constexpr double ENTROPY_SCALE = 0x1p26;

INLINE double mean_score(u32 weight_left, i64 sum_left, u32 weight_right, i64 sum_right) {
    double left = weight_left, right = weight_right;
    double difference = (double)sum_left * right - (double)sum_right * left;
    return difference * difference / (left * right);
}

INLINE double mean_gain(i32 criterion, double score, u32 weight) {
    return score / (double)weight * (criterion == BINARY_GINI ? 2.0 : 1.0);
}

INLINE i64 entropy_term(u32 weight) {
    if (weight < 2) return 0;
    double x = weight;
    i64 exponent = (__double_as_longlong(x * 1.4142135623730951) >> 52) - 1023;
    double mantissa = __longlong_as_double(__double_as_longlong(x) - (exponent << 52));
    double z = (mantissa - 1.0) / (mantissa + 1.0);
    double q = z * z;
    double series = 1.0 / 9 + q * (1.0 / 11 + q * (1.0 / 13 + q * (1.0 / 15 + q * (1.0 / 17))));
    series = 1.0 + q * (1.0 / 3 + q * (1.0 / 5 + q * (1.0 / 7 + q * series)));
    return (i64)(x * ((double)exponent + 2.8853900817779268 * z * series) * ENTROPY_SCALE);
}

INLINE i64 class_term(i32 criterion, u32 weight) {
    return criterion == ENTROPY ? entropy_term(weight) : (i64)((u64)weight * weight);
}

INLINE double class_score(
    i32 criterion, u32 weight_left, i64 terms_left, u32 weight_right, i64 terms_right
) {
    if (criterion == ENTROPY)
        return (double)((terms_left - entropy_term(weight_left)) +
                        (terms_right - entropy_term(weight_right)));
    double left = weight_left, right = weight_right;
    return ((double)terms_left * right + (double)terms_right * left) / (left * right);
}

INLINE double class_gain(i32 criterion, double score, u32 weight, i64 terms) {
    if (criterion == ENTROPY)
        return (score - (double)(terms - entropy_term(weight))) / ENTROPY_SCALE;
    return score - (double)terms / (double)weight;
}

INLINE double real_gain(double gain, double weight_scale, double target_scale) {
    double real = gain / weight_scale / target_scale / target_scale;
    return real > 1.2e-38 ? real : 0.0;
}

// ---- core/codes.py

constexpr i32 MISSING = 0, TOP_GRADE = 34;

INLINE i32 grade(double value, double previous, bool at_an_end) {
    i64 bits = __double_as_longlong(value);
    i32 hashed = TOP_GRADE - 1 - bit_length((u32)derive(bits, 0));
    i32 gap = bit_length(((bits ^ __double_as_longlong(previous)) >> 44) & 0xFFFFF);
    return max(hashed, at_an_end || gap > 8 ? TOP_GRADE : gap > 0 ? TOP_GRADE - 9 + gap : 0);
}

INLINE i32 bin_shift(i32 code_range, i32 n_bins) {
    i32 shift = max(0, bit_length(code_range) - bit_length(n_bins - 1));
    return (code_range >> shift) < n_bins ? shift : shift + 1;
}

INLINE double nearest_finite(double x) {
    constexpr double largest = 1.7976931348623157e308;
    return x > largest ? largest : x < -largest ? -largest : x;
}

INLINE double between(double low, double high, double fraction) {
    double point = nearest_finite(low) * (1.0 - fraction) + nearest_finite(high) * fraction;
    return point >= low && point < high ? point : low;
}
