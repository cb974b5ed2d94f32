// Splits nodes too large for one block. Specification: backends/array/split.py
// The kernels run in the order below, on a grid of one block per node or one per chunk of its rows.
#include "partition.cuh"

// What is known of a node so far. It must fit STATE_BYTES in backends/cuda/split.py.
struct State {
    Extremes extremes;
    u64 rough_total;
    Scales scales;
    i32 n_candidates;  // 0 where these kernels will not split the node
    Choice choice;
    Moved moved;
};
static_assert(sizeof(State) <= 128 && sizeof(Candidate) <= 32 && sizeof(CodeRange) <= 12, "");

struct Large {
    Level level;
    const i32* queue;
    const i32* first_chunk;
    i32 chunk_rows;
    i32* chunk_owner;
    State* states;
    i32 n_looks;
    CodeRange* ranges;      // (n_nodes, n_looks)
    Candidate* candidates;  // (n_nodes, max_features)
    u32* histograms;        // (n_nodes, max_features, words of one), zeroed by the caller
};

struct Chunk {
    i32 index;  // of its node in the queue
    Node node;
    i32 start, stop;
    State* state;

    INLINE Chunk(const Large& large) {
        index = large.chunk_owner[blockIdx.x];
        node = read_node(large.level, large.queue[index]);
        start = node.start + (blockIdx.x - large.first_chunk[index]) * large.chunk_rows;
        stop = start + min(large.chunk_rows, node.stop - start);
        state = large.states + index;
    }
};

extern "C" __global__ void open_large(Large large) {
    Node node = read_node(large.level, large.queue[blockIdx.x]);
    for (i32 i = threadIdx.x; i * large.chunk_rows < node.n_rows(); i += blockDim.x)
        large.chunk_owner[large.first_chunk[blockIdx.x] + i] = blockIdx.x;
    for (i32 look = threadIdx.x; look < large.n_looks; look += blockDim.x)
        large.ranges[(i64)blockIdx.x * large.n_looks + look] = CodeRange::empty();
    if (threadIdx.x > 0) return;
    State& state = large.states[blockIdx.x];
    state.extremes = Extremes(), state.rough_total = 0, state.moved = Moved::none();
    state.choice.score = -infinity();
}

// By chunk: the extremes of targets and weights, and the ranges of the features looked at.
extern "C" __global__ void __launch_bounds__(512) measure_large(Growth growth, Large large) {
    __shared__ CodeRange ranges[WINDOW];
    Chunk chunk(large);
    Extremes extremes = find_extremes(growth, chunk.node.tree, chunk.start, chunk.stop);
    if (threadIdx.x == 0) {
        atomicMin(&chunk.state->extremes.lowest, extremes.lowest);
        atomicMax(&chunk.state->extremes.highest, extremes.highest);
        atomicMax(&chunk.state->extremes.heaviest, extremes.heaviest);
    }
    for (i32 look = 0; look < large.n_looks; look += WINDOW) {
        i32 n = min(WINDOW, large.n_looks - look);
        find_ranges(growth, chunk.node, chunk.start, chunk.stop, look, n, ranges);
        if ((i32)threadIdx.x < n)
            large.ranges[(i64)chunk.index * large.n_looks + look + threadIdx.x].merge_atomically(
                ranges[threadIdx.x]
            );
    }
}

// By chunk, and only with real weights.
extern "C" __global__ void __launch_bounds__(512) total_large(Growth growth, Large large) {
    Chunk chunk(large);
    double scale = rough_scale(chunk.state->extremes);
    i64 total = find_rough_total(growth, chunk.node.tree, chunk.start, chunk.stop, scale);
    if (threadIdx.x == 0) atomicAdd(&chunk.state->rough_total, (u64)total);
}

// One warp per node. A node that needs more looks than were taken goes to `retries`, unsplit.
extern "C" __global__ void choose_large(Growth growth, Large large, i32* retries) {
    Node node = read_node(large.level, large.queue[blockIdx.x]);
    State& state = large.states[blockIdx.x];
    const CodeRange* ranges = large.ranges + (i64)blockIdx.x * large.n_looks;
    Candidate* candidates = large.candidates + (i64)blockIdx.x * growth.rules.max_features;
    bool is_pure = state.extremes.is_pure();
    i32 n_found = 0;
    for (i32 look = 0; look < large.n_looks && !is_pure; look += WINDOW)
        n_found += choose_candidates(
            growth, node, ranges + look, look, min(WINDOW, large.n_looks - look), n_found,
            candidates + n_found
        );
    if (lane() > 0) return;
    bool falls_short =
        !is_pure && looks_on(growth, large.n_looks, n_found, growth.rules.max_features);
    if (falls_short) retries[count_off(growth, N_SHORTFALLS)] = large.queue[blockIdx.x];
    state.n_candidates = falls_short ? 0 : n_found;
    state.scales = scales_of(growth, node.tree, state.extremes, state.rough_total);
}

