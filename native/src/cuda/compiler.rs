//! Compiles CUDA C with NVRTC, which needs no GPU.

use std::ffi::{CString, c_char, c_int};

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use super::CudaError;

/// The first NVRTC that lists its architectures.
const OLDEST_VERSION: (c_int, c_int) = (11, 2);

macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        sys::$function($($argument),*).result().map_err(|error| CudaError::Call {
            call: stringify!($function),
            reason: format!("{:?}", error.0),
        })
    };
}

/// Compiles `source` for a GPU of compute capability `architecture`, such as 90 for 9.0.
///
/// The result is machine code, which an older driver than the compiler still loads. For a GPU newer
/// than the compiler it is PTX, which the driver translates.
pub fn compile(source: &str, architecture: u32) -> Result<Vec<u8>, CudaError> {
    let older = supported_architectures()?.into_iter();
    let target = older.filter(|&known| known <= architecture).max();
    let target = target.ok_or(CudaError::Architecture(architecture))?;
    let known = target == architecture;
    let kind = if known { "sm" } else { "compute" };
    let option = format!("--gpu-architecture={kind}_{target}\0");
    let options = [option.as_ptr().cast(), c"--std=c++14".as_ptr()];
    let program = Program::new(source)?;
    // SAFETY: the program is live, the options end in zeros, and each pair of calls belongs together.
    unsafe {
        let count = options.len() as c_int;
        if let Err(error) = sys::nvrtcCompileProgram(program.0, count, options.as_ptr()).result() {
            let log = program.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
            let log = String::from_utf8_lossy(&log);
            return Err(CudaError::Call {
                call: "nvrtcCompileProgram",
                reason: format!("{:?}: {}", error.0, log.trim_end_matches('\0')),
            });
        }
        match known {
            true => program.output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN),
            false => program.output(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX),
        }
    }
}

fn supported_architectures() -> Result<Vec<u32>, CudaError> {
    // SAFETY: no call is made without the library, or to a version that lacks it. The list has the
    // length that NVRTC gave.
    unsafe {
        let mut version = (0, 0);
        if sys::is_culib_present() {
            call!(nvrtcVersion(&mut version.0, &mut version.1))?;
        }
        if version < OLDEST_VERSION {
            return Err(CudaError::NoCompiler);
        }
        let mut count = 0;
        call!(nvrtcGetNumSupportedArchs(&mut count))?;
        let mut list = vec![0u32; count as usize];
        call!(nvrtcGetSupportedArchs(list.as_mut_ptr().cast()))?;
        Ok(list)
    }
}

struct Program(nvrtcProgram);

impl Program {
    fn new(source: &str) -> Result<Self, CudaError> {
        let source = CString::new(source).map_err(|error| CudaError::Call {
            call: "nvrtcCreateProgram",
            reason: error.to_string(),
        })?;
        let (text, name, none) = (source.as_ptr(), c"halocast.cu".as_ptr(), std::ptr::null());
        let mut handle = std::ptr::null_mut();
        // SAFETY: both texts end in zeros, NVRTC copies them, and there are no headers.
        unsafe { call!(nvrtcCreateProgram(&mut handle, text, name, 0, none, none))? };
        Ok(Self(handle))
    }

    /// # Safety
    /// `read` writes as many bytes as `measure` says.
    unsafe fn output(
        &self,
        measure: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        read: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>, CudaError> {
        let failed =
            |error| CudaError::Call { call: "reading NVRTC's output", reason: format!("{error}") };
        let mut size = 0;
        // SAFETY: the program is live, and the caller vouches for the size.
        unsafe {
            measure(self.0, &mut size).result().map_err(failed)?;
            let mut bytes = vec![0u8; size];
            let start = bytes.as_mut_ptr().cast();
            read(self.0, start).result().map_err(failed)?;
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}
