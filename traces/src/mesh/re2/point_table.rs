//! Gives corners with the same coordinates one number as the file streams past, so that memory
//! follows the number of vertices and not of corners.

use std::hint::black_box;

use super::merge::Point;
use super::vector::Vector;

/// Low bits of each coordinate to ignore: the rounding of a mesh generator's arithmetic, up to one
/// part in 10^12.
const IGNORED_BITS: u32 = 12;
/// Corners whose slots are fetched together, so that the cache misses overlap.
const FETCH_GROUP: usize = 128;

/// An open-addressed hash table. A used slot holds a 32-bit hash above a point's number plus one.
pub(super) struct PointTable {
    slots: Vec<u64>,
    points: Vec<Point>,
}

#[inline]
fn key(position: Vector) -> [u64; 3] {
    // Adding zero turns -0 into +0.
    position.map(|x| ((x + 0.0).to_bits() + (1 << (IGNORED_BITS - 1))) >> IGNORED_BITS)
}

/// Adds a word to a hash, by folding a product with 2^64 over the golden ratio.
#[inline]
pub(super) fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

#[inline]
fn hash(position: Vector) -> u32 {
    (mix(key(position).into_iter().fold(1, mix), 0) >> 32) as u32
}

impl PointTable {
    pub fn new(expected_points: usize) -> Self {
        Self {
            slots: vec![0; 2 * expected_points + 2 * FETCH_GROUP],
            points: Vec::with_capacity(expected_points),
        }
    }

    /// Appends each corner's point number to `numbers`.
    pub fn insert(&mut self, corners: &[Point], numbers: &mut Vec<u32>) {
        for group in corners.chunks(FETCH_GROUP) {
            if 3 * (self.points.len() + FETCH_GROUP) > 2 * self.slots.len() {
                self.grow();
            }
            let mut hashes = [0; FETCH_GROUP];
            for (slot, corner) in hashes.iter_mut().zip(group) {
                *slot = hash(corner.position);
            }
            black_box(hashes.map(|hash| self.slots[self.home(hash)]));
            let likely = hashes.map(|hash| self.slots[self.probe(self.home(hash), hash)] as u32);
            black_box(likely.map(|number| {
                let point = self.points.get((number as usize).saturating_sub(1));
                // A point may straddle two cache lines.
                point.map_or(0, |point| point.position[0].to_bits() ^ u64::from(point.number))
            }));
            for (corner, hash) in group.iter().zip(hashes) {
                numbers.push(self.number(corner, hash));
            }
        }
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u128::from(hash) * self.slots.len() as u128) >> 32) as usize
    }

    #[inline]
    fn next(&self, index: usize) -> usize {
        if index + 1 < self.slots.len() { index + 1 } else { 0 }
    }

    /// The first slot from `index` on that is free or holds `hash`.
    #[inline]
    fn probe(&self, mut index: usize, hash: u32) -> usize {
        while self.slots[index] != 0 && (self.slots[index] >> 32) as u32 != hash {
            index = self.next(index);
        }
        index
    }

    #[inline]
    fn number(&mut self, corner: &Point, hash: u32) -> u32 {
        let mut index = self.probe(self.home(hash), hash);
        while let slot @ 1.. = self.slots[index] {
            let point = &mut self.points[slot as u32 as usize - 1];
            if key(point.position) == key(corner.position) {
                point.tolerance = point.tolerance.min(corner.tolerance);
                return point.number;
            }
            index = self.probe(self.next(index), hash);
        }
        let number = self.points.len() as u32;
        self.points.push(Point { number, ..*corner });
        self.slots[index] = u64::from(hash) << 32 | u64::from(number + 1);
        number
    }

    fn grow(&mut self) {
        let doubled = vec![0; 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, doubled) {
            if slot != 0 {
                let mut index = self.home((slot >> 32) as u32);
                while self.slots[index] != 0 {
                    index = self.next(index);
                }
                self.slots[index] = slot;
            }
        }
    }

    pub fn into_points(self) -> Vec<Point> {
        self.points
    }
}
