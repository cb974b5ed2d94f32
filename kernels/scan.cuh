// A block histograms a few candidates and scores their cuts. Specification: backends/array/scan.py
#pragma once
#include "candidates.cuh"
#include "weigh.cuh"

// A candidate's histogram is several planes of u32 bins: one per class, or for squared error the
// weights and the two words of weight * target. A last plane counts rows, where a rule needs them.
struct Planes {
    i32 n_sums, stride, n_words;
    bool counts_rows;

    INLINE Planes(const Rules& rules, i32 n_rows, i32 n_classes) {
        n_sums = CRITERION == SQUARED_ERROR ? 3 : CRITERION == BINARY_GINI ? 2 : n_classes;
        counts_rows = rules.min_rows_leaf > 1;
        stride = bins_for(rules, n_rows) + 1;
        n_words = (n_sums + counts_rows) * stride;
    }
};

// The best split found so far.
struct Choice {
    double score, gain, drawn;
    i32 feature, last_left;
    bool has_missing, missing_left;
};

INLINE void clear_words(u32* words, i32 n) {
    for (i32 i = threadIdx.x; i < n; i += blockDim.x) words[i] = 0;
}

// Adds the staged rows from start to stop to the histograms of n <= WINDOW candidates.
INLINE void add_rows(
    const Growth& growth, i32 tree, i32 start, i32 stop, const Candidate* candidates, i32 n,
    const Planes& planes, u32* histograms
) {
    Share share(n);
    if (share.is_idle()) return;
    const Candidate candidate = candidates[share.slot];
    u32* histogram = histograms + (i64)share.slot * planes.n_words;
    constexpr i32 AHEAD = 4;  // loads in flight; the compiler will not move them past an atomic
    for (i32 first = start + share.first; first < stop; first += AHEAD * share.step) {
        Staged rows[AHEAD];
        i32 codes[AHEAD];
#pragma unroll
        for (i32 j = 0; j < AHEAD; ++j)
            rows[j] = growth.staged[min(first + j * share.step, stop - 1)];
#pragma unroll
        for (i32 j = 0; j < AHEAD; ++j)
            codes[j] = code_at(growth, tree, rows[j].row, candidate.feature);
#pragma unroll
        for (i32 j = 0; j < AHEAD; ++j) {
            if (first + j * share.step >= stop) break;
            u32* bin = histogram + candidate.bin_of(codes[j]);
            if (CRITERION == SQUARED_ERROR) {
                atomicAdd(bin, rows[j].weight);
                add_wide(
                    bin + planes.stride, bin + 2 * planes.stride,
                    (u64)rows[j].weight * rows[j].value
                );
            } else {
                atomicAdd(bin + rows[j].value * planes.stride, rows[j].weight);
            }
            if (planes.counts_rows) atomicAdd(bin + planes.n_sums * planes.stride, 1u);
        }
    }
}

// One plane, or the pair of planes that hold a 64-bit sum.
template <class T> struct Plane {
    u32* bins;
    i32 stride;
    INLINE T operator[](i32 bin) const {
        return sizeof(T) == 4 ? bins[bin] : (T)((u64)bins[stride + bin] << 32 | bins[bin]);
    }
    INLINE void set(i32 bin, T value) const {
        bins[bin] = (u32)value;
        if (sizeof(T) == 8) bins[stride + bin] = (u32)((u64)value >> 32);
    }
    // Once it holds running sums:
    INLINE T left_of(i32 bin, bool missing_left) const {
        return (*this)[bin] + (missing_left ? (*this)[0] : 0);
    }
};

// Turns bins 1 and up into running sums, in planes first, first + every, ... of each candidate.
template <class T> INLINE void accumulate(
    const Candidate* candidates, i32 n, const Planes& planes, u32* histograms, i32 first, i32 every,
    i32 n_each
) {
    i32 n_planes = n * n_each, width = 1;  // `width` neighbouring threads share a plane
    while (width < WARP && 2 * width * n_planes <= (i32)blockDim.x && 4 * width < planes.stride)
        width *= 2;
    i32 per_pass = blockDim.x / width;
    for (i32 job = threadIdx.x / width, done = 0; done < n_planes;
         job += per_pass, done += per_pass) {
        i32 slot = job / n_each, n_bins = job < n_planes ? candidates[slot].n_bins : 0;
        i32 number = first + (job - slot * n_each) * every;
        Plane<T> plane = {
            histograms + (i64)slot * planes.n_words + number * planes.stride, planes.stride
        };
        i32 length = ((n_bins + width - 1) / width) | 1;  // odd, to spread over the memory banks
        i32 start = 1 + (threadIdx.x & (width - 1)) * length,
            stop = min(start + length, n_bins + 1);
        T sum = 0;
        if (width > 1) {
            for (i32 bin = start; bin < stop; ++bin) sum += plane[bin];
            sum = warp_running_sum(sum, width) - sum;
        }
        for (i32 bin = start; bin < stop; ++bin) plane.set(bin, sum += plane[bin]);
    }
}

