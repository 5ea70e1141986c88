//! `MPI_Ineighbor_alltoallv` on a distributed graph for each hop.

use std::ffi::c_int;

use ::mpi::ffi;

use super::send_recv::{null_requests, wait_for_all};
use super::sides::{Peers, Sides, all_to_all};
use super::{HopMessages, Transport, Wiring, peers};
use crate::Error;
use crate::mpi::datatype::datatype_of;
use crate::mpi::{Communicator, WorkArray, call};

struct Hop<'a> {
    graph: Communicator<'a>,
    sides: Sides,
    /// The offsets of the `w` form, which has a type of its own for them.
    zeros: Vec<ffi::MPI_Aint>,
}

pub(super) struct Neighbor<'a> {
    hops: Vec<Hop<'a>>,
    request: Vec<ffi::MPI_Request>,
}

impl<'a> Neighbor<'a> {
    /// Fails on all ranks or on none.
    pub(super) fn new(wiring: &Wiring<'a>, array: &WorkArray<'_>) -> Result<Self, Error> {
        let hop = |hop: &HopMessages| {
            Ok(Hop {
                graph: graph(wiring, hop)?,
                sides: Sides::new(wiring, hop, Peers::Neighbors, array)?,
                zeros: vec![0; hop.sends.len().max(hop.receives.len()) + 1],
            })
        };
        Ok(Self {
            hops: wiring.hops.iter().map(hop).collect::<Result<_, Error>>()?,
            request: null_requests(1),
        })
    }
}

/// The adjacent constructor keeps the order of the peers, which is then that of the call's entries.
fn graph<'a>(wiring: &Wiring<'a>, hop: &HopMessages) -> Result<Communicator<'a>, Error> {
    const KEEP_RANKS: c_int = 0;
    let (senders, receivers) = (peers(&hop.receives), peers(&hop.sends));
    // SAFETY: each list has the length given. The result is a new handle, in the same session.
    unsafe {
        let (unweighted, mut handle) = (ffi::RSMPI_UNWEIGHTED(), ffi::RSMPI_COMM_NULL);
        wiring.agree(call!(MPI_Dist_graph_create_adjacent(
            wiring.communicator.handle,
            senders.len() as c_int,
            senders.as_ptr(),
            unweighted,
            receivers.len() as c_int,
            receivers.as_ptr(),
            unweighted,
            ffi::RSMPI_INFO_NULL,
            KEEP_RANKS,
            &mut handle
        )))?;
        Communicator::adopt(handle, wiring.communicator.limits())
    }
}

impl Transport for Neighbor<'_> {
    unsafe fn start(&mut self, hop: usize) -> Result<(), Error> {
        let Hop {
            graph,
            sides,
            zeros,
        } = &self.hops[hop];
        let (request, byte) = (&mut self.request[0], datatype_of::<u8>());
        // SAFETY: the arrays have an entry for each peer, stay unchanged until the wait, and describe
        // parts of the work array, for which the caller vouches.
        unsafe {
            match sides.wide {
                false => all_to_all!(MPI_Ineighbor_alltoallv(
                    sides,
                    |side| (side.offsets, byte),
                    graph.handle,
                    request
                )),
                true => all_to_all!(MPI_Ineighbor_alltoallw(
                    sides,
                    |side| (zeros, side.datatypes.as_ptr()),
                    graph.handle,
                    request
                )),
            }
        }
    }

    fn wait(&mut self, _hop: usize) -> Result<(), Error> {
        wait_for_all(&mut self.request)
    }
}
