//! Exchanges whose messages follow from arithmetic: the parts of which collectives are made.
//!
//! A phase is a number of rounds. In each, a rank posts its receives, sends, waits for both, and then
//! makes its moves. The native back end and the checker follow the places; the simulator reads only the
//! sizes, and of a long or a dense phase only some.

use std::fmt::Debug;

use crate::table::Volume;
use crate::teams::Teams;
use crate::units::{Bytes, Rank};

/// One of a rank's arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// What the caller contributes. It is only read.
    Input,
    /// What the caller gets.
    Output,
    /// The schedule's own.
    Scratch,
}

/// A position in one of a rank's arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The array.
    pub buffer: Buffer,
    /// The distance from its start.
    pub offset: Bytes,
}

impl Place {
    /// The start of [`Buffer::Input`].
    pub const INPUT: Self = Self { buffer: Buffer::Input, offset: Bytes(0) };
    /// The start of [`Buffer::Output`].
    pub const OUTPUT: Self = Self { buffer: Buffer::Output, offset: Bytes(0) };
}

impl std::ops::Add<Bytes> for Place {
    type Output = Self;

    #[inline]
    fn add(self, distance: Bytes) -> Self {
        Self { offset: self.offset + distance, ..self }
    }
}

/// The order in which the messages of a round meet their receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// Any.
    Mixed,
    /// Each meets the first that is still open.
    InOrder,
    /// Each meets the last: a message's tag is its number, and the receives are posted last first.
    Reversed,
}

/// One end of a message. Two between the same ranks in one round pair up in their order.
///
/// A receive overlaps no other message of its round. The place of an empty one may be past its array's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The other end, which is never the rank itself.
    pub peer: Rank,
    /// Where the data is, or is to go.
    pub at: Place,
    /// Its size.
    pub bytes: Bytes,
}

/// Blocks that a rank copies, or reduces into others, within its own arrays.
#[derive(Clone, Copy)]
pub struct Move<'a> {
    /// Whether the source is combined with the target, and does not replace it.
    pub reduces: bool,
    /// The number of blocks.
    pub blocks: u64,
    /// The size of each.
    pub block: Bytes,
    /// The source and the target of a block. The simulator never asks.
    pub places: &'a dyn Fn(u64) -> (Place, Place),
}

impl Move<'_> {
    /// The bytes read and written.
    pub fn memory_traffic(&self) -> Bytes {
        self.block * self.blocks * if self.reduces { 3 } else { 2 }
    }
}

/// How the rounds of a phase resemble each other, which lets the fast engine simulate only some.
#[derive(Clone, Copy, Debug)]
pub enum Rhythm<'a> {
    /// No round has a message.
    Local,
    /// Each round is of its own kind, as in a tree. There are at most some hundreds.
    Distinct,
    /// Every round has the same peers and about the same sizes, as in a ring.
    Steady,
    /// The peers move on from round to round, as in a pairwise all-to-all.
    Shifting,
    /// One round, in which every rank sends to each other member of its team.
    Dense {
        /// The teams.
        teams: &'a Teams,
        /// The mean size of a message.
        bytes: Bytes,
    },
}

/// Some rounds of messages and moves. No method may take time that grows with the ranks, beyond that
/// of the visits which it makes.
pub trait Phase: Debug + Send + Sync {
    /// The number of rounds.
    fn rounds(&self) -> u32;

    /// How the rounds resemble each other.
    fn rhythm(&self) -> Rhythm<'_>;

    /// How the messages meet their receives.
    fn matching(&self) -> Matching {
        Matching::Mixed
    }

    /// The messages of all ranks in all rounds. This may take one pass over the ranks, or over the
    /// messages of a `Distinct` phase.
    fn volume(&self) -> Volume;

    /// Visits what `rank` sends in `round`, in the order of sending.
    fn for_each_send(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Transfer));

    /// Visits what `rank` receives in `round`, in the order of posting.
    fn for_each_receive(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Transfer));

    /// Visits what `rank` does once the messages of `round` have come and gone, in order.
    fn for_each_move(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Move<'_>));
}

/// The volume of `phase` among `ranks` ranks, by visiting every message.
pub fn listed_volume(phase: &dyn Phase, ranks: u32) -> Volume {
    let mut volume = Volume::default();
    for round in 0..phase.rounds() {
        for rank in (0..ranks).map(Rank) {
            phase.for_each_send(round, rank, &mut |send| {
                volume.messages += 1;
                volume.bytes += send.bytes;
            });
        }
    }
    volume
}
