//! Data travels along x, then y, then z, so that edges and corners ride with the faces.

use super::Route;
use crate::boxes::Grid;
use crate::units::Rank;

pub(super) struct ByAxis {
    /// For each axis that has more than one rank: each rank's coordinate times the axis's stride.
    offsets: Vec<Vec<u32>>,
}

impl ByAxis {
    pub(super) fn new([x, y, z]: Grid) -> Self {
        let offsets = [(x, 1), (y, x), (z, x * y)].into_iter().filter(|&(side, _)| side > 1).map(
            |(side, stride)| (0..x * y * z).map(|rank| rank / stride % side * stride).collect(),
        );
        Self { offsets: offsets.collect() }
    }
}

impl Route for ByAxis {
    fn hops(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    fn next(&self, hop: usize, holder: Rank, destination: Rank) -> Rank {
        let offsets = &self.offsets[hop];
        Rank(holder.0 - offsets[holder.index()] + offsets[destination.index()])
    }
}
