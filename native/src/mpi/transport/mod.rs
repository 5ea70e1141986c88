//! The calls that carry one hop's messages, one file each.

mod send_recv;

use std::ops::Range;

use halocast_plan::choices::Calls;
use halocast_plan::units::{Bytes, Node, Rank};

use super::{Communicator, WorkArray};
use crate::Error;

/// A part of an operation's payload, whichever calls carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A message from a rank.
    Receive(Rank, Bytes),
    /// A message to a rank.
    Send(Rank, Bytes),
    /// The vector of an allreduce.
    Allreduce(Bytes),
}

/// One rank's messages in one hop, as ranges of bytes of the work array. A range may be empty.
#[derive(Clone, Debug, Default)]
pub struct HopMessages {
    /// By ascending sender.
    pub receives: Vec<(Rank, Range<usize>)>,
    /// By ascending receiver. They lie before the receives.
    pub sends: Vec<(Rank, Range<usize>)>,
}

/// All that a transport is made from.
#[non_exhaustive]
pub struct Wiring<'a> {
    /// The ranks.
    pub communicator: &'a Communicator<'a>,
    /// This rank's node in the layout.
    pub node: Node,
    /// The hops, of which all ranks have equally many.
    pub hops: Vec<HopMessages>,
    /// The length of the work array.
    pub bytes: usize,
}

/// Moves the messages of one work array. All ranks start and wait for every hop, in turn.
pub trait Transport {
    /// Starts the messages of `hop`.
    ///
    /// # Safety
    /// The work array lives, and nothing else uses it, until [`Self::wait`] has succeeded.
    unsafe fn start(&mut self, hop: usize) -> Result<(), Error>;

    /// Returns when the messages of `hop` have arrived, and those that left may be overwritten.
    fn wait(&mut self, hop: usize) -> Result<(), Error>;
}

/// Makes a transport and its array, or fails on all ranks.
pub(super) fn on_host<'a>(
    wiring: &Wiring<'a>,
    calls: Calls,
) -> Result<(Box<dyn Transport + 'a>, WorkArray<'a>), Error> {
    let array = wiring
        .communicator
        .agree(WorkArray::on_heap(wiring.bytes))?;
    Ok((on_array(wiring, calls, &array)?, array))
}

/// Makes a transport for an array that exists, or fails on all ranks.
pub(super) fn on_array<'a>(
    wiring: &Wiring<'a>,
    calls: Calls,
    array: &WorkArray<'a>,
) -> Result<Box<dyn Transport + 'a>, Error> {
    if calls != Calls::SendRecv {
        return Err(Error::Mpi {
            call: "the set-up",
            reason: format!("{calls} is not built yet"),
        });
    }
    let transport = send_recv::SendRecv::new(wiring.communicator, &wiring.hops, array);
    Ok(Box::new(wiring.communicator.agree(transport)?))
}
