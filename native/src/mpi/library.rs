//! The MPI library's own collectives, at any size.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use halocast_plan::collective::LibraryCall;
use halocast_plan::units::{Bytes, Rank};

use super::datatype::Extent;
use super::{Combination, Communicator, call, library_version};
use crate::Error;

/// `MPI_IN_PLACE`, which is a macro that the bindings lack. These are the values of each family's mpi.h.
fn in_place() -> Result<*const c_void, Error> {
    const FAMILIES: [(&str, isize); 5] = [
        ("Open MPI", 1),
        ("Spectrum MPI", 1),
        ("MPICH", -1),
        ("MVAPICH", -1),
        ("Intel(R) MPI", -1),
    ];
    static ADDRESS: OnceLock<Option<isize>> = OnceLock::new();
    let address = ADDRESS.get_or_init(|| {
        let library = library_version().ok()?;
        FAMILIES.into_iter().find_map(|(name, address)| library.contains(name).then_some(address))
    });
    address.map(|address| std::ptr::without_provenance(address as usize)).ok_or(Error::NoInPlace)
}

/// The address `offset` bytes into `input` or, without one, `MPI_IN_PLACE`.
fn source(input: Option<*const u8>, offset: usize) -> Result<*const c_void, Error> {
    input.map_or_else(in_place, |start| Ok(start.wrapping_add(offset).cast()))
}

impl Communicator<'_> {
    /// Fails, on all ranks, with a library whose `MPI_IN_PLACE` is unknown.
    pub(crate) fn require_in_place(&self) -> Result<(), Error> {
        in_place().map(drop)
    }

    /// Makes `call`, in place if there is no `input`.
    ///
    /// # Safety
    /// `input` and `output` are what MPI's call needs on this rank, and do not overlap.
    pub(crate) unsafe fn call_library(
        &self,
        call: LibraryCall,
        combination: Combination,
        input: Option<*const u8>,
        output: *mut u8,
    ) -> Result<(), Error> {
        let (from, to, ranks) = (source(input, 0)?, output.cast(), self.handle);
        let extent = |bytes: Bytes| Extent::new(bytes.0 as usize, self.limits().largest_count);
        let values = |bytes: Bytes| bytes.0 as usize / combination.number.size();
        // SAFETY: the caller vouches for the arrays, and each extent lives until its call returns.
        unsafe {
            match call {
                LibraryCall::Barrier => self.barrier(),
                LibraryCall::Alltoall(block) => {
                    let Extent { count, datatype } = &extent(block)?;
                    call!(MPI_Alltoall(from, *count, *datatype, to, *count, *datatype, ranks))
                }
                LibraryCall::Allgather(block) => {
                    let Extent { count, datatype } = &extent(block)?;
                    call!(MPI_Allgather(from, *count, *datatype, to, *count, *datatype, ranks))
                }
                LibraryCall::Broadcast(vector, root) => {
                    let Extent { count, datatype } = &extent(vector)?;
                    call!(MPI_Bcast(to, *count, *datatype, root.0 as c_int, ranks))
                }
                // Libraries take equal addresses for a mistake, and empty arrays may well have them.
                LibraryCall::Allreduce(Bytes(0))
                | LibraryCall::Reduce(Bytes(0), _)
                | LibraryCall::ReduceScatter(Bytes(0))
                    if from == to.cast_const() =>
                {
                    let spare = 0u64;
                    self.call_library(call, combination, Some((&raw const spare).cast()), output)
                }
                LibraryCall::Allreduce(vector) => {
                    self.reduce_untyped(combination, input, output, values(vector), None)
                }
                LibraryCall::Reduce(vector, root) => {
                    self.reduce_untyped(combination, input, output, values(vector), Some(root))
                }
                // Libraries add up the counts of all ranks in an `int`.
                LibraryCall::ReduceScatter(block)
                    if values(block) * self.size() as usize > self.limits().largest_count =>
                {
                    (0..self.size()).map(Rank).try_for_each(|root| {
                        let part =
                            input.map(|start| start.wrapping_add(root.index() * block.0 as usize));
                        self.reduce_untyped(combination, part, output, values(block), Some(root))
                    })
                }
                LibraryCall::ReduceScatter(block) => {
                    let (count, datatype) = (values(block) as c_int, combination.number.datatype());
                    let operation = combination.reduction.operation();
                    call!(MPI_Reduce_scatter_block(from, to, count, datatype, operation, ranks))
                }
            }
        }
    }

    /// Reduces to `root` or to all ranks, in place if there is no `input`.
    ///
    /// # Safety
    /// `input` and, on a rank that gets the result, `output` each point to `length` values of the
    /// combination's type, and do not overlap.
    pub(super) unsafe fn reduce_untyped(
        &self,
        Combination { number, reduction }: Combination,
        input: Option<*const u8>,
        output: *mut u8,
        length: usize,
        root: Option<Rank>,
    ) -> Result<(), Error> {
        let (datatype, operation, ranks) = (number.datatype(), reduction.operation(), self.handle);
        let largest_count = self.limits().largest_count;
        // An empty vector still makes its one call, as the plan counts it.
        for start in (0..length.max(1)).step_by(largest_count) {
            let (count, offset) =
                ((length - start).min(largest_count) as c_int, start * number.size());
            let (from, to) = (source(input, offset)?, output.wrapping_add(offset).cast());
            // SAFETY: the caller vouches for `count` values from `start`.
            unsafe {
                match root.map(|root| root.0 as c_int) {
                    None => call!(MPI_Allreduce(from, to, count, datatype, operation, ranks))?,
                    Some(root) => {
                        call!(MPI_Reduce(from, to, count, datatype, operation, root, ranks))?
                    }
                }
            }
        }
        Ok(())
    }
}
