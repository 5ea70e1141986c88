//! A thin, safe wrapper around MPI that checks every return code and takes 64-bit sizes.

mod channel;
mod communicator;
mod datatype;
mod foreign;
mod groups;
mod lane;
mod library;
mod number;
pub mod probes;
mod sparse;
pub mod trail;
mod transport;
mod work_array;

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use ::mpi::ffi;

pub(crate) use channel::Channel;
pub use communicator::{Communicator, Limits};
pub use foreign::require_running;
pub(crate) use lane::{Lane, threads_may_call};
pub use number::{Combination, Number, NumberType, Reduction};
pub use transport::{HopMessages, Transfer, Transport, Wiring};
pub(crate) use transport::{census, courier};
pub use work_array::WorkArray;

use crate::Error;

/// Calls an MPI function, and turns its return code into a `Result` that names it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static CALL: $crate::mpi::trail::Call = $crate::mpi::trail::Call::named(stringify!($function));
        CALL.enter();
        let code = ::mpi::ffi::$function($($argument),*);
        CALL.leave();
        $crate::mpi::check(stringify!($function), code)
    }};
}
use call;

fn check(call: &'static str, code: c_int) -> Result<(), Error> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let mut text = vec![0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: `text` has the length that the standard asks for.
    let described = unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    let reason = match described {
        0 => terminated_text(&text),
        _ => format!("error code {code}"),
    };
    Err(Error::Mpi { call, reason })
}

fn terminated_text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).unwrap_or_default();
    text.to_string_lossy().into_owned()
}

/// How the MPI library describes itself. This needs no [`Session`].
pub fn library_version() -> Result<String, Error> {
    let mut text = vec![0u8; ffi::MPI_MAX_LIBRARY_VERSION_STRING as usize + 1];
    // SAFETY: `text` has the length that the standard asks for, and the call is legal at any time.
    unsafe { call!(MPI_Get_library_version(text.as_mut_ptr().cast(), &mut 0))? };
    Ok(terminated_text(&text))
}

/// MPI, from its start to its end. It stays on the thread that started it.
pub struct Session(PhantomData<*const ()>);

impl Session {
    /// Starts MPI.
    pub fn start() -> Result<Self, Error> {
        Self::start_at(false)
    }

    /// Starts MPI, and asks for `MPI_THREAD_MULTIPLE`, which a [`Crew`](crate::irregular::Crew) of
    /// several threads needs. Most libraries are slower for it.
    pub fn start_for_threads() -> Result<Self, Error> {
        Self::start_at(true)
    }

    fn start_at(threaded: bool) -> Result<Self, Error> {
        static STARTED: std::sync::Once = std::sync::Once::new();
        let (mut first, mut initialized) = (false, 0);
        STARTED.call_once(|| first = true);
        // SAFETY: the call is legal at any time, on any thread.
        unsafe { call!(MPI_Initialized(&mut initialized))? };
        if !first || initialized != 0 {
            return Err(Error::AlreadyStarted);
        }
        // SAFETY: MPI has not been started, and takes null for the program's arguments. Errors of
        // calls without a communicator go to the world's handler until MPI 4, and then to self's.
        unsafe {
            let (null, level) = (
                std::ptr::null_mut(),
                if threaded { ffi::RSMPI_THREAD_MULTIPLE } else { ffi::RSMPI_THREAD_FUNNELED },
            );
            call!(MPI_Init_thread(null, null.cast(), level, &mut 0))?;
            for handle in [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF] {
                call!(MPI_Comm_set_errhandler(handle, ffi::RSMPI_ERRORS_RETURN))?;
            }
        }
        Ok(Self(PhantomData))
    }

    /// All processes, in the launcher's order.
    pub fn world(&self) -> Result<Communicator<'_>, Error> {
        // SAFETY: MPI runs for as long as `self` is borrowed, and the duplicate is a new handle.
        unsafe {
            let mut handle = ffi::RSMPI_COMM_NULL;
            call!(MPI_Comm_dup(ffi::RSMPI_COMM_WORLD, &mut handle))?;
            Communicator::adopt(handle, Limits::default())
        }
    }

    /// Ends every process of the job with `status`.
    pub fn abort(&self, status: u8) -> ! {
        // SAFETY: MPI is running.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status.into()) };
        std::process::exit(status.into())
    }

    /// Ends MPI, with all other ranks. A process that exits without this makes its launcher end the job.
    pub fn finish(self) -> Result<(), Error> {
        // SAFETY: every communicator borrowed `self`, so none is left.
        unsafe { call!(MPI_Finalize()) }
    }
}
