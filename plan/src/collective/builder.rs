//! Collects the phases of a schedule, and hands out its scratch space.

use std::fmt;
use std::sync::Arc;

use super::Collective;
use crate::layout::Layout;
use crate::phase::{Buffer, Matching, Move, Phase, Place, Rhythm, Transfer, listed_volume};
use crate::table::Volume;
use crate::teams::Teams;
use crate::units::{Bytes, Rank};

pub(super) type Moves<'a> = &'a mut dyn FnMut(Move<'_>);
pub(super) type Transfers<'a> = &'a mut dyn FnMut(Transfer);

/// One end of a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Send,
    Receive,
}

pub(super) struct Builder<'a> {
    pub(super) collective: Collective,
    pub(super) layout: &'a Layout,
    phases: Vec<Arc<dyn Phase>>,
    scratch: Vec<Bytes>,
    /// The end of the scratch space that is spoken for.
    reserved: Bytes,
}

impl<'a> Builder<'a> {
    pub(super) fn new(collective: Collective, layout: &'a Layout) -> Self {
        let scratch = vec![Bytes(0); layout.ranks() as usize];
        Self { collective, layout, phases: Vec::new(), scratch, reserved: Bytes(0) }
    }

    pub(super) fn finish(self) -> (Vec<Arc<dyn Phase>>, Vec<Bytes>) {
        (self.phases, self.scratch)
    }

    pub(super) fn teams<T: IntoIterator<Item = Rank>>(
        &self,
        teams: impl IntoIterator<Item = T>,
    ) -> Arc<Teams> {
        Arc::new(Teams::new(self.layout.ranks(), teams))
    }

    /// One team of all ranks, in order from the root on.
    pub(super) fn everyone_from(&self, root: Rank) -> Arc<Teams> {
        self.teams([(root.0..self.layout.ranks()).chain(0..root.0).map(Rank)])
    }

    /// Scratch space of each rank's `size`, until more is asked for.
    pub(super) fn borrow(&mut self, size: impl Fn(Rank) -> Bytes) -> Place {
        for (rank, scratch) in (0..).map(Rank).zip(&mut self.scratch) {
            match size(rank) {
                Bytes(0) => {}
                size => *scratch = (self.reserved + size).max(*scratch),
            }
        }
        Place { buffer: Buffer::Scratch, offset: self.reserved }
    }

    /// Scratch space of each rank's `size`, for the rest of the schedule.
    pub(super) fn reserve(&mut self, size: impl Fn(Rank) -> Bytes) -> Place {
        let place = self.borrow(&size);
        self.reserved += (0..self.layout.ranks()).map(Rank).map(size).max().unwrap_or_default();
        place
    }

    pub(super) fn push(&mut self, phase: impl Phase + 'static) {
        if phase.rounds() > 0 {
            self.phases.push(Arc::new(phase));
        }
    }

    /// A phase without messages.
    pub(super) fn moves(&mut self, moves: impl Fn(Rank, Moves<'_>) + Send + Sync + 'static) {
        let transfers = |_, _, _: Transfers<'_>| {};
        self.push(Single { ranks: None, matching: Matching::Mixed, transfers, moves });
    }

    /// A phase of one round, in which each rank makes `transfers` and then `moves`.
    pub(super) fn round(
        &mut self,
        matching: Matching,
        transfers: impl Fn(Rank, Side, Transfers<'_>) + Send + Sync + 'static,
        moves: impl Fn(Rank, Moves<'_>) + Send + Sync + 'static,
    ) {
        self.push(Single { ranks: Some(self.layout.ranks()), matching, transfers, moves });
    }
}

/// Visits a move of one block, unless that would change nothing.
#[inline]
pub(super) fn shift(visit: Moves<'_>, reduces: bool, from: Place, to: Place, block: Bytes) {
    if from != to && block > Bytes(0) {
        visit(Move { reduces, blocks: 1, block, places: &|_| (from, to) });
    }
}

/// Visits a copy of one block.
#[inline]
pub(super) fn copy(visit: Moves<'_>, from: Place, to: Place, block: Bytes) {
    shift(visit, false, from, to, block);
}

/// Visits a copy of `blocks` blocks, of which `indices` gives the positions at `from` and at `to`.
pub(super) fn permute(
    visit: Moves<'_>,
    [from, to]: [Place; 2],
    blocks: u64,
    block: Bytes,
    indices: impl Fn(u64) -> (u64, u64),
) {
    let places = |number| {
        let (source, target) = indices(number);
        (from + block * source, to + block * target)
    };
    if blocks > 0 && block > Bytes(0) {
        visit(Move { reduces: false, blocks, block, places: &places });
    }
}

/// A phase of one round.
struct Single<T, M> {
    /// The ranks of the job, if there are messages.
    ranks: Option<u32>,
    matching: Matching,
    transfers: T,
    moves: M,
}

impl<T, M> fmt::Debug for Single<T, M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.ranks.is_some() { "Round" } else { "Moves" })
    }
}

impl<T, M> Phase for Single<T, M>
where
    T: Fn(Rank, Side, Transfers<'_>) + Send + Sync,
    M: Fn(Rank, Moves<'_>) + Send + Sync,
{
    fn rounds(&self) -> u32 {
        1
    }

    fn rhythm(&self) -> Rhythm<'_> {
        self.ranks.map_or(Rhythm::Local, |_| Rhythm::Distinct)
    }

    fn matching(&self) -> Matching {
        self.matching
    }

    fn volume(&self) -> Volume {
        listed_volume(self, self.ranks.unwrap_or(0))
    }

    fn for_each_send(&self, _: u32, rank: Rank, visit: Transfers<'_>) {
        (self.transfers)(rank, Side::Send, visit);
    }

    fn for_each_receive(&self, _: u32, rank: Rank, visit: Transfers<'_>) {
        (self.transfers)(rank, Side::Receive, visit);
    }

    fn for_each_move(&self, _: u32, rank: Rank, visit: Moves<'_>) {
        (self.moves)(rank, visit);
    }
}
