//! Where a rank keeps a vector, and how a team cuts it into blocks.

use std::ops::Range;
use std::sync::Arc;

use super::Kind;
use super::builder::{Builder, copy};
use super::flow::Blocks;
use crate::phase::Place;
use crate::teams::{Seat, Teams};
use crate::units::{Bytes, Rank};

/// Which part of a vector a member of a team owns.
#[derive(Clone, Debug)]
pub(super) enum Cuts {
    /// All of it, so that every message is the whole vector.
    Whole,
    /// An even share of its items, which have this size.
    Even(Bytes),
    /// The block of this size that has its rank's number.
    ByRank(Bytes),
    /// What is listed for its rank.
    Listed(Arc<[Range<Bytes>]>),
}

#[derive(Clone, Debug)]
pub(super) struct Vector {
    pub(super) bytes: Bytes,
    pub(super) cuts: Cuts,
    pub(super) at: Place,
    /// The one rank that keeps it elsewhere.
    pub(super) exception: Option<(Rank, Place)>,
    /// Whether each member keeps its own block first, and the blocks before that last.
    pub(super) rotated: bool,
}

/// Part `index` of `parts` near-equal parts of `bytes`, each of whole items.
#[inline]
pub(super) fn share(bytes: Bytes, item: Bytes, parts: u32, index: u32) -> Range<Bytes> {
    let (items, parts, index) = (bytes.0 / item.0, u64::from(parts), u64::from(index));
    let (each, spare) = (items / parts, items % parts);
    let start = item * (each * index + spare.min(index));
    start..start + item * (each + u64::from(index < spare))
}

impl Vector {
    pub(super) fn whole(at: Place, bytes: Bytes) -> Self {
        Self { bytes, cuts: Cuts::Whole, at, exception: None, rotated: false }
    }

    pub(super) fn cut(&self, cuts: Cuts) -> Self {
        Self { cuts, ..self.clone() }
    }

    #[inline]
    pub(super) fn start(&self, rank: Rank) -> Place {
        self.exception.filter(|&(other, _)| other == rank).map_or(self.at, |(_, place)| place)
    }

    #[inline]
    fn block(&self, members: &[Rank], index: u32) -> Range<Bytes> {
        let rank = || members[index as usize];
        match &self.cuts {
            Cuts::Whole => Bytes(0)..self.bytes,
            Cuts::Even(item) => share(self.bytes, *item, members.len() as u32, index),
            Cuts::ByRank(block) => *block * rank().0.into()..*block * (rank().0 + 1).into(),
            Cuts::Listed(blocks) => blocks[rank().index()].clone(),
        }
    }

    /// Where the rank in `seat` keeps `blocks`, and their size.
    #[inline]
    pub(super) fn locate(&self, rank: Rank, seat: Seat<'_>, blocks: Blocks) -> (Place, Bytes) {
        if matches!(self.cuts, Cuts::Whole) {
            return (self.start(rank), self.bytes);
        }
        let block = |index| self.block(seat.members, index);
        let (Range { start, end }, members) = (block(blocks.first), seat.members.len() as u32);
        let end = match blocks.first + blocks.count - 1 {
            last if last == blocks.first => end,
            last if last < members => block(last).end,
            last => self.bytes + block(last - members).end,
        };
        let offset = match self.rotated {
            false => start,
            true if blocks.first >= seat.index => start - block(seat.index).start,
            true => start + self.bytes - block(seat.index).start,
        };
        (self.start(rank) + offset, end - start)
    }

    /// Where the rank in `seat` keeps its own block, and its size.
    pub(super) fn own(&self, rank: Rank, seat: Seat<'_>) -> (Place, Bytes) {
        self.locate(rank, seat, Blocks { first: seat.index, count: 1 })
    }
}

/// The blocks that a member copies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Portion {
    Own,
    All,
}

impl Builder<'_> {
    /// The contributions to a reduction.
    pub(super) fn contributions(&self) -> Vector {
        let (collective, ranks) = (self.collective, self.layout.ranks());
        let other = Rank(collective.root.0 + 1);
        let whole = Vector::whole(collective.start(other), collective.sizes(ranks).0);
        Vector { exception: Some((collective.root, collective.start(collective.root))), ..whole }
    }

    /// Where sums are made: in `Output` on the ranks that get all of them, otherwise in scratch
    /// space on those that `work`.
    pub(super) fn workspace(&mut self, works: impl Fn(Rank) -> bool) -> Vector {
        let (bytes, kind) = (self.contributions().bytes, self.collective.kind);
        if matches!(kind, Kind::Allreduce | Kind::Broadcast) {
            return Vector::whole(Place::OUTPUT, bytes);
        }
        let root = Some(self.collective.root).filter(|_| kind == Kind::Reduce);
        let at = self.reserve(|rank| bytes * u64::from(Some(rank) != root && works(rank)));
        Vector { exception: root.map(|root| (root, Place::OUTPUT)), ..Vector::whole(at, bytes) }
    }

    /// A workspace that starts as each rank's contribution.
    pub(super) fn loaded_workspace(&mut self) -> Vector {
        let (from, work) = (self.contributions(), self.workspace(|_| true));
        let to = work.clone();
        if from.at != to.at {
            self.moves(move |rank, visit| copy(visit, from.start(rank), to.start(rank), to.bytes));
        }
        work
    }

    /// Scratch space for the members of `teams`, cut like `vector` and rotated.
    pub(super) fn rotated(&mut self, teams: &Teams, vector: &Vector) -> Vector {
        let at = self.reserve(|rank| vector.bytes * u64::from(teams.seat(rank).is_some()));
        Vector { at, exception: None, rotated: true, ..vector.clone() }
    }

    /// Copies between two vectors that are cut alike, of which one may be rotated.
    pub(super) fn copy_blocks(
        &mut self,
        teams: &Arc<Teams>,
        [from, to]: [&Vector; 2],
        portion: Portion,
    ) {
        let (teams, from, to) = (teams.clone(), from.clone(), to.clone());
        self.moves(move |rank, visit| {
            let Some(seat) = teams.seat(rank) else { return };
            let (own, after) = (seat.index, seat.members.len() as u32 - seat.index);
            let runs =
                if portion == Portion::Own { [(own, 1), (0, 0)] } else { [(own, after), (0, own)] };
            for (first, count) in runs.into_iter().filter(|&(_, count)| count > 0) {
                let (source, bytes) = from.locate(rank, seat, Blocks { first, count });
                copy(visit, source, to.locate(rank, seat, Blocks { first, count }).0, bytes);
            }
        });
    }
}