// The sums on both sides of a cut: of weight * target, or of class terms.
struct Sides {
    u32 weight_left = 0, weight_right = 0;
    i64 left = 0, right = 0;

    INLINE double score() const {
        if (BY_MEANS) return mean_score(weight_left, left, weight_right, right);
        return class_score(CRITERION, weight_left, left, weight_right, right);
    }
    INLINE void add_class(u32 on_left, u32 total) {
        weight_left += on_left, weight_right += total - on_left;
        left += class_term(CRITERION, on_left), right += class_term(CRITERION, total - on_left);
    }
    // For the sides of a cut that has the whole node on its left.
    INLINE double gain(double score) const {
        if (BY_MEANS) return mean_gain(CRITERION, score, weight_left);
        return class_gain(CRITERION, score, weight_left, left);
    }
};

INLINE Sides
sides_at(u32* histogram, const Planes& planes, i32 n_bins, i32 bin, bool missing_left) {
    Sides sides;
    Plane<u32> first = {histogram, 0};
    if (CRITERION == SQUARED_ERROR) {
        Plane<u64> sums = {histogram + planes.stride, planes.stride};
        sides.weight_left = first.left_of(bin, missing_left);
        sides.weight_right = first.left_of(n_bins, true) - sides.weight_left;
        sides.left = sums.left_of(bin, missing_left);
        sides.right = sums.left_of(n_bins, true) - sides.left;
    } else if (CRITERION == BINARY_GINI) {
        Plane<u32> second = {histogram + planes.stride, 0};
        u32 ones_left = second.left_of(bin, missing_left), ones = second.left_of(n_bins, true);
        sides.weight_left = first.left_of(bin, missing_left) + ones_left;
        sides.weight_right = first.left_of(n_bins, true) + ones - sides.weight_left;
        sides.left = ones_left, sides.right = ones - ones_left;
    } else {
        for (i32 number = 0; number < planes.n_sums; ++number) {
            Plane<u32> plane = {histogram + number * planes.stride, 0};
            sides.add_class(plane.left_of(bin, missing_left), plane.left_of(n_bins, true));
        }
    }
    return sides;
}

// Scores every cut of n <= WINDOW filled histograms, and puts a better one than `choice` there.
INLINE void scan_histograms(
    const Rules& rules, i32 n_rows, u32 min_weight, const Candidate* candidates, i32 n,
    const Planes& planes, u32* histograms, Choice* choice
) {
    if (CRITERION == SQUARED_ERROR) {
        accumulate<u32>(candidates, n, planes, histograms, 0, 3, 1 + planes.counts_rows);
        accumulate<u64>(candidates, n, planes, histograms, 1, 0, 1);
    } else {
        accumulate<u32>(
            candidates, n, planes, histograms, 0, 1, planes.n_sums + planes.counts_rows
        );
    }
    double to_beat = choice->score;
    __syncthreads();

    Share share(n);
    const Candidate candidate = candidates[share.slot];
    u32* histogram = histograms + (i64)share.slot * planes.n_words;
    Plane<u32> rows = {histogram + planes.n_sums * planes.stride, 0};
    double best = -infinity();
    i32 place = 0;  // the order of ties: slot, side of missing values, bin
    for (i32 side = 0; side <= candidate.has_missing && !share.is_idle(); ++side)
        for (i32 bin = 1 + share.first; bin < candidate.n_bins + candidate.has_missing;
             bin += share.step) {
            Sides sides = sides_at(histogram, planes, candidate.n_bins, bin, side);
            i32 n_left = planes.counts_rows ? rows.left_of(bin, side) : 1;
            if (!is_allowed(
                    rules, n_left, n_rows - n_left, sides.weight_left, sides.weight_right,
                    min_weight
                ))
                continue;
            double score = sides.score();
            if (score > best) best = score, place = share.slot << 17 | side << 16 | bin;
        }

    double top = block_reduce(best, Most());
    if (top > to_beat) {
        bool ties = best == top;
        if (block_reduce(ties ? place : MAX_I32, Least()) == place && ties) {
            double gain =
                sides_at(histogram, planes, candidate.n_bins, candidate.n_bins, true).gain(top);
            *choice = {
                top,
                gain,
                candidate.drawn,
                candidate.feature,
                candidate.last_code_in(place & 0xFFFF),
                candidate.has_missing,
                (place >> 16 & 1) != 0
            };
        }
    }
    __syncthreads();
}
