//! Plain messages of fixed sizes.

use std::ops::Range;

use halocast_plan::relay::Bundle;
use halocast_plan::units::{Bytes, Rank};
use halocast_plan::workload::{MAX_BYTES, Outline};

use crate::Error;
use crate::executor::{Executor, Method, Routing};
use crate::mpi::{Combination, Communicator, Reduction, Transfer};

/// An exchange of messages, set up once and run many times. It owns the messages' memory.
pub struct Traffic<'a> {
    executor: Executor<'a>,
    outgoing: Vec<(Rank, Range<usize>)>,
    incoming: Vec<(Rank, Range<usize>)>,
}

impl<'a> Traffic<'a> {
    /// Sets up from the receiver and size of each of this rank's messages. Receivers need not know.
    pub fn new(
        communicator: &'a Communicator<'a>,
        sends: &[(Rank, Bytes)],
        method: Method<'_>,
    ) -> Result<Self, Error> {
        let mut outgoing = communicator.agree(lay_out(communicator, sends))?;
        let sender = u64::from(communicator.rank().0);
        let bundle = |(to, place): &(Rank, Range<usize>)| Bundle {
            key: sender << 32 | u64::from(to.0),
            words: place.len(),
            destinations: vec![*to],
        };
        let bundles = outgoing.iter().map(bundle).collect();
        let routing = Routing::new(communicator, method, Outline::Traffic, bundles)?;
        let executor =
            Executor::on_host(&routing, method.choices.calls, method.choices.buffers, 1)?;
        if method.choices.buffers.on_gpu() {
            return Err(Error::Buffers(method.choices.buffers));
        }
        let incoming = match routing.program.hops.first() {
            Some(hop) if Outline::Traffic.sends_in_place(method.choices.algorithm) => {
                outgoing.clone_from(&hop.sends);
                hop.receives.clone()
            }
            _ => {
                let delivered = routing.program.delivered.iter();
                delivered.map(|(key, place)| (Rank((key >> 32) as u32), place.clone())).collect()
            }
        };
        Ok(Self { executor, outgoing, incoming })
    }

    /// Lets `write` fill each outgoing message, by ascending receiver.
    pub fn write(&mut self, mut write: impl FnMut(Rank, &mut [u8])) -> Result<(), Error> {
        let work = self.executor.work()?;
        for (to, place) in &self.outgoing {
            write(*to, &mut work[place.clone()]);
        }
        Ok(())
    }

    /// Delivers the messages of all ranks.
    pub fn exchange(&mut self) -> Result<(), Error> {
        // Each message has one origin and lives in the work array, so nothing is added or gathered.
        let copies = Combination::of::<u8>(Reduction::Sum);
        self.executor.run(copies, |_, _| Ok(()))
    }

    /// The messages that the last exchange brought, by ascending sender.
    pub fn read(&mut self) -> Result<impl Iterator<Item = (Rank, &[u8])>, Error> {
        let work = &*self.executor.work()?;
        Ok(self.incoming.iter().map(|(from, place)| (*from, &work[place.clone()])))
    }

    /// The memory that this rank's messages will take.
    pub fn buffer_space(&self) -> Bytes {
        self.executor.buffer_space()
    }

    /// What this rank hands to MPI in one exchange, in order.
    pub fn transfers(&self) -> &[Transfer] {
        self.executor.transfers()
    }
}

/// Puts the messages one after another, by ascending receiver.
fn lay_out(
    communicator: &Communicator<'_>,
    sends: &[(Rank, Bytes)],
) -> Result<Vec<(Rank, Range<usize>)>, Error> {
    let mut sends = sends.to_vec();
    sends.sort_unstable();
    let (mut places, mut total) = (Vec::new(), Bytes(0));
    for (to, bytes) in sends {
        let repeated = places.last().is_some_and(|(last, _)| *last == to);
        if repeated || to == communicator.rank() || to.0 >= communicator.size() {
            return Err(Error::Receiver(to));
        }
        let end = Bytes(total.0.saturating_add(bytes.0));
        if end > MAX_BYTES {
            return Err(Error::OutOfMemory(end));
        }
        places.push((to, total.0 as usize..end.0 as usize));
        total = end;
    }
    Ok(places)
}
