// The two kernels of a gather-scatter, for the type `Value` and each reduction.
//
// One thread does all the work of a point, from left to right. So there are no atomics and no barriers,
// and the bits are those of the host. The structures match those of kernels.rs, chunks.rs and strands.rs.
// kernels.rs puts reductions.cu and MAX_ARRAYS in front.

// One array of `width` interleaved fields, or an array for each field.
struct Fields {
    u64 width;
    Value *arrays[MAX_ARRAYS];
};

struct Field {
    Value *first;
    u64 stride;
    __device__ Value &operator[](u32 entry) const { return first[entry * stride]; }
};

static __device__ __forceinline__ Field field_of(const Fields &fields, u64 field) {
    return fields.width == 1 ? Field{fields.arrays[field], 1} : Field{fields.arrays[0] + field, fields.width};
}

// Lists of entries, in compressed rows.
struct Groups {
    const u32 *starts, *entries;
};

union Scalar {
    Value value;
    u64 bits;
};

struct Operands {
    u64 fields;
    // The result of a point without sources.
    Scalar empty;
    Fields input, output;
    Groups sources, targets;
};

template <class Reduction>
static __device__ __forceinline__ Value reduce(const Operands &operands, u64 group, u64 field) {
    const Field input = field_of(operands.input, field);
    const u32 *entry = operands.sources.entries + __ldg(operands.sources.starts + group);
    const u32 *end = operands.sources.entries + __ldg(operands.sources.starts + group + 1);
    if (entry == end) return operands.empty.value;
    Value result = input[__ldg(entry)];
#pragma unroll 4
    for (entry++; entry != end; entry++) result = Reduction::of(result, input[__ldg(entry)]);
    return result;
}

static __device__ __forceinline__ void fill(const Operands &operands, u64 group, u64 field, Value value) {
    const Field output = field_of(operands.output, field);
    const u32 *entry = operands.targets.entries + __ldg(operands.targets.starts + group);
    const u32 *end = operands.targets.entries + __ldg(operands.targets.starts + group + 1);
#pragma unroll 4
    for (; entry != end; entry++) output[__ldg(entry)] = value;
}

// The work of one warp: eight entries for each thread, which make up one or more points.
struct Chunk {
    uint4 bases[2];
    uint4 shape;
    uint4 low_halves[32];
};

struct Interior {
    Operands operands;
    const Chunk *chunks;
    const uint4 *high_halves;
    u64 chunk_count;
    // The points that are too long for a chunk. They come first in the grid, since they take longest.
    u64 long_points;
};

static __device__ __forceinline__ u32 word_of(uint4 words, int index) {
    return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

static __device__ __forceinline__ u32 half_of(uint4 words, int index) {
    return word_of(words, index / 2) >> 16 * (index % 2) & 0xFFFF;
}

// No load depends on another but for values on indices, so a thread has all its values in flight at once.
template <class Reduction>
static __device__ __forceinline__ void interior(const Interior &task) {
    const u64 thread = u64(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
    const u64 long_warps = (task.long_points + 31) / 32, warp = thread / 32;
    if (thread < task.long_points)
        for (u64 field = 0; field < task.operands.fields; field++)
            fill(task.operands, thread, field, reduce<Reduction>(task.operands, thread, field));
    if (warp < long_warps || warp - long_warps >= task.chunk_count) return;

    const Chunk *chunk = task.chunks + (warp - long_warps);
    const u32 lane = threadIdx.x % 32;
    const uint4 low = __ldg(chunk->low_halves + lane), shape = __ldg(&chunk->shape);
    const uint4 bases[2] = {__ldg(chunk->bases), __ldg(chunk->bases + 1)};
    uint4 high = {0, 0, 0, 0};
    if (shape.w != 0) high = __ldg(task.high_halves + u64(shape.w - 1) * 32 + lane);
    u32 entries[8], present = 0;
#pragma unroll
    for (int slot = 0; slot < 8; slot++) {
        entries[slot] = word_of(bases[slot / 4], slot % 4) + (half_of(low, slot) | half_of(high, slot) << 16);
        present |= u32(lane < (word_of(shape, slot / 4) >> 8 * (slot % 4) & 0xFF)) << slot;
    }
    const u32 reads = shape.z & present, writes = shape.z >> 8 & present;
    const u32 firsts = shape.z >> 16, continues = shape.z >> 24;

#pragma unroll 1
    for (u64 field = 0; field < task.operands.fields; field++) {
        const Field input = field_of(task.operands.input, field), output = field_of(task.operands.output, field);
        Value values[8];
#pragma unroll
        for (int slot = 0; slot < 8; slot++)
            values[slot] = reads >> slot & 1 ? input[entries[slot]] : task.operands.empty.value;
#pragma unroll
        for (int slot = 1; slot < 8; slot++)
            if (!(firsts >> slot & 1))
                values[slot] = reads >> slot & 1 ? Reduction::of(values[slot - 1], values[slot]) : values[slot - 1];
#pragma unroll
        for (int slot = 6; slot >= 0; slot--)
            if (continues >> slot & 1) values[slot] = values[slot + 1];
#pragma unroll
        for (int slot = 0; slot < 8; slot++)
            if (writes >> slot & 1) output[entries[slot]] = values[slot];
    }
}

// The work of one block: the same steps for each of some consecutive words.
struct Piece {
    u64 first_step, end_step, first_word, words;
};

struct Halo {
    Operands operands;
    const Piece *pieces;
    const u64 *steps;
    Value *work;
    u64 piece_count;
    Scalar identity;
};

// A step is its kind and a place in the work array, then a group or the places of SUM + n's n terms.
enum { GATHER, SCATTER, SUM };

template <class Reduction>
static __device__ __forceinline__ void halo(const Halo &task) {
    if (blockIdx.x >= task.piece_count) return;
    const Piece piece = task.pieces[blockIdx.x];
    const u32 fields = task.operands.fields;
    for (u32 index = threadIdx.x; index < piece.words * fields; index += BLOCK_THREADS) {
        const u64 word = piece.first_word + index / fields, field = index % fields;
        Value *work = task.work + word * fields + field;
        for (const u64 *step = task.steps + piece.first_step; step != task.steps + piece.end_step;) {
            const u64 kind = __ldg(step), operands = kind < SUM ? 1 : kind - SUM;
            Value &place = work[__ldg(step + 1) * fields];
            if (kind == GATHER) {
                place = reduce<Reduction>(task.operands, __ldg(step + 2) + word, field);
            } else if (kind == SCATTER) {
                fill(task.operands, __ldg(step + 2) + word, field, place);
            } else {
                Value result = operands == 0 ? task.identity.value : work[__ldg(step + 2) * fields];
                for (u64 term = 1; term < operands; term++)
                    result = Reduction::of(result, work[__ldg(step + 2 + term) * fields]);
                place = result;
            }
            step += 2 + operands;
        }
    }
}

#define KERNELS(Reduction)                                                                                  \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) interior_##Reduction(const Interior task) { \
        interior<Reduction>(task);                                                                          \
    }                                                                                                       \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) halo_##Reduction(const Halo task) {         \
        halo<Reduction>(task);                                                                              \
    }

KERNELS(Sum)
KERNELS(Product)
KERNELS(Minimum)
KERNELS(Maximum)
