//! Discovery: how a rank learns who has records for it, and how many.
//!
//! Every way carries one more bit, the alarm, from any rank to all. So ranks agree on a failure, or on
//! enlarging a window, without a message of their own.

mod dense;
mod neighbors;
mod sparse;
mod window;

use halocast_plan::choices::Discovery;
use halocast_plan::layout::Layout;
use halocast_plan::units::Rank;

pub(crate) use neighbors::Standing;

use crate::Error;
use crate::mpi::Communicator;

/// The most records in a parcel, and in all parcels of one rank.
pub(crate) const MAX_RECORDS: u32 = (1 << COUNT_BITS) - 1;
const COUNT_BITS: u32 = 31;
const ALARM: u64 = 1 << 63;

/// Consecutive records of an outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parcel {
    /// The rank at the other end.
    pub(crate) peer: Rank,
    /// Where they start in the sender's outbox.
    pub(crate) first: u32,
    /// From 1 to [`MAX_RECORDS`].
    pub(crate) count: u32,
}

impl Parcel {
    /// What the receiver is told. It leaves room for [`ALARM`].
    fn word(self) -> u64 {
        u64::from(self.first) << COUNT_BITS | u64::from(self.count)
    }
}

/// What a rank tells the others before a hop.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub(crate) hop: usize,
    /// By ascending receiver.
    pub(crate) sends: &'a [Parcel],
    /// Whether a record of this rank will leave the ways of the standing peers, in any hop.
    pub(crate) strays: bool,
    pub(crate) alarm: bool,
}

/// What it hears.
#[derive(Default)]
pub(crate) struct Answer {
    /// By ascending sender. They are right even under an alarm.
    pub(crate) receives: Vec<Parcel>,
    /// Whether any rank has raised it.
    pub(crate) alarm: bool,
}

impl Answer {
    #[inline]
    fn hear(&mut self, peer: Rank, word: u64) {
        let (first, count) = ((word >> COUNT_BITS) as u32, word as u32 & MAX_RECORDS);
        self.alarm |= word & ALARM != 0;
        if count > 0 {
            self.receives.push(Parcel { peer, first, count });
        }
    }
}

/// One way of discovery. All ranks take it for every hop, in turn.
pub(crate) trait Census {
    /// Adds what the others offer to `answer`, in any order.
    fn take(&mut self, offer: Offer<'_>, answer: &mut Answer) -> Result<(), Error>;

    /// Whether `hop` carries the alarm, and so ends on no rank before it has begun on all.
    fn reaches_all(&self, _hop: usize) -> bool {
        true
    }

    /// Replaces `answer` with what the others offer.
    fn ask(&mut self, offer: Offer<'_>, answer: &mut Answer) -> Result<(), Error> {
        answer.receives.clear();
        answer.alarm = offer.alarm;
        self.take(offer, answer)?;
        answer.receives.sort_unstable_by_key(|parcel| parcel.peer);
        Ok(())
    }
}

/// Sets up `discovery`, or fails on all ranks. With `always_guarded`, every hop reaches all ranks.
pub(crate) fn census<'a>(
    communicator: &'a Communicator<'a>,
    discovery: Discovery,
    layout: &Layout,
    standing: &[Standing],
    always_guarded: bool,
) -> Result<Box<dyn Census + 'a>, Error> {
    Ok(match discovery {
        // One rank has no hops, and some libraries cannot make it a window.
        _ if communicator.size() == 1 => Box::new(sparse::Nbx(communicator)),
        Discovery::Neighbor => {
            Box::new(neighbors::Neighbors::new(communicator, standing, always_guarded))
        }
        Discovery::Dense => Box::new(neighbors::Everyone::new(communicator)),
        Discovery::Alltoall => Box::new(dense::Alltoall::new(communicator)),
        Discovery::ReduceScatter => Box::new(dense::ReduceScatter::new(communicator)),
        Discovery::Rma => Box::new(window::Fences::new(communicator, layout)?),
        Discovery::Nbx => Box::new(sparse::Nbx(communicator)),
        Discovery::NodeAwareNbx => Box::new(sparse::NodeAwareNbx::new(communicator, layout)?),
    })
}

/// Writes a word for each rank, even for those that get nothing.
fn word_for_each_rank(offer: Offer<'_>, words: &mut [u64]) {
    words.fill(if offer.alarm { ALARM } else { 0 });
    offer.sends.iter().for_each(|parcel| words[parcel.peer.index()] |= parcel.word());
}
