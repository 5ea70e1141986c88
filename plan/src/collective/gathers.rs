//! The textbook allgathers and broadcasts (Thakur, Rabenseifner and Gropp, 2005; Chan et al., 2007).

use std::sync::Arc;

use super::builder::{Builder, copy, permute};
use super::flow::Flow;
use super::reductions::Folded;
use super::spread::Mode;
use super::vector::{Cuts, Portion, Vector};
use crate::choices::Algorithm;
use crate::phase::Place;
use crate::teams::Teams;
use crate::units::{Bytes, Rank};

/// All ranks' blocks in a row, such that each leader's followers are next to each other.
pub(super) struct LineUp {
    /// The owner of each block.
    pub(super) order: Vec<Rank>,
    /// Each rank's own block.
    pub(super) of_ranks: Cuts,
    /// The blocks of each leader and its followers.
    pub(super) of_leaders: Cuts,
}

impl Builder<'_> {
    /// Lines up `followers` in the order of `leaders`, which are one team of the first of each.
    pub(super) fn line_up(&self, leaders: &Teams, followers: &Teams) -> LineUp {
        let mut of_ranks = vec![Bytes(0)..Bytes(0); self.layout.ranks() as usize];
        let (mut of_leaders, mut order) = (of_ranks.clone(), Vec::new());
        let at = |position: usize| self.collective.bytes * position as u64;
        for seat in leaders.members(0).iter().filter_map(|&leader| followers.seat(leader)) {
            of_leaders[seat.members[0].index()] =
                at(order.len())..at(order.len() + seat.members.len());
            for &rank in seat.members {
                of_ranks[rank.index()] = at(order.len())..at(order.len() + 1);
                order.push(rank);
            }
        }
        let [of_ranks, of_leaders] = [of_ranks, of_leaders].map(|cuts| Cuts::Listed(cuts.into()));
        LineUp { order, of_ranks, of_leaders }
    }

    /// The result of an allgather.
    pub(super) fn gathered(&self) -> Vector {
        let block = self.collective.bytes;
        Vector::whole(Place::OUTPUT, block * self.layout.ranks().into()).cut(Cuts::ByRank(block))
    }

    /// Copies each rank's contribution to its own block of `vector`.
    pub(super) fn contribute(&mut self, teams: &Arc<Teams>, vector: &Vector) {
        let (collective, teams, vector) = (self.collective, teams.clone(), vector.clone());
        self.moves(move |rank, visit| {
            if let Some(seat) = teams.seat(rank) {
                copy(visit, collective.start(rank), vector.own(rank, seat).0, collective.bytes);
            }
        });
    }

    pub(super) fn allgather(&mut self, algorithm: Algorithm) {
        let (team, blocks) = (self.everyone_from(Rank(0)), self.gathered());
        match algorithm {
            Algorithm::RecursiveDoubling => return self.doubling_allgather(&team, false),
            Algorithm::Rabenseifner => return self.doubling_allgather(&team, true),
            Algorithm::Bruck => {
                let rotated = self.rotated(&team, &blocks);
                self.contribute(&team, &rotated);
                self.along(Flow::Bruck, Mode::Spread, &team, &rotated);
                return self.copy_blocks(&team, [&rotated, &blocks], Portion::All);
            }
            _ => self.contribute(&team, &blocks),
        }
        match algorithm {
            Algorithm::Binomial => {
                self.along(Flow::Binomial, Mode::Gather, &team, &blocks);
                self.along(Flow::Binomial, Mode::Spread, &team, &blocks.cut(Cuts::Whole));
            }
            Algorithm::NeighborExchange if self.layout.ranks().is_multiple_of(2) => {
                self.along(Flow::NeighborExchange, Mode::Spread, &team, &blocks);
            }
            _ => self.along(Flow::Ring, Mode::Spread, &team, &blocks),
        }
    }

    fn doubling_allgather(&mut self, team: &Arc<Teams>, far_first: bool) {
        let Folded { pairs, leaders } = self.fold(team, far_first);
        let LineUp { order, of_ranks, of_leaders } = self.line_up(&leaders, &pairs);
        let (mut work, block) = (self.gathered().cut(Cuts::Whole), self.collective.bytes);
        let in_order = order.is_sorted();
        if !in_order {
            work.at = self.reserve(|_| work.bytes);
        }
        let own = work.cut(of_ranks);
        self.contribute(team, &own);
        self.along(Flow::Binomial, Mode::Gather, &pairs, &own);
        self.along(Flow::Doubling, Mode::Spread, &leaders, &work.cut(of_leaders));
        self.along(Flow::Binomial, Mode::Spread, &pairs, &work);
        if !in_order {
            self.moves(move |_, visit| {
                let owner = |position| (position, order[position as usize].0.into());
                permute(visit, [work.at, Place::OUTPUT], order.len() as u64, block, owner);
            });
        }
    }

    /// A binomial tree, or a scatter and then an allgather.
    pub(super) fn broadcast(&mut self, algorithm: Algorithm) {
        let (team, whole) = (self.everyone_from(self.collective.root), self.workspace(|_| true));
        let blocks = whole.cut(Cuts::Even(self.collective.item));
        match algorithm {
            Algorithm::Binomial => self.along(Flow::Binomial, Mode::Spread, &team, &whole),
            Algorithm::Ring => {
                self.along(Flow::Binomial, Mode::Spread, &team, &blocks);
                self.along(Flow::Ring, Mode::Spread, &team, &blocks);
            }
            Algorithm::Bruck => {
                let rotated = self.rotated(&team, &blocks);
                self.along(Flow::Binomial, Mode::Spread, &team, &blocks);
                self.copy_blocks(&team, [&blocks, &rotated], Portion::Own);
                self.along(Flow::Bruck, Mode::Spread, &team, &rotated);
                self.copy_blocks(&team, [&rotated, &blocks], Portion::All);
            }
            _ => {
                let Folded { pairs, leaders } =
                    self.fold(&team, algorithm == Algorithm::Rabenseifner);
                self.along(Flow::Binomial, Mode::Spread, &leaders, &blocks);
                self.along(Flow::Doubling, Mode::Spread, &leaders, &blocks);
                self.along(Flow::Binomial, Mode::Spread, &pairs, &whole);
            }
        }
    }
}