// Adds a block's histograms to the node's, skipping empty bins.
INLINE void flush(const u32* own, i32 n, const Planes& planes, u32* shared_out) {
    for (i32 i = threadIdx.x; i < n * planes.n_words; i += blockDim.x) {
        i32 plane = CRITERION == SQUARED_ERROR ? i % planes.n_words / planes.stride : 0;
        if (plane == 1 && (own[i] | own[i + planes.stride]))
            add_wide(
                shared_out + i, shared_out + i + planes.stride,
                (u64)own[i + planes.stride] << 32 | own[i]
            );
        else if (plane != 1 && plane != 2 && own[i]) atomicAdd(shared_out + i, own[i]);
    }
}

// By chunk. Dynamic shared memory: n_shared words; if no histogram fits, rows add to the node's.
extern "C" __global__ void __launch_bounds__(512) histogram_large(
    Growth growth, Large large, i32 n_shared
) {
    DYNAMIC_SHARED(bytes);
    Chunk chunk(large);
    i32 n_candidates = chunk.state->n_candidates;
    if (n_candidates == 0) return;
    stage_rows(growth, chunk.node.tree, chunk.start, chunk.stop, chunk.state->scales, nullptr);
    Planes planes(growth.rules, MAX_I32, growth.target.n_classes);
    i32 n_fitting = min(WINDOW, n_shared / planes.n_words),
        n_at_once = n_fitting ? n_fitting : WINDOW;
    for (i32 first = 0; first < n_candidates; first += n_at_once) {
        i32 n = min(n_at_once, n_candidates - first);
        i64 place = (i64)chunk.index * growth.rules.max_features + first;
        u32* of_node = large.histograms + place * planes.n_words;
        __syncthreads();
        if (n_fitting == 0) {
            add_rows(
                growth, chunk.node.tree, chunk.start, chunk.stop, large.candidates + place, n,
                planes, of_node
            );
            continue;
        }
        clear_words((u32*)bytes, n * planes.n_words);
        __syncthreads();
        add_rows(
            growth, chunk.node.tree, chunk.start, chunk.stop, large.candidates + place, n, planes,
            (u32*)bytes
        );
        __syncthreads();
        flush((u32*)bytes, n, planes, of_node);
    }
}

// By node.
extern "C" __global__ void __launch_bounds__(512) scan_large(Growth growth, Large large) {
    Node node = read_node(large.level, large.queue[blockIdx.x]);
    State& state = large.states[blockIdx.x];
    Planes planes(growth.rules, MAX_I32, growth.target.n_classes);
    i32 n_candidates = state.n_candidates;
    for (i32 first = 0; first < n_candidates; first += WINDOW) {
        i64 place = (i64)blockIdx.x * growth.rules.max_features + first;
        scan_histograms(
            growth.rules, node.n_rows(), state.scales.min_weight, large.candidates + place,
            min(WINDOW, n_candidates - first), planes, large.histograms + place * planes.n_words,
            &state.choice
        );
    }
    if (threadIdx.x > 0 || n_candidates == 0) return;
    bool has_cut = state.choice.score > -infinity();
    if (has_cut)
        state.choice.gain = accepted_gain(growth, node.tree, state.scales, state.choice.gain);
    if (!has_cut || state.choice.gain < 0) state.n_candidates = 0;
}

// By chunk.
extern "C" __global__ void __launch_bounds__(512) partition_large(Growth growth, Large large) {
    Chunk chunk(large);
    if (chunk.state->n_candidates)
        move_rows(
            growth, chunk.node, chunk.start, chunk.stop, chunk.state->choice, &chunk.state->moved
        );
}

// One warp per node.
extern "C" __global__ void close_large(Growth growth, Large large, Level children) {
    Node node = read_node(large.level, large.queue[blockIdx.x]);
    const State& state = large.states[blockIdx.x];
    if (state.n_candidates)
        report_split(
            growth, children, node, split_of(node, state.choice, state.moved, state.choice.gain)
        );
}

// One thread per node in `retries`. Leaves them, as they are, to the next level.
extern "C" __global__ void reopen_large(
    Growth growth, Level level, const i32* __restrict__ retries, i32 n_retries, Level children
) {
    if (thread_in_grid() < n_retries)
        hand_on(growth, children, read_node(level, retries[thread_in_grid()]));
}
