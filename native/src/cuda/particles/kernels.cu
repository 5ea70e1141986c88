// The four kernels of a migration, for positions of the type `Real`.
//
// Their number does not depend on the peers or the attributes. The structures match those of kernels.rs,
// which puts Real, DIMENSIONS, BLOCK_THREADS and MAX_ARRAYS in front. Wrapping and locating follow
// particles/locator.rs operation by operation, and never multiply, so the bits are those of the host.

typedef unsigned int u32;
typedef unsigned long long u64;

struct Faces {
    double own_least, own_end, least, greatest, lower, upper, period;
};

struct Fork {
    double face;
    u32 axis, next;
};

struct Axis {
    char *first;
    u64 stride;
    Faces faces;
};

struct Positions {
    Axis axes[3];
    u64 aligned;
};

struct Counters {
    u32 leavers, holes, stayers;
    // The complement of the first particle that has no place in the domain, or zero.
    u32 astray;
};

// Once the leavers are packed, `pair` reuses the last two members for lists of its own.
struct Leaver {
    u32 index;
    union { u32 destination, stayer; };
    union { u32 slot, hole; };
};

// Items are copied in grains of 1, 4 or 8 bytes: the largest that divides every address and size.
struct Table {
    u32 grain, grains_per_record;
    char *arrays[MAX_ARRAYS];
    u32 item_bytes[MAX_ARRAYS];
};

static __device__ __forceinline__ u64 thread_number() { return u64(blockIdx.x) * BLOCK_THREADS + threadIdx.x; }

// Reads a position, and says whether it is in this rank's box. NaN is not.
static __device__ __forceinline__ bool read(const Positions &positions, u64 particle, double (&position)[3]) {
    bool inside = true;
    for (int axis = 0; axis < DIMENSIONS; axis++) {
        const char *place = positions.axes[axis].first + particle * positions.axes[axis].stride;
        Real value;
        if (positions.aligned) value = *(const Real *)place;
        else memcpy(&value, place, sizeof value);
        position[axis] = value;
    }
    for (int axis = 0; axis < DIMENSIONS; axis++) {
        const Faces &faces = positions.axes[axis].faces;
        inside &= (faces.own_least <= position[axis]) & (position[axis] < faces.own_end);
    }
    return inside;
}

static __device__ __forceinline__ Real wrap(const Faces &faces, double coordinate) {
    double image = coordinate < faces.least ? coordinate + faces.period : coordinate - faces.period;
    if (image < faces.lower || image > faces.upper) {
        const double rest = fmod(coordinate - faces.lower, faces.period);
        image = faces.lower + (rest < 0 ? rest + faces.period : rest);
    }
    return Real(fmin(fmax(image, faces.least), faces.greatest));
}

struct Locate {
    Positions positions;
    const Fork *tree;
    Counters *counters;
    u32 *by_destination;
    Leaver *leavers;
    // Records that are held for other ranks are all listed, even those that have arrived.
    u32 count, room, rank, lists_all;
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) locate(const Locate job) {
    const u64 particle = thread_number();
    double position[3] = {};
    if (particle >= job.count || (read(job.positions, particle, position) && !job.lists_all)) return;
    for (int axis = 0; axis < DIMENSIONS; axis++) {
        const Faces &faces = job.positions.axes[axis].faces;
        if (faces.least <= position[axis] && position[axis] <= faces.greatest) continue;
        if (faces.period == 0 || !isfinite(position[axis])) {
            atomicMax(&job.counters->astray, ~u32(particle));
            return;
        }
        const Real image = wrap(faces, position[axis]);
        memcpy(job.positions.axes[axis].first + particle * job.positions.axes[axis].stride, &image, sizeof image);
        position[axis] = image;
    }
    Fork fork = job.tree[0];
    while (fork.axis < 3) {
        const double coordinate = fork.axis == 0 ? position[0] : fork.axis == 1 ? position[1] : position[2];
        fork = job.tree[fork.next + (coordinate >= fork.face)];
    }
    if (fork.next == job.rank && !job.lists_all) return;
    const u32 place = atomicAdd(&job.counters->leavers, 1u), slot = atomicAdd(job.by_destination + fork.next, 1u);
    if (place >= job.room) return;
    job.leavers[place].index = u32(particle);
    job.leavers[place].destination = fork.next;
    job.leavers[place].slot = slot;
}

// One grain of one record, and where a particle has it.
struct Grain {
    u64 record;
    u32 in_record, item_bytes;
    char *of_first;

    __device__ __forceinline__ Grain(const Table &table) {
        const u64 thread = thread_number();
        record = thread / table.grains_per_record;
        in_record = u32(thread - record * table.grains_per_record) * table.grain;
        u32 array = 0, in_item = in_record;
        while (in_item >= table.item_bytes[array]) in_item -= table.item_bytes[array++];
        item_bytes = table.item_bytes[array];
        of_first = table.arrays[array] + in_item;
    }
    __device__ __forceinline__ char *of(u32 particle) const { return of_first + u64(particle) * item_bytes; }
    __device__ __forceinline__ char *in(const Table &table, char *records, u64 number) const {
        return records + number * table.grains_per_record * table.grain + in_record;
    }
};

static __device__ __forceinline__ void copy(char *to, const char *from, u32 grain) {
    if (grain == 8) *(u64 *)to = *(const u64 *)from;
    else if (grain == 4) *(u32 *)to = *(const u32 *)from;
    else *to = *from;
}

struct Pack {
    Table table;
    const Leaver *leavers;
    // For each destination, its first record.
    const u32 *firsts;
    char *records;
    u64 count;
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) pack(const Pack job) {
    const Grain grain(job.table);
    if (grain.record >= job.count) return;
    const Leaver leaver = job.leavers[grain.record];
    const u64 number = job.firsts[leaver.destination] + leaver.slot;
    copy(grain.in(job.table, job.records, number), grain.of(leaver.index), job.table.grain);
}

struct Change {
    Counters *counters;
    Leaver *leavers;
    u32 before, after, left, arrived;
};

struct Pair {
    Positions positions;
    Change change;
};

// Where fewer came than left: lists the holes below the new count, and the particles above it that stay.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) pair(const Pair job) {
    const u64 thread = thread_number(), last = job.change.after + thread;
    Leaver *lists = job.change.leavers;
    if (thread < job.change.left && lists[thread].index < job.change.after)
        lists[atomicAdd(&job.change.counters->holes, 1u)].hole = lists[thread].index;
    double position[3];
    if (last < job.change.before && read(job.positions, last, position))
        lists[atomicAdd(&job.change.counters->stayers, 1u)].stayer = u32(last);
}

struct Unpack {
    Table table;
    Change change;
    char *records;
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) unpack(const Unpack job) {
    const Grain grain(job.table);
    const Leaver *lists = job.change.leavers;
    const u64 number = grain.record, left = job.change.left, arrived = job.change.arrived;
    const bool paired = arrived < left;
    if (number >= (paired ? job.change.counters->holes : arrived)) return;
    const u32 target = paired ? lists[number].hole : number < left ? lists[number].index : u32(job.change.before + number - left);
    const char *from = number < arrived ? grain.in(job.table, job.records, number) : grain.of(lists[number - arrived].stayer);
    copy(grain.of(target), from, job.table.grain);
}
