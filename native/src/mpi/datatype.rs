//! How values and lengths are described to MPI.

use std::ffi::c_int;

use ::mpi::ffi;
use bytemuck::Pod;

use super::call;
use crate::Error;

mod sealed {
    pub trait Sealed {
        fn datatype() -> ::mpi::ffi::MPI_Datatype;
    }
}

/// A type that MPI can reduce.
pub trait Number: Pod + sealed::Sealed {}

macro_rules! numbers {
    ($($number:ty => $name:ident),*) => {$(
        impl Number for $number {}

        impl sealed::Sealed for $number {
            fn datatype() -> ffi::MPI_Datatype {
                // SAFETY: the static is a constant.
                unsafe { ffi::$name }
            }
        }
    )*};
}

numbers!(u8 => RSMPI_UINT8_T, u64 => RSMPI_UINT64_T, f32 => RSMPI_FLOAT, f64 => RSMPI_DOUBLE);

pub(super) fn datatype_of<T: Number>() -> ffi::MPI_Datatype {
    T::datatype()
}

/// Calls `post` with a count and a datatype that together span exactly `bytes`.
///
/// A message beyond `largest_count` stays one message: one item of a type made of whole blocks and a rest.
#[inline]
pub(super) fn with_extent(
    bytes: usize,
    largest_count: usize,
    post: impl FnOnce(c_int, ffi::MPI_Datatype) -> Result<(), Error>,
) -> Result<(), Error> {
    let byte = datatype_of::<u8>();
    if bytes <= largest_count {
        return post(bytes as c_int, byte);
    }
    let block_bytes = largest_count.max(bytes.div_ceil(c_int::MAX as usize));
    let (blocks, rest) = (bytes / block_bytes, bytes % block_bytes);
    let lengths = [blocks as c_int, rest as c_int];
    let offsets = [0, (bytes - rest) as ffi::MPI_Aint];
    let (mut block, mut whole) = (byte, byte);
    // SAFETY: the three arrays have two entries each. A type may be freed while it is still in use.
    unsafe {
        call!(MPI_Type_contiguous(block_bytes as c_int, byte, &mut block))?;
        let types = [block, byte];
        call!(MPI_Type_create_struct(
            2,
            lengths.as_ptr(),
            offsets.as_ptr(),
            types.as_ptr(),
            &mut whole
        ))?;
        call!(MPI_Type_commit(&mut whole))?;
        post(1, whole)?;
        call!(MPI_Type_free(&mut whole))?;
        call!(MPI_Type_free(&mut block))
    }
}
