//! Copies between a caller's arrays and records.

use std::marker::PhantomData;

use smallvec::SmallVec;

use super::lanes::LINE;
use crate::kernels::prefetch;
use crate::particles::Format;

/// Particles are written in batches, each while the next one's cache lines are on their way.
const BATCH: usize = 16;

/// The first `count` particles of arrays that are known to have them.
pub(super) struct Table<'b> {
    pub(super) format: &'b Format,
    pub(super) count: usize,
    /// Each array's start and item size.
    pub(super) arrays: SmallVec<[(*mut u8, usize); 8]>,
    /// The first particle's bytes that are prefetched, and their strides: both ends of each item. The
    /// processor finds the rest of a long one by itself.
    ends: SmallVec<[(*mut u8, usize); 16]>,
    /// How many of them come before those in arrays of nothing but coordinates.
    unscanned: usize,
    borrow: PhantomData<&'b mut [u8]>,
}

impl<'b> Table<'b> {
    pub(super) fn new(format: &'b Format, count: usize, arrays: &'b mut [&mut [u8]]) -> Self {
        let fits = format.check(arrays.iter().map(|array| array.len()), count, usize::ge);
        assert!(fits.is_ok(), "lengths are checked before a pass");
        let starts = arrays.iter_mut().map(|array| array.as_mut_ptr());
        let arrays: SmallVec<[(*mut u8, usize); 8]> =
            starts.zip(format.item_bytes().iter().copied()).collect();
        let (mut ends, mut unscanned) = (SmallVec::new(), 0);
        for (array, &(start, item)) in arrays.iter().enumerate() {
            let coordinates = format.coordinates().iter().filter(|at| at.array == array).count();
            let is_scanned = coordinates * format.precision().size().0 as usize == item;
            let straddles = !(LINE.is_multiple_of(item) && start.addr().is_multiple_of(item));
            for &offset in &[0, item.min(2 * LINE) - 1][..1 + usize::from(straddles)] {
                let place = if is_scanned { ends.len() } else { unscanned };
                ends.insert(place, (start.wrapping_add(offset), item));
                unscanned += usize::from(!is_scanned);
            }
        }
        Self { format, count, arrays, ends, unscanned, borrow: PhantomData }
    }

    /// Asks for a particle whose position has just been read.
    #[inline(always)]
    pub(super) fn prefetch(&self, particle: usize) {
        for &(start, item) in &self.ends[..self.unscanned] {
            prefetch(start.wrapping_add(particle * item));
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
            for &particle in ahead.next().unwrap_or_default() {
                for &(start, item) in &self.ends {
                    prefetch(start.wrapping_add(particle as usize * item));
                }
            }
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
