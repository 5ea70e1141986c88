//! The way in for a program that has started MPI itself.

use ::mpi::ffi;
use ::mpi::raw::AsRaw;
use halocast_plan::layout::Layout;

use super::{Communicator, Limits, Reduction, call};
use crate::Error;

/// Fails before `MPI_Init` and after `MPI_Finalize`, where other calls would end the process.
pub fn require_running() -> Result<(), Error> {
    let (mut started, mut ended) = (0, 0);
    // SAFETY: both calls are legal at any time.
    unsafe {
        call!(MPI_Initialized(&mut started))?;
        call!(MPI_Finalized(&mut ended))?;
    }
    match started != 0 && ended == 0 {
        true => Ok(()),
        false => Err(Error::NotRunning),
    }
}

impl<'session> Communicator<'session> {
    /// A duplicate of one of the `mpi` crate's communicators. Collective.
    pub fn duplicate(
        _running: &'session ::mpi::environment::Universe,
        communicator: &impl ::mpi::topology::Communicator,
    ) -> Result<Self, Error> {
        // SAFETY: the handle is live, and MPI runs until the universe is dropped.
        unsafe { Self::duplicate_raw(AsRaw::as_raw(communicator)) }
    }

    /// A duplicate of `handle`, which stays the caller's and keeps its error handler. Collective.
    ///
    /// # Safety
    /// `handle` is null or a live communicator. The result is used only on threads that may call MPI,
    /// and is dropped before `MPI_Finalize`.
    pub unsafe fn duplicate_raw(handle: ffi::MPI_Comm) -> Result<Self, Error> {
        require_running()?;
        let mut between_groups = 0;
        // SAFETY: MPI is running, and the caller vouches for the handle.
        unsafe {
            let mut own = ffi::RSMPI_COMM_NULL;
            if handle != own {
                call!(MPI_Comm_test_inter(handle, &mut between_groups))?;
            }
            if handle == own || between_groups != 0 {
                return Err(Error::NotIntracommunicator);
            }
            call!(MPI_Comm_dup(handle, &mut own))?;
            call!(MPI_Comm_set_errhandler(own, ffi::RSMPI_ERRORS_RETURN))?;
            Self::adopt(own, Limits::default())
        }
    }

    /// The handle, which becomes the caller's to free, with the error handler of `parent`.
    ///
    /// # Safety
    /// `parent` is a live communicator.
    pub unsafe fn hand_over(self, parent: ffi::MPI_Comm) -> Result<ffi::MPI_Comm, Error> {
        // SAFETY: both handles are live, and the reference to the handler is ours to free.
        unsafe {
            let mut handler = ffi::RSMPI_ERRORS_RETURN;
            call!(MPI_Comm_get_errhandler(parent, &mut handler))?;
            call!(MPI_Comm_set_errhandler(self.handle, handler))?;
            call!(MPI_Errhandler_free(&mut handler))?;
        }
        Ok(std::mem::ManuallyDrop::new(self).handle)
    }

    /// The layout in which the ranks that share memory form a node. Collective.
    pub fn layout_of_hosts(&self) -> Result<Layout, Error> {
        let rank = u64::from(self.rank().0);
        let [leader] = self.on_this_host()?.reduce(Reduction::Minimum, [rank])?;
        let leaders = self.gather_from_all(leader as u32)?;
        // A host's lowest rank leads it, and so comes before the others.
        let (mut places, mut sizes) = (Vec::<(usize, u32)>::new(), Vec::new());
        for leader in leaders {
            let node = places.get(leader as usize).map_or(sizes.len(), |at| at.0);
            sizes.resize(sizes.len().max(node + 1), 0);
            places.push((node, sizes[node]));
            sizes[node] += 1;
        }
        let per_node = sizes.iter().copied().fold(1, u32::max);
        let slot =
            |(node, position): (usize, u32)| (node * per_node as usize + position as usize) as u32;
        let slots = places.into_iter().map(slot).collect();
        Ok(Layout::new(sizes.len() as u32, per_node, slots)?)
    }
}
