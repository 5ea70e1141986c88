//! Finds the driver and its GPUs, and checks every return code.

use std::ffi::{CStr, c_char, c_int};

use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};

use super::CudaError;

/// Calls a function of the driver, and turns its return code into a `Result` that names it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::driver::check(
            stringify!($function),
            ::cudarc::driver::sys::$function($($argument),*),
        )
    };
}
pub(super) use call;

#[inline]
pub(super) fn check(call: &'static str, code: CUresult) -> Result<(), CudaError> {
    code.result().map_err(|error| describe(call, error))
}

#[cold]
fn describe(call: &'static str, error: DriverError) -> CudaError {
    let text = error.error_string().unwrap_or(c"no description");
    let reason = format!("{} ({:?})", text.to_string_lossy(), error.0);
    CudaError::Call { call, reason }
}

/// Starts the driver, and returns the GPUs that `CUDA_VISIBLE_DEVICES` leaves this process.
pub(super) fn visible_devices() -> Result<Vec<Device>, CudaError> {
    // SAFETY: loading the driver runs only its own initialisers, and no call is made without it.
    unsafe {
        if !sys::is_culib_present() {
            return Err(CudaError::NoDriver);
        }
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_STUB_LIBRARY => return Err(CudaError::NoDriver),
            CUresult::CUDA_ERROR_NO_DEVICE => return Err(CudaError::NoGpu),
            code => check("cuInit", code)?,
        }
        let mut count = 0;
        call!(cuDeviceGetCount(&mut count))?;
        let device = |ordinal| {
            let mut handle = 0;
            call!(cuDeviceGet(&mut handle, ordinal)).map(|()| Device(handle))
        };
        match count {
            0 => Err(CudaError::NoGpu),
            _ => (0..count).map(device).collect(),
        }
    }
}

/// A GPU of a driver that has been started.
#[derive(Clone, Copy)]
pub(super) struct Device(pub(super) CUdevice);

impl Device {
    pub(super) fn name(self) -> Result<String, CudaError> {
        // SAFETY: `text` has room for `length` characters.
        read_text(|text, length| unsafe { call!(cuDeviceGetName(text, length, self.0)) })
    }

    /// Such as `0000:3B:00.0`.
    pub(super) fn pci_address(self) -> Result<String, CudaError> {
        // SAFETY: `text` has room for `length` characters.
        read_text(|text, length| unsafe { call!(cuDeviceGetPCIBusId(text, length, self.0)) })
    }

    /// The compute capability, such as 90 for 9.0.
    pub(super) fn architecture(self) -> Result<u32, CudaError> {
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the call writes one number.
            unsafe { call!(cuDeviceGetAttribute(&mut value, which, self.0)) }.map(|()| value as u32)
        };
        let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(10 * major + minor)
    }
}

fn read_text(
    write: impl FnOnce(*mut c_char, c_int) -> Result<(), CudaError>,
) -> Result<String, CudaError> {
    let mut text = [0u8; 256];
    write(text.as_mut_ptr().cast(), text.len() as c_int - 1)?;
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    Ok(text.to_string_lossy().into_owned())
}
