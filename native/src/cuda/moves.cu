// The copies and reductions of a collective. A block does one tile, and the tiles of a launch do not
// depend on each other. The structures match those of moves.rs, which puts reductions.cu in front.

struct Tile {
    u64 from, to, bytes, reduces;
};

struct Moves {
    const Tile *tiles;
};

template <class Word>
static __device__ __forceinline__ void copy(const Tile &tile) {
    const Word *from = (const Word *)tile.from;
    Word *to = (Word *)tile.to;
#pragma unroll 4
    for (u32 index = threadIdx.x; index < tile.bytes / sizeof(Word); index += BLOCK_THREADS) to[index] = from[index];
}

template <class Reduction>
static __device__ __forceinline__ void move(const Moves &task) {
    const Tile tile = task.tiles[blockIdx.x];
    const u64 alignment = tile.from | tile.to | tile.bytes;
    if (tile.reduces) {
        const Value *__restrict__ terms = (const Value *)tile.from;
        Value *__restrict__ totals = (Value *)tile.to;
#pragma unroll 4
        for (u32 index = threadIdx.x; index < tile.bytes / sizeof(Value); index += BLOCK_THREADS)
            totals[index] = Reduction::of(totals[index], terms[index]);
    } else if (alignment % 16 == 0) {
        copy<uint4>(tile);
    } else if (alignment % 4 == 0) {
        copy<u32>(tile);
    } else {
        copy<unsigned char>(tile);
    }
}

#define KERNEL(Reduction) \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) move_##Reduction(const Moves task) { move<Reduction>(task); }

KERNEL(Sum)
KERNEL(Product)
KERNEL(Minimum)
KERNEL(Maximum)
