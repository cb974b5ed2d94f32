// Sorts a level's nodes by size, and splits those that one block can take.
// Specification: backends/array/split.py
// Defines: SPILLS, whether one candidate's histogram may be too large for shared memory;
// MIN_BLOCKS, how many blocks a multiprocessor must have registers for.
#include "partition.cuh"

// Grid: one thread per node. Lists the nodes of each size in queues[3, n_nodes], and sets tiny ones
// aside. A large node gets its first chunk of chunk_rows rows in first_chunk.
extern "C" __global__ void queue_nodes(
    Growth growth, Level level, i32 n_nodes, i32 small_rows, i32 medium_rows, i32 chunk_rows,
    i32* queues, i32* first_chunk
) {
    i32 index = thread_in_grid();
    i32 n_rows = index < n_nodes ? level.stop[index] - level.start[index] : 0;
    i32 size = n_rows <= growth.tiny_rows ? -1 : (n_rows > small_rows) + (n_rows > medium_rows);
    if (n_rows > 0 && size < 0)
        write_node(growth.tiny, count_off(growth, N_TINY), read_node(level, index));
    for (i32 queue = 0; queue < 3; ++queue) {
        u32 joining = __ballot_sync(ALL_LANES, size == queue);
        i32 place = 0;
        if (lane() == 0 && joining)
            place = count_off(growth, Counter(N_SMALL + queue), __popc(joining));
        place = __shfl_sync(ALL_LANES, place, 0) + __popc(joining & lanes_below());
        if (size == queue) queues[(i64)queue * n_nodes + place] = index;
        if (size == queue && queue == 2)
            first_chunk[place] =
                count_off(growth, N_CHUNKS, (n_rows + chunk_rows - 1) / chunk_rows);
    }
}

struct Room {
    u32* class_number;
    u32* shared;  // for histograms
    i32 n_shared;
    u32* spill;  // for one histogram that `shared` cannot hold
};

INLINE void choose_split(
    const Growth& growth, const Node& node, const Scales& scales, i32 n_classes, const Room& room,
    Choice* choice
) {
    __shared__ CodeRange ranges[WINDOW];
    __shared__ Candidate candidates[WINDOW];
    __shared__ i32 n_chosen;
    Planes planes(growth.rules, node.n_rows(), n_classes);
    i32 n_fitting = room.n_shared / planes.n_words, n_wanted = growth.rules.max_features;
    u32* histograms = SPILLS && n_fitting == 0 ? room.spill : room.shared;
    n_fitting = max(1, n_fitting);

    for (i32 look = 0, n_found = 0, n_looks; looks_on(growth, look, n_found, n_wanted);
         look += n_looks) {
        // Look at no more than are wanted, until one has turned out to be constant.
        i32 stop = look == n_found            ? n_wanted
                   : look < max_looks(growth) ? max_looks(growth)
                                              : MAX_I32;
        n_looks = min(WINDOW, min(stop, growth.n_pooled) - look);
        find_ranges(growth, node, node.start, node.stop, look, n_looks, ranges);
        if (threadIdx.x < WARP) {
            i32 n = choose_candidates(growth, node, ranges, look, n_looks, n_found, candidates);
            if (lane() == 0) n_chosen = n;
        }
        __syncthreads();
        i32 n_new = n_chosen;
        n_found += n_new;
        for (i32 first = 0; first < n_new; first += n_fitting) {
            i32 n = min(n_fitting, n_new - first);
            clear_words(histograms, n * planes.n_words);
            __syncthreads();
            add_rows(
                growth, node.tree, node.start, node.stop, candidates + first, n, planes, histograms
            );
            __syncthreads();
            scan_histograms(
                growth.rules, node.n_rows(), scales.min_weight, candidates + first, n, planes,
                histograms, choice
            );
        }
    }
}

INLINE void split_node(
    const Growth& growth, const Node& node, const Room& room, const Level& children
) {
    __shared__ Choice choice;
    __shared__ Moved moved;
    Extremes extremes = find_extremes(growth, node.tree, node.start, node.stop);
    if (extremes.is_pure()) return;
    i64 rough_total = 0;
    if (has_real_weights(growth))
        rough_total =
            find_rough_total(growth, node.tree, node.start, node.stop, rough_scale(extremes));
    Scales scales = scales_of(growth, node.tree, extremes, rough_total);
    i32 n_classes = BY_MEANS ? 0 : number_classes(growth, node.start, node.stop, room.class_number);
    stage_rows(
        growth, node.tree, node.start, node.stop, scales, BY_MEANS ? nullptr : room.class_number
    );
    if (threadIdx.x == 0) choice.score = -infinity(), moved = Moved::none();

    choose_split(growth, node, scales, n_classes, room, &choice);
    if (choice.score == -infinity()) return;
    double gain = accepted_gain(growth, node.tree, scales, choice.gain);
    if (gain < 0) return;
    move_rows(growth, node, node.start, node.stop, choice, &moved);
    __syncthreads();
    report_split(growth, children, node, split_of(node, choice, moved, gain));
}

// Grid: blocks of any number of warps stride over the queued nodes, which may be of any size.
// Dynamic shared memory: n_shared words of histograms, then n_classes words unless it SPILLS.
// If it does, each block has n_spill words of `spill`: n_classes, then one histogram.
extern "C" __global__ void __launch_bounds__(512, MIN_BLOCKS) split_medium(
    Growth growth, Level level, const i32* __restrict__ queue, i32 n_queued, i32 n_shared,
    u32* spill, i64 n_spill, Level children
) {
    DYNAMIC_SHARED(bytes);
    u32* own_spill = spill + blockIdx.x * n_spill;
    Room room = {
        SPILLS ? own_spill : (u32*)bytes + n_shared, (u32*)bytes, n_shared,
        own_spill + growth.target.n_classes
    };
    for (i32 i = blockIdx.x; i < n_queued; i += gridDim.x) {
        split_node(growth, read_node(level, queue[i]), room, children);
        __syncthreads();
    }
}
