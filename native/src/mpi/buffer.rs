//! Memory that MPI sends from and receives into.

use std::ffi::c_int;
use std::ops::Range;

use ::mpi::ffi;
use halocast_plan::units::{Bytes, Rank};

use super::datatype::{Number, with_extent};
use super::{Communicator, Reduction, call};
use crate::Error;

/// Both ends post the messages of a pair in the same order, so one tag serves every hop.
const TAG: c_int = 0;

/// Whether a message arrives or leaves.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    In,
    Out,
}

/// Something that was handed to MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A message from a rank.
    Receive(Rank, Bytes),
    /// A message to a rank.
    Send(Rank, Bytes),
    /// The vector of an allreduce.
    Allreduce(Bytes),
}

/// An array with its open messages. Rust code cannot reach the values while any is open.
pub(crate) struct Buffer<'a, T> {
    communicator: &'a Communicator<'a>,
    values: Vec<T>,
    open: Vec<ffi::MPI_Request>,
    /// What MPI has been handed since this was last cleared.
    pub(crate) transfers: Vec<Transfer>,
}

impl<'a, T: Number> Buffer<'a, T> {
    /// An array of zeros, whose pages take no memory until they are used.
    pub(crate) fn new(communicator: &'a Communicator<'a>, length: usize) -> Result<Self, Error> {
        let bytes = Bytes(length.saturating_mul(size_of::<T>()) as u64);
        Ok(Self {
            communicator,
            values: bytemuck::try_zeroed_vec(length).map_err(|()| Error::OutOfMemory(bytes))?,
            open: Vec::new(),
            transfers: Vec::new(),
        })
    }

    pub(crate) fn values(&mut self) -> Result<&mut [T], Error> {
        match self.open.is_empty() {
            true => Ok(&mut self.values),
            false => Err(Error::Unfinished),
        }
    }

    /// Starts a message between `place` and `peer`.
    #[inline]
    pub(crate) fn post(
        &mut self,
        direction: Direction,
        peer: Rank,
        place: &Range<usize>,
    ) -> Result<(), Error> {
        assert!(
            place.end <= self.values.len(),
            "a message lies in its buffer"
        );
        let start = self.values.as_mut_ptr().wrapping_add(place.start).cast();
        let bytes = place.len() * size_of::<T>();
        let (other, ranks) = (peer.0 as c_int, self.communicator.handle);
        with_extent(
            bytes,
            self.communicator.limits().largest_count,
            |count, kind| {
                // SAFETY: the extent lies in `values`, which lives, without references to it, until the
                // request completes. Any bytes make a valid `T`.
                unsafe {
                    let mut new = ffi::RSMPI_REQUEST_NULL;
                    let started = match direction {
                        Direction::In => {
                            call!(MPI_Irecv(start, count, kind, other, TAG, ranks, &mut new))
                        }
                        Direction::Out => {
                            call!(MPI_Isend(start, count, kind, other, TAG, ranks, &mut new))
                        }
                    };
                    self.open.push(new);
                    started
                }
            },
        )?;
        self.transfers.push(match direction {
            Direction::In => Transfer::Receive(peer, Bytes(bytes as u64)),
            Direction::Out => Transfer::Send(peer, Bytes(bytes as u64)),
        });
        Ok(())
    }

    pub(crate) fn wait(&mut self) -> Result<(), Error> {
        let (count, requests) = (self.open.len() as c_int, self.open.as_mut_ptr());
        // SAFETY: `requests` holds `count` requests.
        unsafe { call!(MPI_Waitall(count, requests, ffi::RSMPI_STATUSES_IGNORE))? };
        self.open.clear();
        Ok(())
    }

    /// Sums `place` over all ranks, into as many values straight after it.
    pub(crate) fn allreduce(&mut self, place: &Range<usize>) -> Result<(), Error> {
        let communicator = self.communicator;
        let (terms, sums) = self.values()?[place.start..].split_at_mut(place.len());
        communicator.reduce_into(Reduction::Sum, terms, sums)?;
        let bytes = Bytes(size_of_val(terms) as u64);
        self.transfers.push(Transfer::Allreduce(bytes));
        Ok(())
    }
}

impl<T> Drop for Buffer<'_, T> {
    fn drop(&mut self) {
        // After a failure MPI may still use the memory, and waiting for it could hang.
        if !self.open.is_empty() {
            std::mem::forget(std::mem::take(&mut self.values));
        }
    }
}
