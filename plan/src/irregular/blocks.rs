//! Consecutive keys for each rank, with an owner that takes one multiplication to find.

use std::ops::Range;

use crate::units::Rank;

/// The bits after the point of the ranks per key.
const FRACTION_BITS: u32 = 63;

/// The keys from 0, in nearly equal blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    keys: u64,
    ranks: u32,
    ranks_per_key: u64,
}

impl Blocks {
    /// `None` unless there are ranks, and at least as many keys.
    pub fn new(keys: u64, ranks: u32) -> Option<Self> {
        (1..=keys).contains(&ranks.into()).then(|| {
            let ranks_per_key = ((u128::from(ranks) << FRACTION_BITS) / u128::from(keys)) as u64;
            Self { keys, ranks, ranks_per_key }
        })
    }

    /// The number of keys.
    pub fn keys(self) -> u64 {
        self.keys
    }

    /// The number of ranks.
    pub fn ranks(self) -> u32 {
        self.ranks
    }

    /// The rank that has `key`.
    #[inline]
    pub fn owner(self, key: u64) -> Rank {
        // The middle of the key, so that the rounding of the ratio moves no exact boundary.
        let doubled = u128::from(2 * key + 1) * u128::from(self.ranks_per_key);
        Rank((doubled >> (FRACTION_BITS + 1)) as u32)
    }

    /// The keys of `rank`.
    pub fn of(self, rank: Rank) -> Range<u64> {
        let first = |rank: u32| {
            let doubled =
                (u128::from(rank) << (FRACTION_BITS + 1)).div_ceil(self.ranks_per_key.into());
            self.keys.min((doubled / 2) as u64)
        };
        first(rank.0)..first(rank.0 + 1)
    }
}

/// Part `index` of `whole`, cut into `parts` nearly equal ones.
pub fn share(whole: Range<u64>, index: u32, parts: u32) -> Range<u64> {
    let length = u128::from(whole.end - whole.start);
    let cut = |index: u32| whole.start + (length * u128::from(index) / u128::from(parts)) as u64;
    cut(index)..cut(index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_tile_the_keys_evenly_and_agree_with_the_owners() {
        for ranks in (1..40).chain([4096, 100_003]) {
            for more in [0, 1, 7, 1000, 1 << 20, 1 << 31] {
                let keys = u64::from(ranks) + more;
                let (blocks, mut next) = (Blocks::new(keys, ranks).unwrap(), 0);
                for rank in (0..ranks).map(Rank) {
                    let own = blocks.of(rank);
                    assert_eq!(own.start, next);
                    assert!((own.end - own.start).abs_diff(keys / u64::from(ranks)) <= 1);
                    assert_eq!([own.start, own.end - 1].map(|key| blocks.owner(key)), [rank; 2]);
                    next = own.end;
                }
                assert_eq!(next, keys);
            }
        }
        assert_eq!(Blocks::new(3, 4), None);
    }
}
