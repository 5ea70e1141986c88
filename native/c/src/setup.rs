//! Making, changing and freeing handles.

use std::ffi::{c_char, c_int};
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use halocast_native::cuda::{DeviceGatherScatter, Gpu};
use halocast_native::mpi::{Communicator, require_running};
use halocast_native::{Error, GatherScatter, MAX_ENTRIES, make_unique};
use mpi::ffi::{self, RSMPI_Fint};

use crate::arguments::{ALGORITHMS, CALLS, Options, pointer, within};
use crate::backend::Backend;
use crate::failure::{Failure, status_of, together};
use crate::handle::{Handle, agree_on, free, with_handle};

/// # Safety
/// The result is dropped before `MPI_Finalize`.
pub(crate) unsafe fn duplicate(handle: RSMPI_Fint) -> Result<Communicator<'static>, Error> {
    require_running()?;
    // SAFETY: MPI is running. A handle is an integer or a pointer, so zero is a value of its type.
    unsafe {
        match ffi::RSMPI_Comm_f2c(handle) {
            // This is Open MPI's answer to a number that is no communicator's.
            none if none == std::mem::zeroed() => Err(Error::NotIntracommunicator),
            handle => Communicator::duplicate_raw(handle),
        }
    }
}

fn checked_ids(ids: *const i64, count: i64) -> Result<NonNull<[i64]>, Failure> {
    let count = within("count", count, 0..=MAX_ENTRIES as i64)?;
    Ok(NonNull::slice_from_raw_parts(pointer("ids", ids, count)?, count))
}

/// Sets up a gather-scatter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_setup_f(
    communicator: RSMPI_Fint,
    ids: *const i64,
    count: i64,
    options: *const Options,
    handle: *mut *mut Handle,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for each pointer that is not null, and for the stream.
    // The handle keeps the communicator and the GPU in place until the back end has been dropped.
    status_of(|| unsafe {
        let result =
            pointer("the place for the handle", handle, 1).inspect(|place| place.write(null_mut()));
        let communicator = Rc::new(duplicate(communicator)?);
        let ranks = &*Rc::as_ptr(&communicator);
        let given = options.as_ref().unwrap_or(&Options::DEFAULT);
        let checked = || Ok((result?, checked_ids(ids, count)?, given.read(ranks.size())?));
        let (result, ids, (options, buffers)) = agree_on(ranks, given.buffers, checked())?;
        let (check_every_call, mut gpu) = (options.check_every_call, None);
        let set_up = || {
            if !buffers.on_gpu() {
                return Ok(Backend::Host(GatherScatter::new(ranks, ids.as_ref(), options)?.into()));
            }
            let gpu = &*Rc::as_ptr(gpu.insert(Rc::new(Gpu::on_stream(ranks, given.stream)?)));
            let mut device = DeviceGatherScatter::new(ranks, gpu, ids.as_ref(), buffers, options)?;
            device.set_waiting(given.asynchronous == 0);
            Ok::<_, Error>(Backend::Device(device.into(), gpu))
        };
        result.write(Box::into_raw(Box::new(Handle {
            backend: together(ranks, set_up())?,
            _gpu: gpu,
            communicator,
            check_every_call,
            agreed: Vec::new(),
            started: None,
            broken: false,
        })));
        Ok(())
    })
}

/// Flags all copies of each point but its owner's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_make_unique_f(
    communicator: RSMPI_Fint,
    ids: *mut i64,
    count: i64,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for the ids. The duplicate ends with this call.
    status_of(|| unsafe {
        let ranks = duplicate(communicator)?;
        let mut ids = together(&ranks, checked_ids(ids, count))?;
        together(&ranks, make_unique(&ranks, ids.as_mut()))
    })
}

/// Writes the PCI address of the GPU that this rank should use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_nearest_gpu_f(
    communicator: RSMPI_Fint,
    text: *mut c_char,
    size: i64,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for `size` bytes. The duplicate ends with this call.
    status_of(|| unsafe {
        let ranks = duplicate(communicator)?;
        let address = Gpu::nearest(&ranks)?.pci_address().map_err(Error::from);
        let write = || {
            let address = address? + "\0";
            within("size", size, address.len() as i64..=i64::MAX)?;
            let text = pointer("pci_address", text, address.len())?.as_ptr();
            text.copy_from(address.as_ptr().cast(), address.len());
            Ok::<_, Failure>(())
        };
        together(&ranks, write())
    })
}

/// Changes the algorithm and the calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_set_method(
    handle: *mut Handle,
    algorithm: c_int,
    calls: c_int,
) -> c_int {
    let body = |handle: &mut Handle| {
        let checked = || Ok((ALGORITHMS.value(algorithm)?, CALLS.value(calls)?));
        let (algorithm, calls) = agree_on(&handle.communicator, (algorithm, calls), checked())?;
        let outcome = match &mut handle.backend {
            Backend::Host(host) => host.set_method(algorithm, calls),
            Backend::Device(device, _) => device.set_method(algorithm, calls),
        };
        together(&handle.communicator, outcome)
    };
    // SAFETY: the header asks the caller to vouch for the handle.
    unsafe { with_handle(handle, body) }
}

/// Frees a handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_free(handle: *mut *mut Handle) -> c_int {
    // SAFETY: the header asks the caller to vouch for the handle.
    unsafe { free(handle) }
}
