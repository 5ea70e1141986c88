//! A work array with the transport that moves its messages.

use std::mem::ManuallyDrop;
use std::ops::Range;

use halocast_plan::choices::Calls;
use halocast_plan::plan::Memory;

use super::trail::Itinerary;
use super::transport::{self, HopMessages, Transport, Wiring};
use super::{Combination, Communicator, WorkArray};
use crate::Error;

/// Keeps Rust code from the array while any message is open.
pub(crate) struct Channel<'a> {
    communicator: &'a Communicator<'a>,
    /// In the order in which they are dropped.
    parts: ManuallyDrop<(Box<dyn Transport + 'a>, WorkArray<'a>)>,
    open: bool,
    itinerary: Itinerary,
}

impl<'a> Channel<'a> {
    /// Allocates the array in the way that suits the calls.
    pub(crate) fn on_host(wiring: &Wiring<'a>) -> Result<Self, Error> {
        let (transport, array) = transport::on_host(wiring)?;
        Ok(Self::new(wiring, transport, array))
    }

    /// Uses the caller's array. `nccl` makes the transport for [`Calls::Nccl`].
    pub(crate) fn on_device(
        wiring: &Wiring<'a>,
        array: WorkArray<'a>,
        nccl: impl FnOnce(&Wiring<'a>, &WorkArray<'a>) -> Result<Box<dyn Transport + 'a>, Error>,
    ) -> Result<Self, Error> {
        assert!(wiring.bytes <= array.bytes, "messages lie in their array");
        let transport = match wiring.calls {
            Calls::Nccl => wiring.communicator.agree(nccl(wiring, &array))?,
            _ => transport::on_array(wiring, &array)?,
        };
        Ok(Self::new(wiring, transport, array))
    }

    fn new(wiring: &Wiring<'a>, transport: Box<dyn Transport + 'a>, array: WorkArray<'a>) -> Self {
        Self {
            communicator: wiring.communicator,
            parts: ManuallyDrop::new((transport, array)),
            open: false,
            itinerary: Itinerary::new(|| wiring.hops.iter().map(HopMessages::peers).collect()),
        }
    }

    /// The array, or nothing of it if it is on a GPU.
    #[inline]
    pub(crate) fn on_host_mut(&mut self) -> Result<&mut [u8], Error> {
        let array = &self.parts.1;
        match array.memory {
            _ if self.open => Err(Error::Unfinished),
            // SAFETY: the array is ours, and no message is open.
            Memory::Host => Ok(unsafe { std::slice::from_raw_parts_mut(array.start, array.bytes) }),
            Memory::Device => Ok(&mut []),
        }
    }

    #[inline]
    pub(crate) fn start(&mut self, hop: usize) -> Result<(), Error> {
        if std::mem::replace(&mut self.open, true) {
            return Err(Error::Unfinished);
        }
        self.itinerary.starting(hop);
        // SAFETY: the array lives, and is out of reach, until `wait` succeeds.
        unsafe { self.parts.0.start(hop)? };
        self.itinerary.started();
        Ok(())
    }

    #[inline]
    pub(crate) fn wait(&mut self, hop: usize) -> Result<(), Error> {
        self.parts.0.wait(hop)?;
        self.itinerary.ended();
        self.open = false;
        Ok(())
    }

    /// Combines `place` over all ranks, into as many bytes straight after it.
    pub(crate) fn allreduce(
        &mut self,
        place: &Range<usize>,
        combination: Combination,
    ) -> Result<(), Error> {
        let array = &self.parts.1;
        assert!(!self.open && place.end + place.len() <= array.bytes);
        let [from, to] = [place.start, place.end].map(|at| array.start.wrapping_add(at));
        let length = place.len() / combination.number.size();
        // SAFETY: both vectors lie in the array, one after the other.
        unsafe { self.communicator.reduce_untyped(combination, from, to, length) }
    }
}

impl Drop for Channel<'_> {
    fn drop(&mut self) {
        // After a failure MPI may still use the memory. Freeing a window waits for all ranks, which
        // a rank that panics must not do.
        if !self.open && !std::thread::panicking() {
            // SAFETY: this is the last use.
            unsafe { ManuallyDrop::drop(&mut self.parts) };
        }
    }
}
