//! One GPU, and the stream on which a rank's work is queued.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUcontext, CUevent, CUevent_flags, CUstream, CUstream_flags};

use super::driver::{Device, call, visible_devices};
use super::error::agree;
use super::{CudaError, nearest};
use crate::Error;
use crate::mpi::Communicator;

/// A GPU with one stream, which orders every copy and kernel made through it.
///
/// Using it makes its context the thread's current one, as `cudaSetDevice` does.
pub struct Gpu {
    pub(super) device: Device,
    context: CUcontext,
    pub(super) stream: CUstream,
    /// Whether the stream is ours to destroy.
    owned: bool,
}

impl Gpu {
    /// Opens the GPU nearest to this rank's CPUs, among those that `CUDA_VISIBLE_DEVICES` leaves it.
    ///
    /// The ranks of a host share its GPUs as evenly as they can. The context is the primary one, which
    /// the CUDA runtime uses too, and lasts as long as the process. The stream is new, and does not wait
    /// for the default stream.
    pub fn nearest(communicator: &Communicator<'_>) -> Result<Self, Error> {
        agree(communicator, Self::open(nearest::choose(communicator)?))
    }

    fn open(device: Device) -> Result<Self, CudaError> {
        let mut context = null_mut();
        // The last release would destroy the context, in which a CUDA-aware MPI keeps streams and
        // mappings until `MPI_Finalize`: https://github.com/openucx/ucx/pull/10143.
        // SAFETY: the driver has been started.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, device.0))? };
        let mut gpu = Self { device, context, stream: null_mut(), owned: true };
        gpu.stream = gpu.new_stream(Urgency::High)?;
        Ok(gpu)
    }

    /// Works in the thread's current context, on the caller's `CUstream` or `cudaStream_t`.
    ///
    /// # Safety
    /// `stream` is null, for the default stream, or belongs to that context. Both outlive the result.
    pub unsafe fn on_stream(
        communicator: &Communicator<'_>,
        stream: *mut c_void,
    ) -> Result<Self, Error> {
        let adopt = |_| {
            let (mut context, mut device) = (null_mut(), 0);
            // SAFETY: the driver has been started.
            unsafe { call!(cuCtxGetCurrent(&mut context))? };
            if context.is_null() {
                return Err(CudaError::NoContext);
            }
            // SAFETY: there is a current context.
            unsafe { call!(cuCtxGetDevice(&mut device))? };
            Ok(Self { device: Device(device), context, stream: stream.cast(), owned: false })
        };
        agree(communicator, visible_devices().and_then(adopt))
    }

    /// What the driver calls it.
    pub fn name(&self) -> Result<String, CudaError> {
        self.device.name()
    }

    /// Where it is, such as `0000:3B:00.0`.
    pub fn pci_address(&self) -> Result<String, CudaError> {
        self.device.pci_address()
    }

    /// The `CUstream`, for the caller's own kernels.
    pub fn stream(&self) -> *mut c_void {
        self.stream.cast()
    }

    /// Waits for all that is queued on the stream.
    pub fn synchronize(&self) -> Result<(), CudaError> {
        self.bind()?;
        // SAFETY: the stream is live.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }

    pub(super) fn bind(&self) -> Result<(), CudaError> {
        // SAFETY: the context is live.
        unsafe { call!(cuCtxSetCurrent(self.context)) }
    }

    fn new_stream(&self, urgency: Urgency) -> Result<CUstream, CudaError> {
        self.bind()?;
        let (mut least, mut greatest, mut stream) = (0, 0, null_mut());
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current.
        unsafe {
            call!(cuCtxGetStreamPriorityRange(&mut least, &mut greatest))?;
            let priority = match urgency {
                Urgency::High => greatest,
                Urgency::Low => least,
            };
            call!(cuStreamCreateWithPriority(&mut stream, flags, priority))?;
        }
        Ok(stream)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.owned && !self.stream.is_null() {
            // SAFETY: it is ours, and all that used it borrowed `self`. A failure loses only a handle.
            unsafe { sys::cuStreamDestroy_v2(self.stream) };
        }
    }
}

/// The halo's short kernels must not queue behind the blocks of the interior's long one.
enum Urgency {
    High,
    Low,
}

/// A second stream, for work that overlaps an exchange.
pub(super) struct SideStream<'a> {
    gpu: &'a Gpu,
    pub(super) stream: CUstream,
    event: CUevent,
}

impl<'a> SideStream<'a> {
    pub(super) fn new(gpu: &'a Gpu) -> Result<Self, CudaError> {
        let mut side = Self { gpu, stream: gpu.new_stream(Urgency::Low)?, event: null_mut() };
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the context is current.
        unsafe { call!(cuEventCreate(&mut side.event, flags))? };
        Ok(side)
    }

    /// Puts this stream's later work after all that the main one has now.
    pub(super) fn fork(&self) -> Result<(), CudaError> {
        self.order(self.gpu.stream, self.stream)
    }

    /// Puts the main stream's later work after all that this one has now.
    pub(super) fn join(&self) -> Result<(), CudaError> {
        self.order(self.stream, self.gpu.stream)
    }

    /// A wait is for the event as it is at the call, so one event serves every time.
    fn order(&self, first: CUstream, then: CUstream) -> Result<(), CudaError> {
        // SAFETY: both streams and the event are live, in one context.
        unsafe {
            call!(cuEventRecord(self.event, first))?;
            call!(cuStreamWaitEvent(then, self.event, 0))
        }
    }
}

impl Drop for SideStream<'_> {
    fn drop(&mut self) {
        // SAFETY: both are ours. The driver lets queued work end first.
        unsafe {
            if !self.event.is_null() {
                sys::cuEventDestroy_v2(self.event);
            }
            sys::cuStreamDestroy_v2(self.stream);
        }
    }
}
