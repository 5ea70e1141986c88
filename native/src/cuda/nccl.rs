//! `ncclSend` and `ncclRecv`, queued on the GPU's stream.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclUniqueId};

use super::error::agree;
use super::nccl_library::Functions;
use super::{CudaError, Gpu};
use crate::Error;
use crate::mpi::{Communicator, HopMessages, Reduction, Transport, Wiring, WorkArray};

macro_rules! call {
    ($nccl:ident.$function:ident($($argument:expr),* $(,)?)) => {
        $nccl.check(stringify!($function), ($nccl.$function)($($argument),*))
    };
}

/// The ranks of an MPI communicator, as NCCL knows them. Each needs a GPU of its own.
pub(super) struct Clique<'a> {
    gpu: &'a Gpu,
    nccl: &'static Functions,
    handle: ncclComm_t,
}

impl<'a> Clique<'a> {
    pub(super) fn new(communicator: &Communicator<'_>, gpu: &'a Gpu) -> Result<Self, Error> {
        let (rank, ranks) = (communicator.rank().0 as c_int, communicator.size() as c_int);
        // NCCL waits for every rank, so all must be ready before any calls it.
        let nccl = agree(communicator, Functions::load())?;
        let own = agree(communicator, gpu.bind().and_then(|()| unique_id(nccl, rank == 0)))?;
        let shared: [u8; 128] =
            communicator.reduce(Reduction::Sum, bytemuck::cast(own.internal))?;
        let internal = bytemuck::cast(shared);
        let (id, mut handle) = (ncclUniqueId { internal }, null_mut());
        // SAFETY: the context is current.
        let joined = unsafe { call!(nccl.ncclCommInitRank(&mut handle, ranks, id, rank)) };
        // If another rank failed, destroying this one's communicator could wait for it.
        agree(communicator, joined).map(|()| Self { gpu, nccl, handle })
    }

    /// Queues one hop's messages, which leave from one array and arrive in another, or the same.
    ///
    /// # Safety
    /// They lie in the arrays, which only the stream's own work uses.
    pub(super) unsafe fn queue(
        &self,
        messages: &HopMessages,
        [from, to]: [*mut u8; 2],
    ) -> Result<(), CudaError> {
        let Clique { gpu, nccl, handle } = *self;
        let (ranks, stream) = (handle, gpu.stream);
        let (HopMessages { receives, sends }, byte) = (messages, ncclDataType_t::ncclUint8);
        let receives = receives.iter().map(|message| (message, false));
        let all = receives.chain(sends.iter().map(|message| (message, true)));
        // Both ends know that a message is empty, and NCCL's versions differ in what they do with one.
        let mut messages = all.filter(|((_, place), _)| !place.is_empty());
        // SAFETY: the caller vouches for each range.
        unsafe {
            call!(nccl.ncclGroupStart())?;
            let posted = messages.try_for_each(|((peer, place), outgoing)| {
                let (start, peer) = (
                    if outgoing { from } else { to }.wrapping_add(place.start).cast(),
                    peer.0 as c_int,
                );
                match outgoing {
                    true => call!(nccl.ncclSend(start, place.len(), byte, peer, ranks, stream)),
                    false => call!(nccl.ncclRecv(start, place.len(), byte, peer, ranks, stream)),
                }
            });
            posted.and(call!(nccl.ncclGroupEnd()))
        }
    }
}

/// The id is all zeros unless this rank is to `draw` it.
fn unique_id(nccl: &Functions, draw: bool) -> Result<ncclUniqueId, CudaError> {
    let mut id = ncclUniqueId { internal: [0; 128] };
    if draw {
        // SAFETY: the call writes one id.
        unsafe { call!(nccl.ncclGetUniqueId(&mut id))? };
    }
    Ok(id)
}

impl Drop for Clique<'_> {
    fn drop(&mut self) {
        if self.gpu.synchronize().is_ok() {
            // SAFETY: the handle is ours, and idle.
            unsafe { (self.nccl.ncclCommDestroy)(self.handle) };
        }
    }
}

pub(super) struct Nccl<'a> {
    clique: Rc<Clique<'a>>,
    hops: Vec<HopMessages>,
    work: *mut u8,
}

impl<'a> Nccl<'a> {
    pub(super) fn new(clique: Rc<Clique<'a>>, wiring: &Wiring<'_>, array: &WorkArray<'_>) -> Self {
        Self { clique, hops: wiring.hops.clone(), work: array.start() }
    }
}

impl Transport for Nccl<'_> {
    unsafe fn start(&mut self, hop: usize) -> Result<(), Error> {
        // SAFETY: the caller vouches for the work array.
        Ok(unsafe { self.clique.queue(&self.hops[hop], [self.work; 2]) }?)
    }

    /// Whatever uses the messages is queued on the same stream, behind them.
    fn wait(&mut self, _: usize) -> Result<(), Error> {
        Ok(())
    }
}
