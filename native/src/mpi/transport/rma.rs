//! `MPI_Put` into each receiver's work array, in epochs that only the hop's peers synchronise.
//!
//! A receiver opens its window with `MPI_Win_post` when it starts the hop, so no put can land on data
//! that an earlier operation still needs.
//!
//! MPICH 4.0 hangs if a post for the next hop reaches a rank that still waits for those of this one. So
//! on a route of several hops, a receiver posts only when its senders have said that they are there. A
//! window for each hop would need `MPI_Win_create`, with which MPICH 4.0 over UCX misplaces puts.

use std::ffi::c_int;
use std::rc::Rc;

use ::mpi::ffi;

use super::send_recv::{Post, SendRecv};
use super::window::Window;
use super::{HopMessages, Transport, Wiring, peers};
use crate::Error;
use crate::mpi::{Communicator, WorkArray, call};

/// No promise about the epoch.
pub(super) const NO_ASSERTION: c_int = 0;

pub(super) struct Group(pub(super) ffi::MPI_Group);

impl Group {
    /// Nothing for no ranks, since an epoch without peers can be left out.
    pub(super) fn of(
        communicator: &Communicator<'_>,
        ranks: &[c_int],
    ) -> Result<Option<Self>, Error> {
        if ranks.is_empty() {
            return Ok(None);
        }
        // SAFETY: `ranks` has the length given, and both groups are new handles.
        unsafe {
            let (mut all, mut some) = (ffi::RSMPI_GROUP_NULL, ffi::RSMPI_GROUP_NULL);
            call!(MPI_Comm_group(communicator.handle, &mut all))?;
            let all = Self(all);
            call!(MPI_Group_incl(all.0, ranks.len() as c_int, ranks.as_ptr(), &mut some))?;
            Ok(Some(Self(some)))
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { ffi::MPI_Group_free(&mut self.0) };
    }
}

struct Hop {
    senders: Option<Group>,
    receivers: Option<Group>,
    /// Each with its displacement in the receiver's window.
    puts: Vec<(Post, ffi::MPI_Aint)>,
}

pub(super) struct Rma<'a> {
    /// An empty message ahead of each put, where there are several hops.
    announcements: Option<SendRecv<'a>>,
    window: Rc<Window>,
    hops: Vec<Hop>,
}

impl<'a> Rma<'a> {
    /// `window` holds `array`. Fails on all ranks or on none.
    pub(super) fn new(
        wiring: &Wiring<'a>,
        window: Rc<Window>,
        array: &WorkArray<'_>,
    ) -> Result<Self, Error> {
        let (communicator, first) = (wiring.communicator, window.displacement(array.start));
        let hop = |HopMessages { receives, sends }: &HopMessages| {
            let places =
                receives.iter().map(|(from, place)| (*from, vec![first + place.start as u64]));
            let targets = communicator.exchange_sparse(places.collect())?;
            let targets = targets.iter().map(|(_, target)| target[0] as ffi::MPI_Aint);
            wiring.agree(Post::each(communicator, sends, array).and_then(|puts| {
                Ok(Hop {
                    senders: Group::of(communicator, &peers(receives))?,
                    receivers: Group::of(communicator, &peers(sends))?,
                    puts: puts.into_iter().zip(targets).collect(),
                })
            }))
        };
        let hops = wiring.hops.iter().map(hop).collect::<Result<_, _>>()?;
        let mut empty = wiring.hops.clone();
        for HopMessages { receives, sends } in &mut empty {
            receives.iter_mut().chain(sends).for_each(|(_, place)| *place = 0..0);
        }
        let announcements = wiring.agree(SendRecv::new(communicator, &empty, array))?;
        let announcements = (empty.len() > 1).then_some(announcements);
        Ok(Self { announcements, window, hops })
    }
}

impl Transport for Rma<'_> {
    unsafe fn start(&mut self, hop: usize) -> Result<(), Error> {
        if let Some(announcements) = &mut self.announcements {
            // SAFETY: empty messages touch no memory.
            unsafe { announcements.start(hop)? };
            announcements.wait(hop)?;
        }
        let (hop, window) = (&self.hops[hop], self.window.handle);
        // SAFETY: each put goes from this rank's work array, for which the caller vouches, to the
        // place that its receiver named. `MPI_Win_start` may wait for posts, so the post comes first.
        unsafe {
            if let Some(senders) = &hop.senders {
                call!(MPI_Win_post(senders.0, NO_ASSERTION, window))?;
            }
            if let Some(receivers) = &hop.receivers {
                call!(MPI_Win_start(receivers.0, NO_ASSERTION, window))?;
            }
            for (Post { start, extent, peer, .. }, target) in &hop.puts {
                let (count, kind) = (extent.count, extent.datatype);
                call!(MPI_Put(*start, count, kind, *peer, *target, count, kind, window))?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, hop: usize) -> Result<(), Error> {
        let (hop, window) = (&self.hops[hop], self.window.handle);
        // SAFETY: these end the epochs that `start` began.
        unsafe {
            if hop.receivers.is_some() {
                call!(MPI_Win_complete(window))?;
            }
            if hop.senders.is_some() {
                call!(MPI_Win_wait(window))?;
            }
        }
        Ok(())
    }
}
