// Runs a grid on one CPU thread, with a coroutine for each CUDA thread.
//
// Blocks run one at a time in shuffled order. Between two barriers, so do the warps of a block;
// between two warp operations, so do the lanes of a warp. Whatever runs first gets as far ahead as
// CUDA allows, which is what exposes a missing barrier.
#include "scheduler.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include <unordered_map>
#include <vector>

namespace emulator {

State state;

namespace {

constexpr int MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 256 << 10;
constexpr size_t MAX_SHARED_BYTES = 1 << 20;
constexpr size_t GUARD_BYTES = 256;
constexpr int GUARD = 0xE7;
constexpr int DIRT = 0xA5;

typedef void* Context[5];  // for __builtin_setjmp, which is far quicker than swapcontext

struct Thread {
    Context context;
    Wait reason;
    int line;
    const char* file;
    unsigned long long value;
};

Thread threads[MAX_THREADS];
char* stacks[MAX_THREADS];
int n_started;  // coroutines outlive a launch, parked in thread_main
Context scheduler, abandon;

int lane_queue[WARP_SIZE], n_queued, next_queued;
const Kernel* kernel;
const unsigned char* arguments;
unsigned long long random_state;
pthread_t launcher;
char message[512];

alignas(16) unsigned char shared_memory[GUARD_BYTES + MAX_SHARED_BYTES + GUARD_BYTES];
std::unordered_map<unsigned char*, size_t> guarded_arrays;

unsigned random_below(unsigned n) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return ((random_state >> 32) * n) >> 32;
}

void fill_shuffled(int* items, int first, int n) {
    for (int i = 0; i < n; ++i) {
        int j = random_below(i + 1);
        items[i] = items[j];
        items[j] = first + i;
    }
}

// noipa: a caller must not assume that any register survives a switch of context.
[[noreturn]] __attribute__((noipa)) void jump(Context to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void switch_context(Context from, Context to) {
    if (!__builtin_setjmp(from)) jump(to);
}

// Lanes hand over to each other directly; the last one returns to the scheduler.
void** next_context() {
    if (next_queued == n_queued) return scheduler;
    state.thread.x = lane_queue[next_queued++];
    return threads[state.thread.x].context;
}

void thread_main() {
    switch_context(threads[n_started].context, scheduler);
    for (;;) {
        kernel->call(arguments);
        wait(EXITED, 0, "", 0);
    }
}

__attribute__((noipa)) void start_thread() {
    char*& stack = stacks[n_started];
    if (!stack) {
        void* memory = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED) fail("there is no memory for another thread's stack");
        stack = static_cast<char*>(memory);
    }
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    // Staggered, or the tops of all stacks would compete for the same cache sets.
    context.uc_stack.ss_size = STACK_BYTES - (n_started % 64) * 320;
    makecontext(&context, thread_main, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

bool at_same_place(const Thread& a, const Thread& b) {
    if (a.reason != b.reason) return false;
    if (a.reason == SYNCWARP) return true;  // CUDA lets the two sides of a branch meet there
    return a.line == b.line && (a.file == b.file || !strcmp(a.file, b.file));
}

[[noreturn]] void fail_to_meet(const Thread& waiting, const Thread& absent) {
    int waiting_index = &waiting - threads, absent_index = &absent - threads;
    if (absent.reason == EXITED)
        fail("deadlock: thread %d waits at %s:%d for thread %d, which has exited", waiting_index,
             waiting.file, waiting.line, absent_index);
    fail("deadlock: thread %d waits at %s:%d for thread %d, which waits at %s:%d", waiting_index,
         waiting.file, waiting.line, absent_index, absent.file, absent.line);
}

// Completes the warp operation that the lanes wait at, if there is one.
bool exchange(const Thread* lanes, int n_lanes) {
    const Thread* waiting = lanes;
    while (waiting->reason < SYNCWARP)
        if (++waiting == lanes + n_lanes) return false;
    unsigned ballot = 0;
    for (int lane = 0; lane < n_lanes; ++lane) {
        if (!at_same_place(*waiting, lanes[lane])) fail_to_meet(*waiting, lanes[lane]);
        state.exchanged[lane] = lanes[lane].value;
        ballot |= unsigned(lanes[lane].value != 0) << lane;
    }
    state.ballot = ballot;
    return true;
}

// Runs a warp until each of its lanes has exited or waits at a barrier.
void run_warp(int first, int n_lanes) {
    int order[WARP_SIZE] = {};
    fill_shuffled(order, first, n_lanes);
    n_queued = 0;
    for (int i = 0; i < n_lanes; ++i)
        if (threads[order[i]].reason != EXITED) lane_queue[n_queued++] = order[i];
    if (!n_queued) return;
    do {
        next_queued = 0;
        switch_context(scheduler, next_context());
    } while (exchange(threads + first, n_lanes));
}

// Completes the barrier, if any thread waits at one. As on a GPU, exited threads are not awaited.
bool pass_barrier(int n_threads) {
    const Thread* waiting = nullptr;
    state.barrier_count = 0;
    for (const Thread* thread = threads; thread < threads + n_threads; ++thread) {
        if (thread->reason == EXITED) continue;
        if (!waiting) waiting = thread;
        if (!at_same_place(*waiting, *thread)) fail_to_meet(*waiting, *thread);
        state.barrier_count += thread->value != 0;
    }
    return waiting;
}

void set_guards(unsigned char* data, size_t n_bytes) {
    memset(data - GUARD_BYTES, GUARD, GUARD_BYTES);
    memset(data + n_bytes, GUARD, GUARD_BYTES);
}

bool is_intact(const unsigned char* guard) {
    return guard[0] == GUARD && !memcmp(guard, guard + 1, GUARD_BYTES - 1);
}

void check_guards(unsigned char* data, size_t n_bytes, const char* what) {
    bool before = !is_intact(data - GUARD_BYTES);
    if (!before && is_intact(data + n_bytes)) return;
    set_guards(data, n_bytes);  // so that later launches are not blamed
    fail("wrote %s %s of %zu bytes", before ? "before the start of" : "past the end of", what,
         n_bytes);
}

void run_block(int n_threads, size_t shared_bytes) {
    char* static_shared = kernel->static_shared_start;
    memset(static_shared, DIRT, kernel->static_shared_stop - static_shared);
    memset(state.dynamic_shared, DIRT, shared_bytes);
    for (int i = 0; i < n_threads; ++i) threads[i].reason = READY;
    int n_warps = (n_threads + WARP_SIZE - 1) / WARP_SIZE;
    int order[MAX_THREADS / WARP_SIZE] = {};
    do {
        fill_shuffled(order, 0, n_warps);
        for (int i = 0; i < n_warps; ++i) {
            int first = order[i] * WARP_SIZE;
            run_warp(first, n_threads - first < WARP_SIZE ? n_threads - first : WARP_SIZE);
        }
    } while (pass_barrier(n_threads));
    check_guards(state.dynamic_shared, shared_bytes, "dynamic shared memory");
}

__attribute__((noipa)) void run_grid(int n_blocks, int n_threads, size_t shared_bytes) {
    if (shared_bytes > MAX_SHARED_BYTES) fail("asked for too much shared memory");
    for (; n_started < n_threads; ++n_started) start_thread();
    state.grid_size = {unsigned(n_blocks), 1, 1};
    state.block_size = {unsigned(n_threads), 1, 1};
    state.dynamic_shared = shared_memory + GUARD_BYTES;
    set_guards(state.dynamic_shared, shared_bytes);
    static std::vector<int> order;
    order.resize(n_blocks);
    fill_shuffled(order.data(), 0, n_blocks);
    for (int block : order) {
        state.block.x = block;
        run_block(n_threads, shared_bytes);
    }
    for (auto [data, n_bytes] : guarded_arrays) check_guards(data, n_bytes, "an array");
}

void on_signal(int number, siginfo_t* info, void*) {
    if (number == SIGVTALRM && !pthread_equal(pthread_self(), launcher)) {
        pthread_kill(launcher, number);
        return;
    }
    const char* problem = number == SIGVTALRM ? "ran out of time: an endless loop or a spin wait"
                          : number == SIGFPE  ? "divided an integer by zero"
                          : number == SIGSEGV || number == SIGBUS ? "used an illegal address"
                                                                  : "used a misaligned address";
    fail("thread %u of block %u %s (%p)", state.thread.x, state.block.x, problem, info->si_addr);
}

// While it lives, a crash or a hang in the kernel fails the launch instead of the process.
class Watchdog {
    static constexpr int N_SIGNALS = 6;
    static constexpr int SIGNALS[N_SIGNALS] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGVTALRM};
    struct sigaction previous[N_SIGNALS];

    static void set_timer(int seconds) {
        itimerval timer = {{0, 0}, {seconds, 0}};
        setitimer(ITIMER_VIRTUAL, &timer, nullptr);
    }

public:
    explicit Watchdog(int seconds) {
        launcher = pthread_self();
        struct sigaction action = {};
        action.sa_sigaction = on_signal;
        action.sa_flags = SA_SIGINFO | SA_NODEFER;
        for (int i = 0; i < N_SIGNALS; ++i) sigaction(SIGNALS[i], &action, &previous[i]);
        set_timer(seconds);
    }

    ~Watchdog() {
        set_timer(0);
        for (int i = 0; i < N_SIGNALS; ++i) sigaction(SIGNALS[i], &previous[i], nullptr);
    }
};

__attribute__((noipa)) bool try_run_grid(int n_blocks, int n_threads, size_t shared_bytes) {
    if (__builtin_setjmp(abandon)) return false;
    run_grid(n_blocks, n_threads, shared_bytes);
    return true;
}

}  // namespace

__attribute__((noipa))
void wait(Wait reason, unsigned long long value, const char* file, int line) {
    Thread& thread = threads[state.thread.x];
    thread.reason = reason;
    thread.value = value;
    thread.file = file;
    thread.line = line;
    if (!__builtin_setjmp(thread.context)) jump(next_context());
}

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    n_started = 0;  // the coroutines are stuck in the middle of the kernel
    jump(abandon);
}

// Returns null, or what went wrong.
extern "C" EMULATOR_EXPORT const char* emulator_launch(const Kernel* launched, int n_blocks,
                                                       int n_threads, const unsigned char* values,
                                                       size_t shared_bytes, unsigned long long seed,
                                                       int seconds) {
    kernel = launched;
    arguments = values;
    random_state = seed;
    Watchdog watchdog(seconds);
    return try_run_grid(n_blocks, n_threads, shared_bytes) ? nullptr : message;
}

// The caller owns GUARD_BYTES on either side of the data.
extern "C" EMULATOR_EXPORT void emulator_guard(unsigned char* data, size_t n_bytes) {
    set_guards(data, n_bytes);
    guarded_arrays[data] = n_bytes;
}

extern "C" EMULATOR_EXPORT void emulator_release(unsigned char* data) {
    guarded_arrays.erase(data);
}

}  // namespace emulator
