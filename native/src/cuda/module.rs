//! Compiled kernels, and their launches.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUfunction, CUmodule, CUstream};

use super::driver::call;
use super::{CudaError, Gpu, compile};

/// The threads of every block.
pub const BLOCK_THREADS: usize = 128;

/// CUDA C, compiled for a GPU and loaded on it.
pub struct Module<'a> {
    gpu: &'a Gpu,
    handle: CUmodule,
}

/// A function of a [`Module`].
#[derive(Clone, Copy)]
pub struct Kernel(CUfunction);

impl<'a> Module<'a> {
    /// Compiles `source`, unless this process has done so before, and loads it.
    pub fn new(gpu: &'a Gpu, source: &str) -> Result<Self, CudaError> {
        // A solver has many handles, and compiling takes most of a second.
        static IMAGES: Mutex<BTreeMap<(String, u32), Vec<u8>>> = Mutex::new(BTreeMap::new());
        let mut images = IMAGES.lock().unwrap_or_else(PoisonError::into_inner);
        let architecture = gpu.device.architecture()?;
        let image = match images.entry((source.to_owned(), architecture)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(compile(source, architecture)?),
        };
        gpu.bind()?;
        let mut handle = null_mut();
        // SAFETY: the image is as NVRTC made it.
        unsafe { call!(cuModuleLoadData(&mut handle, image.as_ptr().cast()))? };
        Ok(Self { gpu, handle })
    }

    /// Finds a kernel that is declared `extern "C"`.
    pub fn kernel(&self, name: &str) -> Result<Kernel, CudaError> {
        let (name, mut function) = (CString::new(name).unwrap_or_default(), null_mut());
        self.gpu.bind()?;
        // SAFETY: the module is live, and the name ends in a zero.
        unsafe { call!(cuModuleGetFunction(&mut function, self.handle, name.as_ptr()))? };
        Ok(Kernel(function))
    }

    /// Queues `kernel` on the GPU's stream, in `blocks` blocks of [`BLOCK_THREADS`].
    ///
    /// # Safety
    /// The kernel is this module's, takes one parameter laid out like `argument`, and stays within
    /// live memory with it. The GPU's context is current.
    pub unsafe fn launch(
        &self,
        kernel: Kernel,
        blocks: usize,
        argument: &impl Pod,
    ) -> Result<(), CudaError> {
        // SAFETY: the caller vouches for it.
        unsafe { kernel.launch_on(self.gpu.stream, blocks, argument) }
    }
}

impl Kernel {
    /// # Safety
    /// As for [`Module::launch`], with a live module and stream.
    pub(super) unsafe fn launch_on(
        self,
        stream: CUstream,
        blocks: usize,
        argument: &impl Pod,
    ) -> Result<(), CudaError> {
        // The driver refuses an empty grid, and one that does not fit in 31 bits.
        let blocks = u32::try_from(blocks.max(1)).unwrap_or(u32::MAX);
        let mut parameters = [std::ptr::from_ref(argument).cast_mut().cast()];
        let (threads, parameters) = (BLOCK_THREADS as u32, parameters.as_mut_ptr());
        // SAFETY: the caller vouches for it, and the driver only copies the argument.
        unsafe {
            call!(cuLaunchKernel(
                self.0,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                parameters,
                null_mut()
            ))
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // A failure is a lost context's, which has taken the module with it.
        self.gpu.synchronize().ok();
        // SAFETY: the module is ours, and none of its kernels is queued.
        unsafe { sys::cuModuleUnload(self.handle) };
    }
}
