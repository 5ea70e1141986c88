//! Copies between a caller's arrays and records.

use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::kernels::prefetch;
use crate::particles::Format;

/// Particles are written in batches, each while the next one's cache lines are on their way.
const BATCH: usize = 16;

const CACHE_LINE: usize = 64;

/// The first `count` particles of arrays that are known to have them.
pub(super) struct Table<'b> {
    pub(super) format: &'b Format,
    pub(super) count: usize,
    /// Each array's start and item size.
    pub(super) arrays: SmallVec<[(*mut u8, usize); 8]>,
    borrow: PhantomData<&'b mut [u8]>,
}

impl<'b> Table<'b> {
    pub(super) fn new(format: &'b Format, count: usize, arrays: &'b mut [&mut [u8]]) -> Self {
        let fits = format.check(arrays.iter().map(|array| array.len()), count, usize::ge);
        assert!(fits.is_ok(), "lengths are checked before a pass");
        let starts = arrays.iter_mut().map(|array| array.as_mut_ptr());
        let arrays = starts.zip(format.item_bytes().iter().copied()).collect();
        Self { format, count, arrays, borrow: PhantomData }
    }

    /// Asks for both ends of each item. The processor finds the middle of a long one by itself.
    #[inline(always)]
    pub(super) fn prefetch(&self, particle: usize) {
        for &(start, item) in &self.arrays {
            let first = start.wrapping_add(particle * item);
            prefetch(first);
            prefetch(first.wrapping_add(item.min(2 * CACHE_LINE) - 1));
        }
    }

    /// For each array its item size, and the items of `particles` beside their places in the records
    /// from `record` on.
    #[inline(always)]
    fn each_array(
        &self,
        particles: &[u32],
        mut record: *mut u8,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = (*mut u8, *mut u8)>)> {
        let stride = self.format.particle_bytes();
        self.arrays.iter().map(move |&(start, item)| {
            let first = record;
            record = record.wrapping_add(item);
            let pair = move |(index, &particle): (usize, &u32)| {
                (start.wrapping_add(particle as usize * item), first.wrapping_add(index * stride))
            };
            (item, particles.iter().enumerate().map(pair))
        })
    }

    /// Writes a record for each of `particles`.
    ///
    /// # Safety
    /// They are below the count.
    pub(super) unsafe fn gather(&self, particles: &[u32], records: &mut [u8]) {
        assert!(records.len() == particles.len() * self.format.particle_bytes());
        for (item, pairs) in self.each_array(particles, records.as_mut_ptr()) {
            // SAFETY: the caller vouches for the items, and the records have their places.
            unsafe { copy_each(item, pairs.map(|(own, packed)| (own.cast_const(), packed))) };
        }
    }

    /// Overwrites `particles` with a record each.
    ///
    /// # Safety
    /// They are below the count.
    pub(super) unsafe fn scatter(&self, records: &[u8], particles: &[u32]) {
        let stride = self.format.particle_bytes();
        assert!(records.len() == particles.len() * stride);
        for (batch, records) in self.batches(particles).zip(records.chunks(BATCH * stride)) {
            for (item, pairs) in self.each_array(batch, records.as_ptr().cast_mut()) {
                // SAFETY: the caller vouches for the items, and the records are only read.
                unsafe { copy_each(item, pairs.map(|(own, packed)| (packed.cast_const(), own))) };
            }
        }
    }

    /// Overwrites each particle of `to` with that of `from`.
    ///
    /// # Safety
    /// All are different, and below the count.
    pub(super) unsafe fn shift(&self, from: &[u32], to: &[u32]) {
        assert!(from.len() == to.len());
        for (to, from) in self.batches(to).zip(from.chunks(BATCH)) {
            for &(start, item) in &self.arrays {
                let at = |&particle: &u32| start.wrapping_add(particle as usize * item);
                let sources = from.iter().map(|particle| at(particle).cast_const());
                // SAFETY: the caller vouches for the items.
                unsafe { copy_each(item, sources.zip(to.iter().map(at))) };
            }
        }
    }

    /// Taking a batch prefetches the next.
    #[inline(always)]
    fn batches<'p>(&self, particles: &'p [u32]) -> impl Iterator<Item = &'p [u32]> {
        let mut ahead = particles.chunks(BATCH).skip(1);
        particles.chunks(BATCH).inspect(move |_| {
            ahead
                .next()
                .into_iter()
                .flatten()
                .for_each(|&particle| self.prefetch(particle as usize));
        })
    }
}

/// Copies `bytes` for each pair, from its first place to its second. A short item takes two moves
/// that may overlap, where `memcpy` would take a call and its branches.
///
/// # Safety
/// Both places have the bytes, and do not overlap.
#[inline(always)]
pub(super) unsafe fn copy_each(bytes: usize, pairs: impl Iterator<Item = (*const u8, *mut u8)>) {
    macro_rules! by_both_ends {
        ($width:literal) => {
            for (from, to) in pairs {
                to.copy_from_nonoverlapping(from, $width);
                to.add(bytes - $width).copy_from_nonoverlapping(from.add(bytes - $width), $width);
            }
        };
    }
    // SAFETY: each move stays within `bytes`, for which the caller vouches.
    unsafe {
        match bytes {
            4..8 => by_both_ends!(4),
            8 => pairs.for_each(|(from, to)| to.copy_from_nonoverlapping(from, 8)),
            9..=16 => by_both_ends!(8),
            17..=32 => by_both_ends!(16),
            33..=64 => by_both_ends!(32),
            65..=96 => by_both_ends!(48),
            97..=128 => by_both_ends!(64),
            _ => pairs.for_each(|(from, to)| to.copy_from_nonoverlapping(from, bytes)),
        }
    }
}
