//! Finds the particles that are outside this rank's box, a block at a time and without branches.

use std::marker::PhantomData;

use super::items::Table;
use super::lanes::{self, LINE, Lanes};
use crate::kernels::prefetch;
use crate::particles::{Faces, Real};

/// The particles whose answers fill one word.
pub(super) const BLOCK: usize = 64;

/// The particles of one call. Their positions stay in the first cache until the leavers are copied.
pub(super) const CHUNK: usize = 8 * BLOCK;

/// Indices are written this many at a time, wanted or not.
const AT_ONCE: usize = 3;

/// How far the scan asks for positions ahead of itself, in bytes: past the next page boundary, at which
/// the processor's own prefetcher stops.
const AHEAD: usize = 6144;

/// The coordinates of a table's particles.
#[derive(Clone, Copy)]
pub(super) struct Positions<T, const D: usize> {
    /// The first particle's coordinate, and the bytes to the next one's.
    axes: [(*mut u8, usize); D],
    count: usize,
    real: PhantomData<T>,
}

impl<T: Real, const D: usize> Positions<T, D> {
    pub(super) fn of(table: &Table<'_>) -> Self {
        assert!(table.format.precision() == T::TYPE);
        let axes = std::array::from_fn(|axis| {
            let coordinate = table.format.coordinates()[axis];
            let (start, item) = table.arrays[coordinate.array];
            (start.wrapping_add(coordinate.offset), item)
        });
        Self { axes, count: table.count, real: PhantomData }
    }

    #[inline(always)]
    fn place(&self, particle: usize, axis: usize) -> *mut T {
        let (start, stride) = self.axes[axis];
        start.wrapping_add(particle * stride).cast()
    }

    /// # Safety
    /// The table's arrays live, and have the particle.
    #[inline(always)]
    pub(super) unsafe fn read(&self, particle: usize) -> [f64; 3] {
        let mut position = [0.0; 3];
        for (axis, coordinate) in position[..D].iter_mut().enumerate() {
            // SAFETY: the caller vouches for it.
            *coordinate = unsafe { self.place(particle, axis).read_unaligned().into() };
        }
        position
    }

