// The reductions of the type `Value`. kernels.rs puts Value, Bits, Arithmetic and BLOCK_THREADS in front.

typedef unsigned int u32;
typedef unsigned long long u64;

// For integers, Arithmetic is unsigned, so that it wraps around.
struct Sum {
    static __device__ Value of(Value one, Value other) { return Arithmetic(one) + Arithmetic(other); }
};
struct Product {
    static __device__ Value of(Value one, Value other) { return Arithmetic(one) * Arithmetic(other); }
};

// As on the host, NaN wins and -0 is below +0. Only then do the two choices differ, and their bits are merged.
template <bool largest>
struct Extreme {
    static __device__ Value of(Value one, Value other) {
        union { Value value; Bits bits; } first, second;
        first.value = (largest ? one > other : one < other) ? one : other;
        second.value = (largest ? other > one : other < one) ? other : one;
        const Bits sign = Bits(largest) << (8 * sizeof(Bits) - 1);
        first.bits = (first.bits | second.bits) ^ ((first.bits ^ second.bits) & sign);
        return first.value;
    }
};
typedef Extreme<false> Minimum;
typedef Extreme<true> Maximum;
