//! How lengths are described to MPI.

use std::ffi::c_int;

use ::mpi::ffi;

use super::{Number, call};
use crate::Error;

pub(super) fn datatype_of<T: Number>() -> ffi::MPI_Datatype {
    T::TYPE.datatype()
}

/// A count and a datatype that together span a number of bytes.
pub(super) struct Extent {
    pub(super) count: c_int,
    pub(super) datatype: ffi::MPI_Datatype,
}

impl Extent {
    /// A message beyond `largest_count` stays one message: one item of a type made of whole blocks
    /// and a rest.
    pub(super) fn new(bytes: usize, largest_count: usize) -> Result<Self, Error> {
        let byte = datatype_of::<u8>();
        if bytes <= largest_count {
            return Ok(Self { count: bytes as c_int, datatype: byte });
        }
        Self::at(0, bytes, largest_count)
    }

    /// One item of a type that covers `bytes` bytes from `offset`, however large either is.
    pub(super) fn at(offset: usize, bytes: usize, largest_count: usize) -> Result<Self, Error> {
        let byte = datatype_of::<u8>();
        let block_bytes = largest_count.max(bytes.div_ceil(c_int::MAX as usize));
        let (blocks, rest) = (bytes / block_bytes, bytes % block_bytes);
        let lengths = [blocks as c_int, rest as c_int];
        let offsets = [offset, offset + bytes - rest].map(|at| at as ffi::MPI_Aint);
        let (mut block, mut datatype) = (byte, byte);
        // SAFETY: the three arrays have two entries each. A type outlives those it was made from.
        unsafe {
            call!(MPI_Type_contiguous(block_bytes as c_int, byte, &mut block))?;
            let types = [block, byte];
            let (lengths, offsets, types) = (lengths.as_ptr(), offsets.as_ptr(), types.as_ptr());
            call!(MPI_Type_create_struct(2, lengths, offsets, types, &mut datatype))?;
            call!(MPI_Type_commit(&mut datatype))?;
            call!(MPI_Type_free(&mut block))?;
        }
        Ok(Self { count: 1, datatype })
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        if self.datatype != datatype_of::<u8>() {
            // SAFETY: the type is ours, and may be freed while a message still uses it.
            unsafe { ffi::MPI_Type_free(&mut self.datatype) };
        }
    }
}

/// Calls `post` with a count and a datatype that together span exactly `bytes`.
pub(super) fn with_extent(
    bytes: usize,
    largest_count: usize,
    post: impl FnOnce(c_int, ffi::MPI_Datatype) -> Result<(), Error>,
) -> Result<(), Error> {
    let extent = Extent::new(bytes, largest_count)?;
    post(extent.count, extent.datatype)
}