    /// # Safety
    /// As for [`Self::read`].
    #[inline(always)]
    pub(super) unsafe fn write(&self, particle: usize, axis: usize, value: T) {
        // SAFETY: the caller vouches for it.
        unsafe { self.place(particle, axis).write_unaligned(value) };
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Arrangement {
    /// One array of nothing but positions.
    Interleaved,
    /// An array for each coordinate.
    Apart,
    /// Anything else, such as structs.
    Strided,
}

/// Three lines, after which the axes of interleaved positions repeat.
const PATTERN: usize = 3 * LINE / size_of::<f32>();

/// Room for the indices of a chunk.
pub(super) type Suspects = [u32; CHUNK + AT_ONCE];

type Kernel<T, const D: usize> = unsafe fn(&Scan<T, D>, usize, &mut Suspects) -> usize;

pub(super) struct Scan<T, const D: usize> {
    positions: Positions<T, D>,
    arrangement: Arrangement,
    /// The least coordinate in the box and the least above it, for each axis.
    faces: [[T; 2]; D],
    /// The same for each lane of three lines: those that follow each other, or one for each axis.
    lanes: [[T; PATTERN]; 2],
    kernel: Kernel<T, D>,
}

/// The particle of each bit of a block of interleaved positions. See [`fold`].
const fn interleaved_order(dimensions: usize) -> [u8; BLOCK + 1] {
    let (mut order, mut particle) = ([0; BLOCK + 1], 0);
    while particle < BLOCK {
        let (word, bit) = (particle * dimensions / 64, particle * dimensions % 64);
        order[bit + if dimensions == 2 { word } else { 0 }] = particle as u8;
        particle += 1;
    }
    order
}

impl<T: Real, const D: usize> Scan<T, D> {
    /// Uses the widest instructions that this processor has.
    pub(super) fn new(positions: Positions<T, D>, faces: &[Faces]) -> Self {
        let faces = std::array::from_fn(|axis| {
            [faces[axis].own_least, faces[axis].own_end].map(T::nearest)
        });
        Self::with(positions, faces, Self::kernels().last().expect("one kernel is portable"))
    }

    /// Those that this processor can run.
    fn kernels() -> impl Iterator<Item = Kernel<T, D>> {
        let portable = [Self::chunk::<lanes::Portable> as Kernel<T, D>];
        #[cfg(not(target_arch = "x86_64"))]
        return portable.into_iter();
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! kernel {
                ($lanes:ty, $($feature:tt),*) => {{
                    $(#[target_feature(enable = $feature)])*
                    unsafe fn kernel<T: Real, const D: usize>(scan: &Scan<T, D>, first: usize, found: &mut Suspects) -> usize {
                        // SAFETY: the caller vouches for the instructions and the table.
                        unsafe { scan.chunk::<$lanes>(first, found) }
                    }
                    ($(is_x86_feature_detected!($feature))&&*).then_some(kernel as Kernel<T, D>)
                }};
            }
            let avx2 = kernel!(lanes::Avx2, "avx2", "bmi1", "popcnt");
            let avx512 = kernel!(
                lanes::Avx512,
                "avx512f",
                "avx512bw",
                "avx512dq",
                "avx512vl",
                "bmi1",
                "popcnt"
            );
            portable.into_iter().chain(avx2).chain(avx512)
        }
    }

    fn with(positions: Positions<T, D>, faces: [[T; 2]; D], kernel: Kernel<T, D>) -> Self {
        let (size, start) = (size_of::<T>(), positions.axes[0].0);
        let follows =
            |axis: usize| positions.axes[axis] == (start.wrapping_add(axis * size), D * size);
        let arrangement = match () {
            _ if (0..D).all(follows) => Arrangement::Interleaved,
            _ if positions.axes.iter().all(|&(_, stride)| stride == size) => Arrangement::Apart,
            _ => Arrangement::Strided,
        };
        let run = if arrangement == Arrangement::Apart { (LINE / size).ilog2() } else { 0 };
        let lanes = [0, 1].map(|side| std::array::from_fn(|lane| faces[(lane >> run) % D][side]));
        Self { positions, arrangement, faces, lanes, kernel }
    }

    /// Those of the chunk from `first` on, which is a multiple of [`CHUNK`].
    ///
    /// # Safety
    /// The table's arrays live, and have the particle `first`.
    #[inline]
    pub(super) unsafe fn outside<'s>(
        &self,
        first: usize,
        suspects: &'s mut Suspects,
    ) -> &'s mut [u32] {
        // SAFETY: the kernel suits this processor, and the caller vouches for the arrays.
        let found = unsafe { (self.kernel)(self, first, suspects) };
        &mut suspects[..found]
    }

    #[inline(always)]
    unsafe fn chunk<L: Lanes>(&self, first: usize, suspects: &mut Suspects) -> usize {
        let (count, mut found) = (CHUNK.min(self.positions.count - first), 0);
        let (same, shuffled) = (const { &interleaved_order(1) }, const { &interleaved_order(D) });
        let blocks = if self.arrangement == Arrangement::Strided { 0 } else { count / BLOCK };
        let (mut words, out) = ([[0; D]; CHUNK / BLOCK], suspects.as_mut_ptr());
        let (words, starts) = (&mut words[..blocks], (first..first + count).step_by(BLOCK));
        // SAFETY: each block lies below the count, and a chunk has room for all its blocks' indices.
        unsafe {
            if self.arrangement == Arrangement::Interleaved {
                let values = self.positions.place(first, 0);
                self.compare::<L>(words, |round, turn| {
                    (values.byte_add((round * D + turn) * LINE), round * D + turn)
                });
                for (words, start) in words.iter().zip(starts.clone()) {
                    found += list(fold(words), start, shuffled, out.add(found));
                }
            } else {
                let axes: [_; D] = std::array::from_fn(|axis| self.positions.place(first, axis));
                self.compare::<L>(words, |round, axis| {
                    let (block, line) = (round / size_of::<T>(), round % size_of::<T>());
                    (axes[axis].byte_add(round * LINE), (block * D + axis) * size_of::<T>() + line)
                });
                for (words, start) in words.iter().zip(starts.clone()) {
                    let within = words.iter().fold(!0, |all, &word| all & u64::from_le(word));
                    found += list(!within, start, same, out.add(found));
                }
            }
            for start in starts.skip(blocks) {
                let outside = self.strided(start, BLOCK.min(first + count - start));
                found += list(outside, start, same, out.add(found));
            }
        }
        found
    }

