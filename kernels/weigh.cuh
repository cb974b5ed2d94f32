// A node's fixed point. Specification: backends/array/weigh.py
#pragma once
#include "growth.cuh"

// The range of a node's labels or targets, and of its weights, as order keys.
struct Extremes {
    i64 lowest = MAX_I64, highest = -MAX_I64, heaviest = 0;
    INLINE bool is_pure() const { return lowest == highest; }
};

struct Scales {
    double lowest, target, weight;
    u32 min_weight;  // of a child
};

INLINE bool has_real_weights(const Growth& growth) {
    return has_real_weights(growth.target, growth.bag);
}

INLINE double real_weight(const Growth& growth, i64 entry, i32 tree) {
    return real_weight(growth.target, growth.bag, entry, tree);
}

INLINE i64 target_key(const Target& target, u32 row) {
    if (CRITERION == SQUARED_ERROR) return order_key(__ldg(target.values + row));
    return __ldg(target.labels + row);
}

INLINE double rough_scale(const Extremes& extremes) {
    return rough_weight_scale(from_order_key(extremes.heaviest));
}

INLINE Scales scales_of(const Growth& growth, i32 tree, const Extremes& extremes, i64 rough_total) {
    Scales scales = {0.0, 1.0, 1.0, 1};
    if (CRITERION == SQUARED_ERROR) {
        scales.lowest = from_order_key(extremes.lowest);
        scales.target = target_scale(scales.lowest, from_order_key(extremes.highest));
    }
    if (has_real_weights(growth)) scales.weight = weight_scale(rough_scale(extremes), rough_total);
    if (growth.rules.min_weight_fraction > 0) {
        double least =
            growth.rules.min_weight_fraction * growth.bag.tree_weight[tree] * scales.weight;
        u32 whole = (u32)min(least, 0x1p31);
        scales.min_weight = max(1u, whole + (whole < least));
    }
    return scales;
}

INLINE u32 fixed_value(const Scales& scales, i64 key) {
    if (CRITERION != SQUARED_ERROR) return key;
    return fixed_target(from_order_key(key), scales.lowest, scales.target);
}

// The gain in real units, or -1 if it is too small to split for.
INLINE double accepted_gain(const Growth& growth, i32 tree, const Scales& scales, double gain) {
    gain = real_gain(gain, scales.weight, scales.target);
    double fraction = growth.rules.min_gain_fraction;
    return fraction > 0 && gain < fraction * growth.bag.tree_weight[tree] ? -1.0 : gain;
}

// ---- A block works on positions start to stop of a node.

INLINE Extremes find_extremes(const Growth& growth, i32 tree, i32 start, i32 stop) {
    Extremes found;
#pragma unroll 4
    for (i32 i = start + threadIdx.x; i < stop; i += blockDim.x) {
        i64 key = target_key(growth.target, row_of(growth.bag.entries[i]));
        found.lowest = min(found.lowest, key);
        found.highest = max(found.highest, key);
    }
    if (CRITERION == SQUARED_ERROR) {
        found.lowest = block_reduce(found.lowest, Least());
        found.highest = block_reduce(found.highest, Most());
    } else {
        found.lowest = block_reduce((i32)min(found.lowest, (i64)MAX_I32), Least());
        found.highest = block_reduce((i32)max(found.highest, 0ll), Most());
    }
    if (!has_real_weights(growth)) return found;
    for (i32 i = start + threadIdx.x; i < stop; i += blockDim.x)
        found.heaviest =
            max(found.heaviest, order_key(real_weight(growth, growth.bag.entries[i], tree)));
    found.heaviest = block_reduce(found.heaviest, Most());
    return found;
}

INLINE i64 find_rough_total(const Growth& growth, i32 tree, i32 start, i32 stop, double scale) {
    i64 total = 0;
    for (i32 i = start + threadIdx.x; i < stop; i += blockDim.x)
        total += fixed_weight(real_weight(growth, growth.bag.entries[i], tree), scale);
    return block_reduce(total, Sum());
}

// Fills growth.staged. `class_number`, if not null, renumbers the labels.
INLINE void stage_rows(
    const Growth& growth, i32 tree, i32 start, i32 stop, const Scales& scales,
    const u32* class_number
) {
    for (i32 i = start + threadIdx.x; i < stop; i += blockDim.x) {
        i64 entry = growth.bag.entries[i];
        u32 value = fixed_value(scales, target_key(growth.target, row_of(entry)));
        u32 weight = has_real_weights(growth)
                         ? (u32)fixed_weight(real_weight(growth, entry, tree), scales.weight)
                         : count_of(entry);
        growth.staged[i] = {
            row_of(entry), count_of(entry), weight, class_number ? class_number[value] : value
        };
    }
}

// Numbers the classes present from 0, so that a node's cost does not grow with the others.
// Fills class_number[n_classes] and returns how many are present.
INLINE i32 number_classes(const Growth& growth, i32 start, i32 stop, u32* class_number) {
    i32 n_classes = growth.target.n_classes, n_present = 0;
    for (i32 label = threadIdx.x; label < n_classes; label += blockDim.x) class_number[label] = 0;
    __syncthreads();
    for (i32 i = start + threadIdx.x; i < stop; i += blockDim.x)
        atomicOr(&class_number[target_key(growth.target, row_of(growth.bag.entries[i]))], 1u);
    __syncthreads();
    if (threadIdx.x < WARP)
        for (i32 label = lane(); label - lane() < n_classes; label += WARP) {
            u32 present = __ballot_sync(ALL_LANES, label < n_classes && class_number[label]);
            if (label < n_classes)
                class_number[label] = n_present + __popc(present & lanes_below());
            n_present += __popc(present);
        }
    n_present = block_reduce(n_present, Most());
    __syncthreads();
    return n_present;
}
