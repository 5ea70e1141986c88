// What the benchmark measures the gather-scatter against.

typedef unsigned long long u64;

struct Pass {
    double *values;
    u64 count;
};

// Reads and writes every value once, with four loads in flight in each thread.
extern "C" __global__ void in_place_pass(const Pass task) {
    const u64 first = 4ull * blockIdx.x * blockDim.x + threadIdx.x;
    double values[4];
    for (int turn = 0; turn < 4; turn++)
        values[turn] = first + turn * blockDim.x < task.count ? task.values[first + turn * blockDim.x] : 0;
    for (int turn = 0; turn < 4; turn++)
        if (first + turn * blockDim.x < task.count) task.values[first + turn * blockDim.x] = -values[turn];
}

struct Ids {
    double *values;
    const unsigned *starts, *entries;
    u64 count;
};

// The usual gather-scatter: a thread sums the copies of one id, and writes the sum back.
extern "C" __global__ void thread_for_each_id(const Ids task) {
    const u64 id = 1ull * blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= task.count) return;
    const unsigned start = task.starts[id], end = task.starts[id + 1];
    if (end - start == 1) return;
    double sum = 0;
    for (unsigned copy = start; copy < end; copy++) sum += task.values[task.entries[copy]];
    for (unsigned copy = start; copy < end; copy++) task.values[task.entries[copy]] = sum;
}