    /// Sets a bit for each coordinate that is within its faces. A round takes each line of
    /// [`Self::lanes`] in turn, and `place` has the values for it and the place of their bits.
    ///
    /// Each line's bits go straight to memory, since the compiler joins them badly in registers.
    #[inline(always)]
    unsafe fn compare<L: Lanes>(
        &self,
        words: &mut [[u64; D]],
        place: impl Fn(usize, usize) -> (*mut T, usize),
    ) {
        let [least, end] = self.lanes;
        for round in 0..words.len() * size_of::<T>() {
            for turn in 0..D {
                let (values, line) = place(round, turn);
                prefetch(values.wrapping_byte_add(AHEAD));
                // SAFETY: the caller vouches for the values, and the words have a bit for each.
                unsafe {
                    let lane = turn * LINE / size_of::<T>();
                    let bits = L::within(values, least.as_ptr().add(lane), end.as_ptr().add(lane));
                    let words = words.as_mut_ptr();
                    match size_of::<T>() {
                        4 => words.cast::<u16>().add(line).write_volatile((bits as u16).to_le()),
                        _ => words.cast::<u8>().add(line).write_volatile(bits as u8),
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn strided(&self, block: usize, count: usize) -> u64 {
        let mut outside = 0;
        for index in 0..count {
            let mut within = true;
            prefetch(self.positions.place(block + index + BLOCK, 0));
            for (axis, &[least, end]) in self.faces.iter().enumerate() {
                // SAFETY: the caller vouches for the particles.
                let value = unsafe { self.positions.place(block + index, axis).read_unaligned() };
                within &= (least <= value) & (value < end);
            }
            outside |= u64::from(!within) << index;
        }
        outside
    }
}

/// A bit for each interleaved particle that is outside, given one for each coordinate that is within.
///
/// Each particle's bits are folded onto its first. Since 64 is no multiple of 3, those of the three
/// words then fall on different places, and make one word in a shuffled order.
#[inline(always)]
fn fold<const D: usize>(within: &[u64; D]) -> u64 {
    const EVERY_SECOND: u64 = u64::MAX / 3;
    const EVERY_THIRD: u64 = 0x9249_2492_4924_9249;
    let (one, two, last) =
        (u64::from_le(within[0]), u64::from_le(within[1]), u64::from_le(within[D - 1]));
    if D == 2 {
        return !(one & one >> 1 & EVERY_SECOND | two & two << 1 & !EVERY_SECOND);
    }
    let all = |word: u64, next: u64| word & (word >> 1 | next << 63) & (word >> 2 | next << 62);
    !(all(one, two) & EVERY_THIRD
        | all(two, last) & EVERY_THIRD << 2
        | all(last, 0) & EVERY_THIRD << 1)
}

/// Writes the particle of each of `bits`, and returns their number. Writing a few regardless saves
/// the mispredicted branch that each would cost.
///
/// # Safety
/// `out` has room for them and [`AT_ONCE`] more.
#[inline(always)]
unsafe fn list(mut bits: u64, block: usize, order: &[u8; BLOCK + 1], mut out: *mut u32) -> usize {
    let count = bits.count_ones() as usize;
    loop {
        for _ in 0..AT_ONCE {
            // SAFETY: the caller vouches for the room.
            unsafe {
                out.write(block as u32 + u32::from(order[bits.trailing_zeros() as usize]));
                out = out.add(1);
            }
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            return count;
        }
    }
}

#[cfg(test)]
#[path = "scan_tests.rs"]
mod tests;
