//! Copies between a GPU and pinned host memory.

use std::ops::Range;

use cudarc::driver::sys;

use super::driver::call;
use super::{CudaError, DeviceArray, Gpu};

/// Keeps host memory pinned, so that copies to and from it are queued.
pub(super) struct Pinned<'a> {
    gpu: &'a Gpu,
    start: *mut u8,
    bytes: usize,
}

impl<'a> Pinned<'a> {
    /// # Safety
    /// The memory stays where it is for as long as the result. The context is current.
    pub(super) unsafe fn new(
        gpu: &'a Gpu,
        start: *mut u8,
        bytes: usize,
    ) -> Result<Self, CudaError> {
        if bytes > 0 {
            // SAFETY: the caller vouches for it.
            unsafe { call!(cuMemHostRegister_v2(start.cast(), bytes, 0))? };
        }
        Ok(Self { gpu, start, bytes })
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        // A failure is a lost context's, which pins nothing.
        if self.gpu.synchronize().is_ok() && self.bytes > 0 {
            // SAFETY: we pinned this memory, and no copy is queued.
            unsafe { sys::cuMemHostUnregister(self.start.cast()) };
        }
    }
}

/// The halo on the GPU, and the host's work array.
pub(super) struct Staging<'a> {
    pub(super) halo: DeviceArray<'a, u8>,
    host: Pinned<'a>,
}

impl<'a> Staging<'a> {
    /// # Safety
    /// `host` stays where it is for as long as the result.
    pub(super) unsafe fn new(
        gpu: &'a Gpu,
        halo_bytes: usize,
        host: &mut [u8],
    ) -> Result<Self, CudaError> {
        let halo = DeviceArray::zeroed(gpu, halo_bytes)?;
        // SAFETY: the context is current, and the caller vouches for the memory.
        Ok(Self { halo, host: unsafe { Pinned::new(gpu, host.as_mut_ptr(), host.len())? } })
    }

    /// Queues a copy of the halo, from `offset` on, to `place`.
    ///
    /// # Safety
    /// Nothing uses `place` until the stream has been waited for. The context is current.
    pub(super) unsafe fn download(
        &self,
        offset: usize,
        place: Range<usize>,
    ) -> Result<(), CudaError> {
        let (halo, stream) = (self.halo.address() + offset as u64, self.halo.gpu.stream);
        // SAFETY: both arrays have the bytes, and the caller vouches for the rest.
        self.copy(offset, place, |host, bytes| unsafe {
            call!(cuMemcpyDtoHAsync_v2(host.cast(), halo, bytes, stream))
        })
    }

    /// Queues a copy of `place` to the halo, from `offset` on.
    ///
    /// # Safety
    /// Nothing writes `place` until the stream has been waited for. The context is current.
    pub(super) unsafe fn upload(
        &self,
        offset: usize,
        place: Range<usize>,
    ) -> Result<(), CudaError> {
        let (halo, stream) = (self.halo.address() + offset as u64, self.halo.gpu.stream);
        // SAFETY: both arrays have the bytes, and the caller vouches for the rest.
        self.copy(offset, place, |host, bytes| unsafe {
            call!(cuMemcpyHtoDAsync_v2(halo, host.cast(), bytes, stream))
        })
    }

    fn copy(
        &self,
        offset: usize,
        place: Range<usize>,
        queue: impl FnOnce(*mut u8, usize) -> Result<(), CudaError>,
    ) -> Result<(), CudaError> {
        if place.is_empty() {
            return Ok(());
        }
        let fits = place.end <= self.host.bytes && offset + place.len() <= self.halo.len();
        assert!(fits, "a halo lies in its arrays");
        queue(self.host.start.wrapping_add(place.start), place.len())
    }
}
