//! The functions that migrate particles.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use halocast_native::Error;
use halocast_native::cuda::{DeviceArray, DeviceColumn, DeviceMigration, Gpu};
use halocast_native::mpi::Communicator;
use halocast_native::particles::{Format, Migration, MigrationError, Moved};
use mpi::ffi::RSMPI_Fint;
use smallvec::SmallVec;

use crate::arguments::{pointer, within};
use crate::failure::{Failure, status_of, together};
use crate::handle::{Opaque, agree_on, free, with_handle};
use crate::particles::{self, Arrays, MigrationOptions, OwnBox, ParticleFormat};
use crate::setup::duplicate;

/// A migration on a GPU borrows it, and so is dropped before it.
enum Backend {
    Host(Box<Migration<'static>>),
    Device(Box<DeviceMigration<'static>>, Rc<Gpu>),
}

/// `halocast_migration`. The back end borrows the communicator, and so is dropped before it.
pub struct Migrator {
    backend: Backend,
    communicator: Rc<Communicator<'static>>,
    format: Format,
    broken: bool,
}

impl Opaque for Migrator {
    fn broken(&mut self) -> &mut bool {
        &mut self.broken
    }
}

impl Backend {
    /// Starts a migration of `count` particles or, without a count, finishes one.
    ///
    /// # Safety
    /// The arrays are in this back end's memory, and nothing else uses them during the call.
    unsafe fn half(&mut self, count: Option<usize>, arrays: &Arrays) -> Result<Moved, Error> {
        match self {
            Self::Host(host) => {
                // SAFETY: the caller vouches for the arrays.
                let slices = arrays.iter().map(|array| unsafe { &mut *array.as_ptr() });
                let slices = &mut SmallVec::<[_; 8]>::from_iter(slices);
                match count {
                    Some(count) => host.start(count, slices),
                    None => host.finish(slices),
                }
            }
            Self::Device(device, gpu) => {
                // SAFETY: the caller vouches for the arrays.
                let adopt = |array: &NonNull<[u8]>| unsafe {
                    DeviceArray::<u8>::from_raw(gpu, array.addr().get() as u64, array.len())
                };
                let mut arrays = Vec::from_iter(arrays.iter().map(adopt));
                let columns = &mut Vec::from_iter(
                    arrays.iter_mut().map(|array| array as &mut dyn DeviceColumn),
                );
                match count {
                    Some(count) => device.start(count, columns),
                    None => device.finish(columns),
                }
            }
        }
    }

    /// Lets the other ranks know that this one cannot start.
    fn refuse(&mut self, failure: &Failure) {
        let cause = MigrationError::Refused(failure.to_string()).into();
        match self {
            Self::Host(host) => host.refuse(cause),
            Self::Device(device, _) => device.refuse(cause),
        };
    }
}

/// Sets up a migration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_migration_setup_f(
    communicator: RSMPI_Fint,
    own: *const OwnBox,
    format: *const ParticleFormat,
    options: *const MigrationOptions,
    handle: *mut *mut Migrator,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for each pointer that is not null, and for the stream.
    // The handle keeps the communicator and the GPU in place until the migration has been dropped.
    status_of(|| unsafe {
        let result =
            pointer("the place for the handle", handle, 1).inspect(|place| place.write(null_mut()));
        let communicator = Rc::new(duplicate(communicator)?);
        let (ranks, given) =
            (&*Rc::as_ptr(&communicator), options.as_ref().copied().unwrap_or_default());
        let (boxes, dimensions) = OwnBox::gather(own, ranks)?;
        let format =
            pointer("format", format, 1).and_then(|format| format.as_ref().read(dimensions));
        let checked = || Ok((result?, format?, given.read(ranks.size())?));
        let (result, format, (options, buffers)) = agree_on(ranks, given.buffers, checked())?;
        let set_up = || {
            if !buffers.on_gpu() {
                return Ok(Backend::Host(
                    Migration::new(ranks, boxes, format.clone(), options)?.into(),
                ));
            }
            let gpu = Rc::new(Gpu::on_stream(ranks, given.stream)?);
            let device = DeviceMigration::new(
                ranks,
                &*Rc::as_ptr(&gpu),
                boxes,
                format.clone(),
                buffers,
                options,
            )?;
            Ok::<_, Error>(Backend::Device(device.into(), gpu))
        };
        let backend = together(ranks, set_up())?;
        result.write(Box::into_raw(Box::new(Migrator {
            backend,
            communicator,
            format,
            broken: false,
        })));
        Ok(())
    })
}

/// Changes the boxes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_migration_set_box(
    handle: *mut Migrator,
    own: *const OwnBox,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for both.
    unsafe {
        with_handle(handle, |handle| {
            let (boxes, _) = OwnBox::gather(own, &handle.communicator)?;
            Ok(match &mut handle.backend {
                Backend::Host(host) => host.set_boxes(boxes),
                Backend::Device(device, _) => device.set_boxes(boxes),
            }?)
        })
    }
}

/// Migrates particles, as far as their arrays have room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_migrate(
    handle: *mut Migrator,
    arrays: *const *mut c_void,
    count: *mut i64,
    capacity: i64,
    needed: *mut i64,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for each pointer that is not null.
    unsafe {
        with_handle(handle, |Migrator { backend, format, .. }| {
            let checked = particles::arrays(format, arrays, capacity).and_then(|arrays| {
                Ok((arrays, within("*count", pointer("count", count, 1)?.read(), 0..=capacity)?))
            });
            let (arrays, before) = checked.inspect_err(|failure| backend.refuse(failure))?;
            let after = backend.half(Some(before), &arrays)?.count as i64;
            if !needed.is_null() {
                needed.write_unaligned(after.max(before as i64));
            }
            backend.half(None, &arrays)?;
            count.write(after);
            Ok(())
        })
    }
}

/// Puts the arrivals in arrays that have been enlarged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_migration_finish(
    handle: *mut Migrator,
    arrays: *const *mut c_void,
    count: *mut i64,
    capacity: i64,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for each pointer that is not null.
    unsafe {
        with_handle(handle, |Migrator { backend, format, .. }| {
            let (count, arrays) =
                (pointer("count", count, 1)?, particles::arrays(format, arrays, capacity)?);
            count.write(backend.half(None, &arrays)?.count as i64);
            Ok(())
        })
    }
}

/// Frees a migration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_migration_free(handle: *mut *mut Migrator) -> c_int {
    // SAFETY: the header asks the caller to vouch for the handle.
    unsafe { free(handle) }
}
