//! Loads NCCL. cudarc does not look for `libnccl.so.2`, the only name that a run-time package has.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::CUstream;
use cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclUniqueId};
use libloading::Library;

use super::CudaError;

/// The first also finds the copy that a solver has linked.
const NAMES: [&str; 2] = ["libnccl.so.2", "libnccl.so"];

/// 2.13.0, the first with `ncclGetLastError`.
const OLDEST_VERSION: c_int = 21300;

/// An `ncclResult_t`. It is no enum, because each release may add values.
type Code = c_int;
const SUCCESS: Code = 0;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// The functions in use, as `nccl.h` declares them.
        #[allow(non_snake_case, reason = "these are NCCL's names")]
        pub(super) struct Functions {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: Library,
        }

        impl Functions {
            fn open(name: &str) -> Option<Self> {
                // SAFETY: loading runs only NCCL's own initialisers, and the pointers keep it loaded.
                unsafe {
                    let library = Library::new(name).ok()?;
                    Some(Self {
                        $($name: *library.get(stringify!($name)).ok()?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    ncclGetVersion(*mut c_int) -> Code;
    ncclGetErrorString(Code) -> *const c_char;
    ncclGetLastError(ncclComm_t) -> *const c_char;
    ncclGetUniqueId(*mut ncclUniqueId) -> Code;
    ncclCommInitRank(*mut ncclComm_t, c_int, ncclUniqueId, c_int) -> Code;
    ncclCommDestroy(ncclComm_t) -> Code;
    ncclGroupStart() -> Code;
    ncclGroupEnd() -> Code;
    ncclSend(*const c_void, usize, ncclDataType_t, c_int, ncclComm_t, CUstream) -> Code;
    ncclRecv(*mut c_void, usize, ncclDataType_t, c_int, ncclComm_t, CUstream) -> Code;
}

impl Functions {
    /// The first NCCL that is new enough. It stays loaded.
    pub(super) fn load() -> Result<&'static Self, CudaError> {
        static LOADED: OnceLock<Option<Functions>> = OnceLock::new();
        let find = || NAMES.into_iter().filter_map(Self::open).find(Self::is_new);
        LOADED.get_or_init(find).as_ref().ok_or(CudaError::NoNccl)
    }

    fn is_new(&self) -> bool {
        let mut version = 0;
        // SAFETY: the call writes one number.
        let code = unsafe { (self.ncclGetVersion)(&mut version) };
        code == SUCCESS && version >= OLDEST_VERSION
    }

    pub(super) fn check(&self, call: &'static str, code: Code) -> Result<(), CudaError> {
        if code == SUCCESS {
            return Ok(());
        }
        // SAFETY: both return NCCL's own text, and the last error belongs to no communicator.
        let [kind, detail] = unsafe {
            [(self.ncclGetErrorString)(code), (self.ncclGetLastError)(std::ptr::null_mut())]
                .map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        let reason = format!("{kind}. {detail}");
        Err(CudaError::Call { call, reason })
    }
}
