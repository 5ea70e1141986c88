//! `ncclSend` and `ncclRecv`, queued on the GPU's stream.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::nccl::sys::{self, ncclComm_t, ncclDataType_t, ncclResult_t, ncclUniqueId};

use super::error::agree;
use super::{CudaError, Gpu};
use crate::Error;
use crate::mpi::{Communicator, HopMessages, Reduction, Transport, Wiring, WorkArray};

/// 2.13.0, the first with `ncclGetLastError`.
const OLDEST_VERSION: c_int = 21300;

macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        check(stringify!($function), sys::$function($($argument),*))
    };
}

fn check(call: &'static str, code: ncclResult_t) -> Result<(), CudaError> {
    if code == ncclResult_t::ncclSuccess {
        return Ok(());
    }
    // SAFETY: both return NCCL's own text, and the last error belongs to no communicator.
    let [kind, detail] = unsafe {
        [
            sys::ncclGetErrorString(code),
            sys::ncclGetLastError(null_mut()),
        ]
        .map(|text| CStr::from_ptr(text).to_string_lossy())
    };
    let reason = format!("{kind}. {detail}");
    Err(CudaError::Call { call, reason })
}

/// The ranks of an MPI communicator, as NCCL knows them. Each needs a GPU of its own.
pub(super) struct Clique<'a> {
    gpu: &'a Gpu,
    handle: ncclComm_t,
}

impl<'a> Clique<'a> {
    pub(super) fn new(communicator: &Communicator<'_>, gpu: &'a Gpu) -> Result<Self, Error> {
        let (rank, ranks) = (communicator.rank().0 as c_int, communicator.size() as c_int);
        // NCCL waits for every rank, so all must be ready before any calls it.
        let own = agree(communicator, gpu.bind().and_then(|()| unique_id(rank == 0)))?;
        let shared: [u8; 128] =
            communicator.reduce(Reduction::Sum, bytemuck::cast(own.internal))?;
        let internal = bytemuck::cast(shared);
        let (id, mut handle) = (ncclUniqueId { internal }, null_mut());
        // SAFETY: the library is there, and the context is current.
        let joined = unsafe { call!(ncclCommInitRank(&mut handle, ranks, id, rank)) };
        // If another rank failed, destroying this one's communicator could wait for it.
        agree(communicator, joined).map(|()| Self { gpu, handle })
    }
}

/// Checks the library. The id is all zeros unless this rank is to `draw` it.
fn unique_id(draw: bool) -> Result<ncclUniqueId, CudaError> {
    let (mut version, mut id) = (0, ncclUniqueId { internal: [0; 128] });
    // SAFETY: no call is made without the library, or to a version that lacks it.
    unsafe {
        let known = sys::is_culib_present() && sys::ncclGetVersion(&mut version).result().is_ok();
        if !known || version < OLDEST_VERSION {
            return Err(CudaError::NoNccl);
        }
        if draw {
            call!(ncclGetUniqueId(&mut id))?;
        }
    }
    Ok(id)
}

impl Drop for Clique<'_> {
    fn drop(&mut self) {
        if self.gpu.synchronize().is_ok() {
            // SAFETY: the handle is ours, and idle.
            unsafe { sys::ncclCommDestroy(self.handle) };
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
        Self {
            clique,
            hops: wiring.hops.clone(),
            work: array.start(),
        }
    }
}

impl Transport for Nccl<'_> {
    unsafe fn start(&mut self, hop: usize) -> Result<(), Error> {
        let (ranks, stream) = (self.clique.handle, self.clique.gpu.stream.cast());
        let (HopMessages { receives, sends }, byte) = (&self.hops[hop], ncclDataType_t::ncclUint8);
        let receives = receives.iter().map(|message| (message, false));
        let all = receives.chain(sends.iter().map(|message| (message, true)));
        // Both ends know that a message is empty, and NCCL's versions differ in what they do with one.
        let mut messages = all.filter(|((_, place), _)| !place.is_empty());
        // SAFETY: each range lies in the work array, which only the stream's own work uses.
        unsafe {
            call!(ncclGroupStart())?;
            let posted = messages.try_for_each(|((peer, place), outgoing)| {
                let (start, peer) = (self.work.wrapping_add(place.start).cast(), peer.0 as c_int);
                match outgoing {
                    true => call!(ncclSend(start, place.len(), byte, peer, ranks, stream)),
                    false => call!(ncclRecv(start, place.len(), byte, peer, ranks, stream)),
                }
            });
            Ok(posted.and(call!(ncclGroupEnd()))?)
        }
    }

    /// Whatever uses the messages is queued on the same stream, behind them.
    fn wait(&mut self, _: usize) -> Result<(), Error> {
        Ok(())
    }
}
