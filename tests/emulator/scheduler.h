// What compiled kernels share with the scheduler, which is a library of its own.
#pragma once

#define EMULATOR_EXPORT __attribute__((visibility("default")))

namespace emulator {

constexpr int WARP_SIZE = 32;

// Why a thread has stopped running. Everything from SYNCWARP on waits for the warp.
enum Wait { READY, EXITED, BARRIER, SYNCWARP, VOTE, SHUFFLE };

struct Index {
    unsigned x, y, z;
};

struct State {
    Index thread, block, block_size, grid_size;
    unsigned char* dynamic_shared;
    unsigned long long exchanged[WARP_SIZE];  // what each lane gave to the last warp operation
    unsigned ballot;                          // the lanes that gave a non-zero value
    int barrier_count;                        // the threads that did so at the last barrier
};

struct Kernel {
    void (*call)(const unsigned char* arguments);  // the arguments lie end to end, unpadded
    unsigned long argument_bytes;
    int max_threads;
    char *static_shared_start, *static_shared_stop;
};

extern EMULATOR_EXPORT State state;

// Runs other threads until the warp or the block has caught up with this one.
EMULATOR_EXPORT void wait(Wait reason, unsigned long long value, const char* file, int line);

// Abandons the launch, which Python then reports.
[[noreturn]] EMULATOR_EXPORT void fail(const char* format, ...);

}  // namespace emulator
