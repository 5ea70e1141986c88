//! The phase in which every member of a team sends to each other member.

use std::sync::Arc;

use super::builder::{Builder, Moves, Side, Transfers, copy};
use crate::phase::{Matching, Phase, Place, Rhythm, Transfer};
use crate::table::Volume;
use crate::teams::{Seat, Teams};
use crate::units::{Bytes, Rank};

/// Teams of different sizes up to this make a phase whose rounds are all simulated.
const FEW_ROUNDS: u32 = 256;

/// When the messages are posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// In round `k`, to the member `k + 1` ahead and from the one as far behind.
    Pairwise,
    /// The same messages, all at once.
    Linear,
    /// All at once, and every member starts with the first.
    RankOrder,
}

/// For how many ranks each member of a team stands.
#[derive(Debug)]
pub(super) enum Weights {
    One,
    /// By rank: the sum over the members before it, and its own.
    Listed(Vec<[u32; 2]>),
}

impl Weights {
    pub(super) fn of(ranks: u32, teams: &Teams, weight: impl Fn(Rank) -> u32) -> Self {
        let mut listed = vec![[0; 2]; ranks as usize];
        for members in teams.iter() {
            members.iter().fold(0, |before, &rank| {
                listed[rank.index()] = [before, weight(rank)];
                before + weight(rank)
            });
        }
        Self::Listed(listed)
    }

    #[inline]
    fn get(&self, members: &[Rank], index: u32) -> [u64; 2] {
        match self {
            Self::One => [index.into(), 1],
            Self::Listed(listed) => listed[members[index as usize].index()].map(u64::from),
        }
    }
}

/// A message has a block for each of its sender's sources and each of its receiver's targets. Messages
/// lie at `from` in the order of their receivers, and at `to` in that of their senders.
#[derive(Debug)]
pub(super) struct Complete {
    pub(super) teams: Arc<Teams>,
    pub(super) pace: Pace,
    pub(super) from: Place,
    pub(super) to: Place,
    pub(super) block: Bytes,
    pub(super) sources: Weights,
    pub(super) targets: Weights,
}

#[derive(Debug)]
struct Paced {
    complete: Arc<Complete>,
    volume: Volume,
    largest: u32,
    even: bool,
}

impl Builder<'_> {
    /// Each member's copy to itself, and then the messages.
    pub(super) fn complete(&mut self, complete: Complete) {
        let complete = Arc::new(complete);
        let own = complete.clone();
        self.moves(move |rank, visit| {
            if let Some(seat) = own.teams.seat(rank) {
                let [from, to] =
                    [Side::Send, Side::Receive].map(|side| own.transfer(seat, seat.index, side));
                copy(visit, from.at, to.at, to.bytes);
            }
        });
        let volume = complete.teams.iter().map(|members| complete.volume(members)).sum();
        let largest = complete.teams.largest();
        let even = complete.teams.iter().all(|members| members.len() == largest as usize);
        self.push(Paced { complete, volume, largest, even });
    }
}

impl Complete {
    #[inline]
    fn transfer(&self, seat: Seat<'_>, peer: u32, side: Side) -> Transfer {
        let (own, other, start) = match side {
            Side::Send => (&self.sources, &self.targets, self.from),
            Side::Receive => (&self.targets, &self.sources, self.to),
        };
        let unit = self.block * own.get(seat.members, seat.index)[1];
        let [before, weight] = other.get(seat.members, peer);
        Transfer {
            peer: seat.members[peer as usize],
            at: start + unit * before,
            bytes: unit * weight,
        }
    }

    fn volume(&self, members: &[Rank]) -> Volume {
        let (count, mut sums) = (members.len() as u64, [0; 3]);
        for index in 0..members.len() as u32 {
            let [sources, targets] =
                [&self.sources, &self.targets].map(|weights| weights.get(members, index)[1]);
            sums = [sums[0] + sources, sums[1] + targets, sums[2] + sources * targets];
        }
        Volume { messages: count * (count - 1), bytes: self.block * (sums[0] * sums[1] - sums[2]) }
    }

    #[inline]
    fn for_each(&self, round: u32, rank: Rank, side: Side, visit: Transfers<'_>) {
        let Some(seat) = self.teams.seat(rank) else { return };
        let members = seat.members.len() as u32;
        let steps = if self.pace == Pace::Pairwise {
            round + 1..members.min(round + 2)
        } else {
            1..members
        };
        for step in steps {
            let peer = match (self.pace, side) {
                (Pace::RankOrder, _) => step - u32::from(step <= seat.index),
                (_, Side::Send) => (seat.index + step) % members,
                (_, Side::Receive) => (seat.index + members - step) % members,
            };
            visit(self.transfer(seat, peer, side));
        }
    }
}

impl Phase for Paced {
    fn rounds(&self) -> u32 {
        let others = self.largest.saturating_sub(1);
        if self.complete.pace == Pace::Pairwise { others } else { others.min(1) }
    }

    fn rhythm(&self) -> Rhythm<'_> {
        let Volume { messages, bytes } = self.volume;
        match self.complete.pace {
            Pace::Pairwise if self.even || self.largest > FEW_ROUNDS => Rhythm::Shifting,
            Pace::Pairwise => Rhythm::Distinct,
            _ => Rhythm::Dense { teams: &self.complete.teams, bytes: Bytes(bytes.0 / messages) },
        }
    }

    fn matching(&self) -> Matching {
        // The k-th receive is for the k-th send of its peer, unless all start with the same rank.
        if self.complete.pace == Pace::RankOrder { Matching::Mixed } else { Matching::InOrder }
    }

    fn volume(&self) -> Volume {
        self.volume
    }

    fn for_each_send(&self, round: u32, rank: Rank, visit: Transfers<'_>) {
        self.complete.for_each(round, rank, Side::Send, visit);
    }

    fn for_each_receive(&self, round: u32, rank: Rank, visit: Transfers<'_>) {
        self.complete.for_each(round, rank, Side::Receive, visit);
    }

    fn for_each_move(&self, _: u32, _: Rank, _: Moves<'_>) {}
}
