//! `MPI_Irecv`, `MPI_Isend` and `MPI_Waitall`.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use ::mpi::ffi;
use halocast_plan::units::Rank;

use super::{HopMessages, Transport};
use crate::Error;
use crate::mpi::datatype::Extent;
use crate::mpi::{Communicator, WorkArray, call};

/// Both ends post the messages of a pair in the same order, so one tag serves every hop.
pub(super) const TAG: c_int = 0;

/// The arguments of one send or receive.
pub(super) struct Post {
    pub(super) start: *mut c_void,
    pub(super) extent: Extent,
    pub(super) peer: c_int,
}

impl Post {
    pub(super) fn each(
        communicator: &Communicator<'_>,
        messages: &[(Rank, Range<usize>)],
        array: &WorkArray<'_>,
    ) -> Result<Vec<Self>, Error> {
        let post = |(peer, place): &(Rank, Range<usize>)| {
            Ok(Self {
                start: array.start.wrapping_add(place.start).cast(),
                extent: Extent::new(place.len(), communicator.limits().largest_count)?,
                peer: peer.0 as c_int,
            })
        };
        messages.iter().map(post).collect()
    }
}

/// Calls an MPI function that takes a buffer, a peer, a tag and a communicator, and gives a request.
macro_rules! post {
    ($function:ident($post:expr, $communicator:expr, $request:expr)) => {{
        let Post { start, extent, peer } = $post;
        let (count, datatype) = (extent.count, extent.datatype);
        call!($function(*start, count, datatype, *peer, TAG, $communicator, $request))
    }};
}

pub(super) use post;

pub(super) fn null_requests(count: usize) -> Vec<ffi::MPI_Request> {
    // SAFETY: the static is a constant.
    vec![unsafe { ffi::RSMPI_REQUEST_NULL }; count]
}

#[inline]
pub(super) fn wait_for_all(requests: &mut [ffi::MPI_Request]) -> Result<(), Error> {
    if requests.is_empty() {
        return Ok(());
    }
    let (count, first) = (requests.len() as c_int, requests.as_mut_ptr());
    // SAFETY: `first` points to `count` requests.
    unsafe { call!(MPI_Waitall(count, first, ffi::RSMPI_STATUSES_IGNORE)) }
}

struct Hop {
    receives: Vec<Post>,
    sends: Vec<Post>,
    requests: Vec<ffi::MPI_Request>,
}

pub(super) struct SendRecv<'a> {
    communicator: &'a Communicator<'a>,
    hops: Vec<Hop>,
}

impl<'a> SendRecv<'a> {
    pub(super) fn new(
        communicator: &'a Communicator<'a>,
        hops: &[HopMessages],
        array: &WorkArray<'_>,
    ) -> Result<Self, Error> {
        let hop = |HopMessages { receives, sends }: &HopMessages| {
            Ok(Hop {
                receives: Post::each(communicator, receives, array)?,
                sends: Post::each(communicator, sends, array)?,
                requests: null_requests(receives.len() + sends.len()),
            })
        };
        let hops = hops.iter().map(hop).collect::<Result<_, Error>>()?;
        Ok(Self { communicator, hops })
    }
}

impl Transport for SendRecv<'_> {
    unsafe fn start(&mut self, hop: usize) -> Result<(), Error> {
        let (hop, ranks) = (&mut self.hops[hop], self.communicator.handle);
        let (incoming, outgoing) = hop.requests.split_at_mut(hop.receives.len());
        // SAFETY: each extent lies in the work array, for which the caller vouches.
        unsafe {
            for (receive, request) in hop.receives.iter().zip(incoming) {
                post!(MPI_Irecv(receive, ranks, request))?;
            }
            for (send, request) in hop.sends.iter().zip(outgoing) {
                post!(MPI_Isend(send, ranks, request))?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, hop: usize) -> Result<(), Error> {
        wait_for_all(&mut self.hops[hop].requests)
    }
}
