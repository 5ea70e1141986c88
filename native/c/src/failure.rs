//! Errors and panics, as a status and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use halocast_native::Error;
use halocast_native::cuda::CudaError;
use halocast_native::mpi::Communicator;
use halocast_native::particles::MigrationError;
use halocast_plan::units::Rank;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Library(#[from] Error),
    #[error("{0} is null, or misaligned for its type")]
    Pointer(&'static str),
    #[error("{name} is {value}, but must be from {least} to {most}")]
    Range { name: &'static str, value: i64, least: i64, most: i64 },
    #[error("{0}")]
    Conflict(&'static str),
    #[error("rank {0} failed: {1}")]
    Elsewhere(Rank, String),
    #[error("halocast has a bug: {0}")]
    Panic(String),
}

/// `enum halocast_status`.
enum Status {
    Ok,
    Argument,
    Order,
    Elsewhere,
    Unavailable,
    Memory,
    Mpi,
    Internal,
    NeedsRoom,
    Stranded,
}

impl Failure {
    fn status(&self) -> Status {
        match self {
            Self::Pointer(_) | Self::Range { .. } | Self::Conflict(_) => Status::Argument,
            Self::Elsewhere(..) => Status::Elsewhere,
            Self::Panic(_) => Status::Internal,
            Self::Library(error) => match error {
                Error::Mpi { .. } => Status::Mpi,
                Error::NotRunning | Error::NotStarted | Error::Unfinished => Status::Order,
                Error::Elsewhere(_) | Error::Cuda(CudaError::OnRank { .. }) => Status::Elsewhere,
                Error::OutOfMemory(_) | Error::Cuda(CudaError::OutOfMemory { .. }) => {
                    Status::Memory
                }
                Error::Cuda(CudaError::TooManyArrays(_)) => Status::Argument,
                Error::Calls { .. } | Error::Cuda(_) => Status::Unavailable,
                Error::Migration(MigrationError::NeedsRoom(_)) => Status::NeedsRoom,
                Error::Migration(MigrationError::Unfinished) => Status::Order,
                Error::Migration(MigrationError::OnRank { .. }) => Status::Elsewhere,
                Error::Migration(MigrationError::Stranded(_)) => Status::Stranded,
                _ => Status::Argument,
            },
        }
    }
}

impl From<MigrationError> for Failure {
    fn from(error: MigrationError) -> Self {
        Self::Library(error.into())
    }
}

/// Fails on every rank if `result` is an error on any, and tells the others the cause.
pub(crate) fn together<T>(
    communicator: &Communicator<'_>,
    result: Result<T, impl Into<Failure>>,
) -> Result<T, Failure> {
    let result = result.map_err(Into::into);
    let own = match &result {
        // The others may never come.
        Err(Failure::Library(Error::Mpi { .. })) => return result,
        Ok(_) | Err(Failure::Library(Error::Elsewhere(_))) => None,
        Err(failure) => Some(failure),
    };
    match communicator.first_failure(own)? {
        Some((rank, cause)) if own.is_none() => Err(Failure::Elsewhere(rank, cause)),
        _ => result,
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function.
#[inline]
pub(crate) fn status_of(body: impl FnOnce() -> Result<(), Failure>) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref().copied());
        Err(Failure::Panic(text.unwrap_or_default().into()))
    });
    let Err(failure) = result else {
        return Status::Ok as c_int;
    };
    let text = CString::new(failure.to_string()).unwrap_or_default();
    // The destructors of a C++ program's statics run after the thread's own have.
    MESSAGE.try_with(|message| message.replace(text)).ok();
    failure.status() as c_int
}

/// The cause of this thread's last error.
#[unsafe(no_mangle)]
pub extern "C" fn halocast_error_message() -> *const c_char {
    let message = MESSAGE.try_with(|message| message.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}
