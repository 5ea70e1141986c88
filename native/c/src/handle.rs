//! What a `halocast_gs *` points to.

use std::ffi::c_int;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use halocast_native::Error;
use halocast_native::cuda::Gpu;
use halocast_native::mpi::{Communicator, require_running};
use rustc_hash::FxBuildHasher;

use crate::arguments::pointer;
use crate::backend::{Backend, Request};
use crate::failure::{Failure, status_of, together};
use crate::operations::Kind;

/// `halocast_gs`. The back end borrows the GPU and the communicator, and so is dropped before them.
pub struct Handle {
    pub(crate) backend: Backend,
    pub(crate) _gpu: Option<Rc<Gpu>>,
    pub(crate) communicator: Rc<Communicator<'static>>,
    pub(crate) check_every_call: bool,
    /// The kinds of operation on which all ranks have agreed.
    pub(crate) agreed: Vec<Kind>,
    /// The operation between its halves, with what was wrong with this rank's arrays.
    pub(crate) started: Option<(Request, Option<Failure>)>,
    /// Whether a call has panicked.
    pub(crate) broken: bool,
}

/// Runs the body of an exported function that takes a handle.
///
/// # Safety
/// `handle` is null, or came from a set-up and is in no other call.
#[inline]
pub(crate) unsafe fn with_handle(
    handle: *mut Handle,
    body: impl FnOnce(&mut Handle) -> Result<(), Failure>,
) -> c_int {
    status_of(|| {
        // SAFETY: the caller vouches for the handle.
        let handle = unsafe { pointer("the handle", handle, 1)?.as_mut() };
        require_running()?;
        if std::mem::replace(&mut handle.broken, true) {
            return Err(Failure::Panic("an earlier call broke this handle".into()));
        }
        let result = body(handle);
        handle.broken = false;
        result
    })
}

/// Fails on all ranks unless `checked` is good on all, and all give the same `arguments`.
pub(crate) fn agree_on<T>(
    communicator: &Communicator<'_>,
    arguments: impl Hash,
    checked: Result<T, Failure>,
) -> Result<T, Failure> {
    let checked = together(communicator, checked)?;
    match communicator.all_equal(FxBuildHasher.hash_one(arguments) as u32)? {
        true => Ok(checked),
        false => Err(Error::Disagreement.into()),
    }
}
