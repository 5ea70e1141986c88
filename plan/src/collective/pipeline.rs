//! The phase that sums segments of a vector up one tree, and passes them down another.
//!
//! A segment moves one edge in each round, so all levels of the trees are busy at once.

use super::builder::{Moves, Transfers, shift};
use super::tree::Forest;
use super::vector::{Vector, share};
use crate::phase::{Phase, Place, Rhythm, Transfer};
use crate::table::Volume;
use crate::units::{Bytes, Rank};

/// The way up.
#[derive(Debug)]
pub(super) struct Ascent {
    pub(super) tree: Forest,
    pub(super) contributions: Vector,
    /// Room for a segment from each child.
    pub(super) inbox: Place,
}

#[derive(Debug)]
pub(super) struct Pipeline {
    pub(super) up: Option<Ascent>,
    pub(super) down: Option<Forest>,
    /// The sums, and what is passed down.
    pub(super) work: Vector,
    pub(super) item: Bytes,
    pub(super) segments: u32,
    pub(super) ranks: u32,
}

impl Pipeline {
    /// The offset and size of the segment in `round`, if the first had its turn in round `first`.
    #[inline]
    fn segment(&self, round: u32, first: u32) -> Option<(Bytes, Bytes)> {
        let index = round.checked_sub(first).filter(|&index| index < self.segments)?;
        let range = share(self.work.bytes, self.item, self.segments, index);
        Some((range.start, range.end - range.start))
    }

    /// The round in which the root has the first sum to pass down.
    fn turn(&self) -> u32 {
        self.up.as_ref().map_or(0, |up| up.tree.height)
    }

    /// Visits each child that sends up to `rank` in `round`, and the segment's offset.
    #[inline]
    fn for_each_arrival(&self, round: u32, rank: Rank, mut visit: impl FnMut(Transfer, Bytes)) {
        let Some(Ascent { tree, contributions, inbox }) = &self.up else { return };
        let Some((offset, bytes)) = self.segment(round + 1, tree.height - tree.depth(rank)) else {
            return;
        };
        let own = self.work.start(rank);
        for (index, &peer) in (0..).zip(tree.children(rank)) {
            // The first lands on the sum's own place where that is free, which saves a copy.
            let direct = index == 0 && contributions.start(rank) != own;
            let at = if direct { own + offset } else { *inbox + bytes * index };
            visit(Transfer { peer, at, bytes }, offset);
        }
    }
}

impl Phase for Pipeline {
    fn rounds(&self) -> u32 {
        match self.turn() + self.down.as_ref().map_or(0, |down| down.height) {
            0 => 0,
            edges => edges + self.segments - 1,
        }
    }

    fn rhythm(&self) -> Rhythm<'_> {
        Rhythm::Distinct
    }

    fn volume(&self) -> Volume {
        let trees = self.up.iter().map(|up| &up.tree).chain(&self.down);
        let parents =
            trees.flat_map(|tree| (0..self.ranks).filter_map(|rank| tree.parent(Rank(rank))));
        let edges = parents.count() as u64;
        Volume { messages: edges * u64::from(self.segments), bytes: self.work.bytes * edges }
    }

    fn for_each_send(&self, round: u32, rank: Rank, visit: Transfers<'_>) {
        if let Some(Ascent { tree, contributions, .. }) = &self.up
            && let Some((offset, bytes)) = self.segment(round, tree.height - tree.depth(rank))
            && let Some(peer) = tree.parent(rank)
        {
            let from = if tree.children(rank).is_empty() { contributions } else { &self.work };
            visit(Transfer { peer, at: from.start(rank) + offset, bytes });
        }
        if let Some(tree) = &self.down
            && let Some((offset, bytes)) = self.segment(round, self.turn() + tree.depth(rank))
        {
            let at = self.work.start(rank) + offset;
            tree.children(rank).iter().for_each(|&peer| visit(Transfer { peer, at, bytes }));
        }
    }

    fn for_each_receive(&self, round: u32, rank: Rank, visit: Transfers<'_>) {
        self.for_each_arrival(round, rank, |transfer, _| visit(transfer));
        if let Some(tree) = &self.down
            && let Some((offset, bytes)) = self.segment(round + 1, self.turn() + tree.depth(rank))
            && let Some(peer) = tree.parent(rank)
        {
            visit(Transfer { peer, at: self.work.start(rank) + offset, bytes });
        }
    }

    fn for_each_move(&self, round: u32, rank: Rank, visit: Moves<'_>) {
        let Some(up) = &self.up else { return };
        self.for_each_arrival(round, rank, |Transfer { at, bytes, .. }, offset| {
            let sum = self.work.start(rank) + offset;
            let term = if at == sum { up.contributions.start(rank) + offset } else { at };
            shift(visit, true, term, sum, bytes);
        });
    }
}
