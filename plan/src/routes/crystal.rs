//! The crystal router, with the partners of gslib's gather-scatter.
//!
//! Each hop splits a range of ranks into a lower half, which gets the odd rank, and an upper half. A
//! rank hands what is bound for the other half to its mirror image in the range. The middle rank of an
//! odd range, its own image, sends to the first rank of the upper half and receives nothing.

use super::Route;
use crate::units::Rank;

pub(super) struct CrystalRouter {
    hops: usize,
    /// The first and last rank of each range, as a binary heap: range `i` splits into `2i` and `2i + 1`.
    ranges: Vec<[u32; 2]>,
    /// The heap index that each rank has after the last hop. Its prefixes are the rank's earlier ranges.
    leaves: Vec<u32>,
}

impl CrystalRouter {
    pub(super) fn new(ranks: u32) -> Self {
        let width = ranks.next_power_of_two() as usize;
        let mut ranges = vec![[0; 2]; width];
        let mut leaves = vec![0; ranks as usize];
        let mut unsplit = vec![(1, 0, ranks - 1)];
        while let Some((index, first, last)) = unsplit.pop() {
            if index >= width {
                leaves[first as usize] = index as u32;
                continue;
            }
            ranges[index] = [first, last];
            let middle = first.midpoint(last);
            unsplit.push((2 * index, first, middle));
            if middle < last {
                unsplit.push((2 * index + 1, middle + 1, last));
            }
        }
        Self { hops: width.ilog2() as usize, ranges, leaves }
    }

    #[inline]
    fn range(&self, hop: usize, rank: Rank) -> [u32; 2] {
        self.ranges[(self.leaves[rank.index()] >> (self.hops - hop)) as usize]
    }
}

#[inline]
fn partner([first, last]: [u32; 2], rank: Rank) -> Rank {
    let mirror = first + last - rank.0;
    Rank(mirror + u32::from(mirror == rank.0))
}

impl Route for CrystalRouter {
    fn hops(&self) -> usize {
        self.hops
    }

    #[inline]
    fn next(&self, hop: usize, holder: Rank, destination: Rank) -> Rank {
        let range = self.range(hop, holder);
        let middle = range[0].midpoint(range[1]);
        let crosses = (holder.0 <= middle) != (destination.0 <= middle);
        std::hint::select_unpredictable(crosses, partner(range, holder), holder)
    }

    fn standing_partner(&self, hop: usize, holder: Rank) -> Option<Rank> {
        let range = self.range(hop, holder);
        (range[0] < range[1]).then(|| partner(range, holder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_ranks_pair_off_by_mirror_image() {
        let router = CrystalRouter::new(5);
        let partners = |hop| -> Vec<_> {
            (0..5).map(|rank| router.standing_partner(hop, Rank(rank)).map(|to| to.0)).collect()
        };
        assert_eq!(router.hops(), 3);
        assert_eq!(partners(0), [4, 3, 3, 1, 0].map(Some));
        assert_eq!(partners(1), [2, 2, 0, 4, 3].map(Some));
        assert_eq!(partners(2), [Some(1), Some(0), None, None, None]);
    }
}
