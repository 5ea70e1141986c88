//! One comparison of a cache line of coordinates with two faces, for each set of instructions.

use crate::particles::Real;

/// The bytes that are compared at once.
pub(super) const LINE: usize = 64;

/// A set of vector instructions.
pub(super) trait Lanes {
    /// A bit for each lane in which `least <= value < end`. That is false for NaN.
    ///
    /// # Safety
    /// The processor has the instructions, and each pointer has 64 bytes, which need not be aligned.
    unsafe fn within<T: Real>(values: *const T, least: *const T, end: *const T) -> u64;
}

/// What the compiler makes of a plain loop, such as SSE2 or NEON.
pub(super) struct Portable;

impl Lanes for Portable {
    #[inline(always)]
    unsafe fn within<T: Real>(values: *const T, least: *const T, end: *const T) -> u64 {
        let mut bits = 0;
        for lane in 0..LINE / size_of::<T>() {
            // SAFETY: the caller vouches for the lanes.
            let [value, least, end] =
                [values, least, end].map(|at| unsafe { at.add(lane).read_unaligned() });
            bits |= u64::from((least <= value) & (value < end)) << lane;
        }
        bits
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{LINE, Lanes, Real};

    pub(in super::super) struct Avx2;
    pub(in super::super) struct Avx512;

    impl Lanes for Avx2 {
        #[inline(always)]
        unsafe fn within<T: Real>(values: *const T, least: *const T, end: *const T) -> u64 {
            macro_rules! with {
                ($load:ident, $compare:ident, $and:ident, $signs:ident) => {{
                    let (half, mut bits) = (LINE / 2 / size_of::<T>(), 0);
                    for lane in [0, half] {
                        let values = $load(values.add(lane).cast());
                        let above = $compare::<_CMP_GE_OQ>(values, $load(least.add(lane).cast()));
                        let below = $compare::<_CMP_LT_OQ>(values, $load(end.add(lane).cast()));
                        bits |= ($signs($and(above, below)) as u64) << lane;
                    }
                    bits
                }};
            }
            // SAFETY: the caller vouches for the instructions and the vectors.
            unsafe {
                match size_of::<T>() {
                    4 => with!(_mm256_loadu_ps, _mm256_cmp_ps, _mm256_and_ps, _mm256_movemask_ps),
                    _ => with!(_mm256_loadu_pd, _mm256_cmp_pd, _mm256_and_pd, _mm256_movemask_pd),
                }
            }
        }
    }

    impl Lanes for Avx512 {
        #[inline(always)]
        unsafe fn within<T: Real>(values: *const T, least: *const T, end: *const T) -> u64 {
            macro_rules! with {
                ($load:ident, $compare:ident, $compare_some:ident) => {{
                    let values = $load(values.cast());
                    let above = $compare::<_CMP_GE_OQ>(values, $load(least.cast()));
                    $compare_some::<_CMP_LT_OQ>(above, values, $load(end.cast())).into()
                }};
            }
            // SAFETY: the caller vouches for the instructions and the vectors.
            unsafe {
                match size_of::<T>() {
                    4 => with!(_mm512_loadu_ps, _mm512_cmp_ps_mask, _mm512_mask_cmp_ps_mask),
                    _ => with!(_mm512_loadu_pd, _mm512_cmp_pd_mask, _mm512_mask_cmp_pd_mask),
                }
            }
        }
    }
}
