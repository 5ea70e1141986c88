// What the benchmark measures a migration against on a GPU.

typedef unsigned long long u64;

struct Pass {
    const double *values;
    u64 count;
    double *sink;
};

// Reads every value once, with four loads in flight in each thread. No coordinate is that far out.
extern "C" __global__ void streaming_pass(const Pass task) {
    const u64 first = 4ull * blockIdx.x * blockDim.x + threadIdx.x;
    double sum = 0;
    for (int turn = 0; turn < 4; turn++)
        if (first + turn * blockDim.x < task.count) sum += task.values[first + turn * blockDim.x];
    if (sum < -1e300) *task.sink = sum;
}

struct Push {
    double *positions;
    u64 count, seed, threshold;
};

// Moves each particle whose hash is below the threshold by one box along x, either way.
extern "C" __global__ void push(const Push task) {
    const u64 particle = 1ull * blockIdx.x * blockDim.x + threadIdx.x;
    if (particle >= task.count) return;
    u64 hash = (particle + (task.seed << 32)) * 0x9E3779B97F4A7C15ull;
    hash = (hash ^ hash >> 31) * 0xBF58476D1CE4E5B9ull;
    hash = (hash ^ hash >> 29) * 0x94D049BB133111EBull;
    task.positions[3 * particle] += hash >> 32 >= task.threshold ? 0 : hash >> 31 & 1 ? 1 : -1;
}
