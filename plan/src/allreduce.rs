//! The messages that an MPI library sends for an allreduce.
//!
//! The schedule is that of Thakur, Rabenseifner and Gropp (2005): recursive doubling for short vectors,
//! and otherwise a reduce-scatter by recursive halving followed by an allgather. Ranks beyond a power of
//! two hand their vector to a neighbour first, and get the result back last.

use crate::phase::{Buffer, Move, Phase, Place, Rhythm, Transfer};
use crate::table::Volume;
use crate::units::{Bytes, Rank};

/// The longest vector that goes by recursive doubling: MPICH's `MPIR_CVAR_ALLREDUCE_SHORT_MSG_SIZE`.
const SHORT_VECTOR: Bytes = Bytes(2048);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pairing {
    /// The even ranks of the first pairs send to the odd ones.
    Fold,
    /// The remaining ranks swap with the one whose number among them differs in this bit.
    Swap(u32),
    /// The reverse of `Fold`.
    Unfold,
}

/// One round, in which a rank sends at most one message and receives at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    pairing: Pairing,
    /// The ranks beyond a power of two.
    spare: u32,
    /// The size of every message.
    pub bytes: Bytes,
    /// Whether the receiver adds the message to its own values.
    pub reduces: bool,
}

impl Round {
    /// The rank to which `rank` sends.
    #[inline]
    pub fn receiver(&self, rank: Rank) -> Option<Rank> {
        let (paired, even) = (rank.0 < 2 * self.spare, rank.0.is_multiple_of(2));
        match self.pairing {
            Pairing::Fold => (paired && even).then_some(Rank(rank.0 ^ 1)),
            Pairing::Unfold => (paired && !even).then_some(Rank(rank.0 ^ 1)),
            Pairing::Swap(_) if paired && even => None,
            Pairing::Swap(bit) => {
                let other = if paired { rank.0 / 2 } else { rank.0 - self.spare } ^ (1 << bit);
                Some(Rank(if other < self.spare { 2 * other + 1 } else { other + self.spare }))
            }
        }
    }

    /// The rank from which `rank` receives.
    #[inline]
    pub fn sender(&self, rank: Rank) -> Option<Rank> {
        let pairing = match self.pairing {
            Pairing::Fold => Pairing::Unfold,
            Pairing::Unfold => Pairing::Fold,
            swap => swap,
        };
        Self { pairing, ..*self }.receiver(rank)
    }

    /// The number of messages among `ranks` ranks.
    pub fn messages(&self, ranks: u32) -> u64 {
        match self.pairing {
            Pairing::Swap(_) => (ranks - self.spare).into(),
            Pairing::Fold | Pairing::Unfold => self.spare.into(),
        }
    }
}

/// The rounds of an allreduce of `vector` among `ranks` ranks.
pub fn rounds(ranks: u32, vector: Bytes) -> Vec<Round> {
    let bits = ranks.ilog2();
    let spare = ranks - (1 << bits);
    let round = |pairing, bytes, reduces| Round { pairing, spare, bytes, reduces };
    let mut rounds = Vec::new();
    rounds.extend((spare > 0).then(|| round(Pairing::Fold, vector, true)));
    // Halving needs at least one double for every rank.
    if vector <= SHORT_VECTOR || vector.0 < 8 << bits {
        rounds.extend((0..bits).map(|bit| round(Pairing::Swap(bit), vector, true)));
    } else {
        let part = |bit: u32| Bytes(vector.0.div_ceil(2 << bit));
        rounds.extend((0..bits).map(|bit| round(Pairing::Swap(bit), part(bit), true)));
        rounds.extend((0..bits).rev().map(|bit| round(Pairing::Swap(bit), part(bit), false)));
    }
    rounds.extend((spare > 0).then(|| round(Pairing::Unfold, vector, false)));
    rounds
}

/// The sizes of those rounds, as a phase.
#[derive(Debug)]
pub struct Doubling {
    ranks: u32,
    rounds: Vec<Round>,
}

const START: Place = Place { buffer: Buffer::Output, offset: Bytes(0) };

impl Doubling {
    /// For `vector` among `ranks` ranks.
    pub fn new(ranks: u32, vector: Bytes) -> Self {
        Self { ranks, rounds: rounds(ranks, vector) }
    }
}

impl Phase for Doubling {
    fn rounds(&self) -> u32 {
        self.rounds.len() as u32
    }

    fn rhythm(&self) -> Rhythm<'_> {
        Rhythm::Distinct
    }

    fn volume(&self) -> Volume {
        let volume = |round: &Round| {
            let messages = round.messages(self.ranks);
            Volume { messages, bytes: round.bytes * messages }
        };
        self.rounds.iter().map(volume).sum()
    }

    fn for_each_send(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Transfer)) {
        let round = &self.rounds[round as usize];
        if let Some(peer) = round.receiver(rank) {
            visit(Transfer { peer, at: START, bytes: round.bytes });
        }
    }

    fn for_each_receive(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Transfer)) {
        let round = &self.rounds[round as usize];
        if let Some(peer) = round.sender(rank) {
            visit(Transfer { peer, at: START, bytes: round.bytes });
        }
    }

    fn for_each_move(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Move<'_>)) {
        let round = &self.rounds[round as usize];
        if round.reduces && round.sender(rank).is_some() {
            visit(Move {
                reduces: true,
                blocks: 1,
                block: round.bytes,
                places: &|_| (START, START),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubling_gives_every_rank_each_contribution_once() {
        for ranks in 1..=40 {
            let mut values: Vec<u64> = (0..ranks).map(|rank| 1 << rank).collect();
            for round in rounds(ranks, Bytes(8)) {
                let before = values.clone();
                let mut messages = 0;
                for from in (0..ranks).map(Rank) {
                    let Some(to) = round.receiver(from) else {
                        continue;
                    };
                    assert_eq!(round.sender(to), Some(from));
                    let kept = if round.reduces { before[to.index()] } else { 0 };
                    values[to.index()] = kept + before[from.index()];
                    messages += 1;
                }
                assert_eq!(round.messages(ranks), messages);
            }
            assert!(values.iter().all(|&value| value == (1 << ranks) - 1), "{ranks} ranks");
        }
    }

    #[test]
    fn a_long_vector_is_sent_twice_less_one_share() {
        let sent: Bytes = rounds(16, Bytes(1 << 20)).iter().map(|round| round.bytes).sum();
        assert_eq!(sent, Bytes(2 * (1 << 20) * 15 / 16));
    }
}
