//! The ways in which the blocks of a vector spread through a team.
//!
//! Member `i` of `n` owns block `i`. A flow brings each block to a member at most once, so it can also
//! run backwards: a scatter then becomes a gather, and an allgather a reduce-scatter.

/// A way to spread blocks. In a round, a member sends at most one message and receives at most one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// A scatter from member 0, to the farthest first.
    Binomial,
    /// An allgather in which each block goes round.
    Ring,
    /// An allgather in which each member sends its own block to each other in turn.
    Pairwise,
    /// An allgather among a power of two, which swap all they have at doubling distances.
    Doubling,
    /// An allgather in which each sends all it has back by doubling distances (Bruck et al., 1997).
    Bruck,
    /// An allgather among an even number, which swap two blocks with the left and the right in turn
    /// (Chen et al., 2005).
    NeighborExchange,
}

/// Consecutive blocks, which may go on from the last to the first.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub(super) first: u32,
    pub(super) count: u32,
}

/// `index`, which is below twice `members`, brought below `members`.
#[inline]
fn wrapped(index: u32, members: u32) -> u32 {
    if index >= members { index - members } else { index }
}

impl Flow {
    #[inline]
    pub(super) fn rounds(self, members: u32) -> u32 {
        match self {
            Self::Ring | Self::Pairwise => members.saturating_sub(1),
            Self::NeighborExchange => members / 2,
            _ => members.next_power_of_two().ilog2(),
        }
    }

    /// The member to which `index` sends in `round`, or with `sends` false from which it receives.
    #[inline]
    pub(super) fn peer(self, members: u32, round: u32, index: u32, sends: bool) -> Option<u32> {
        let step = |distance, up: bool| {
            Some(wrapped(index + if up { distance } else { members - distance }, members))
        };
        match self {
            Self::Ring => step(1, sends),
            Self::Pairwise => step(round + 1, sends),
            Self::Bruck => step(1 << round, !sends),
            Self::Doubling => Some(index ^ (1 << round)),
            Self::NeighborExchange => step(1, (index + round).is_multiple_of(2)),
            Self::Binomial => {
                let distance = members.next_power_of_two() >> (round + 1);
                let takes_part = index & (2 * distance - 1) == if sends { 0 } else { distance };
                Some(index ^ distance).filter(|&peer| takes_part && peer < members)
            }
        }
    }

    /// What `sender` sends in `round`.
    #[inline]
    pub(super) fn blocks(self, members: u32, round: u32, sender: u32) -> Blocks {
        let (first, count) = match self {
            Self::Ring => (wrapped(sender + members - round, members), 1),
            Self::Pairwise => (sender, 1),
            Self::Bruck => (sender, (members - (1 << round)).min(1 << round)),
            Self::Doubling => (sender >> round << round, 1 << round),
            Self::NeighborExchange if round == 0 => (sender, 1),
            Self::NeighborExchange => {
                // It passes on the two blocks that it got last, which came against its direction now.
                let (own, away) = (sender & !1, round & !1);
                let sends_up = (sender + round).is_multiple_of(2);
                (wrapped(if sends_up { own + members - away } else { own + away }, members), 2)
            }
            Self::Binomial => {
                let distance = members.next_power_of_two() >> (round + 1);
                (sender + distance, distance.min(members - sender - distance))
            }
        };
        Blocks { first, count }
    }
}
