//! Every rank sends straight to each rank that needs its data.

use super::Route;
use crate::units::Rank;

pub(super) struct Pairwise {
    ranks: u32,
}

impl Pairwise {
    pub(super) fn new(ranks: u32) -> Self {
        Self { ranks }
    }
}

impl Route for Pairwise {
    fn hops(&self) -> usize {
        usize::from(self.ranks > 1)
    }

    fn next(&self, _hop: usize, _holder: Rank, destination: Rank) -> Rank {
        destination
    }
}
