//! The arrays on a GPU that an operation reads and writes.

use std::ops::Deref;

use bytemuck::{Pod, Zeroable};

use super::{CudaError, DeviceArray, Gpu};
use crate::Error;
use crate::fields::Arrays;

/// The most separate arrays in one operation. Their addresses travel with each launch.
pub const MAX_ARRAYS: usize = 64;

/// Fields that are read. A reference to an array converts into one field.
pub type DeviceFields<'f, 'g, T> = Arrays<&'f DeviceArray<'g, T>>;

/// Fields that are written. A reference to an array converts into one field.
pub type DeviceFieldsMut<'f, 'g, T> = Arrays<&'f mut DeviceArray<'g, T>>;

impl<'f, 'g, T> From<&'f DeviceArray<'g, T>> for DeviceFields<'f, 'g, T> {
    fn from(array: &'f DeviceArray<'g, T>) -> Self {
        Self::interleaved(array, 1)
    }
}

impl<'f, 'g, T> From<&'f mut DeviceArray<'g, T>> for DeviceFieldsMut<'f, 'g, T> {
    fn from(array: &'f mut DeviceArray<'g, T>) -> Self {
        Self::interleaved(array, 1)
    }
}

/// Fields as a kernel takes them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Addresses {
    width: u64,
    arrays: [u64; MAX_ARRAYS],
}

impl Addresses {
    /// Refuses anything but `fields` fields of `entries` values on `gpu`.
    pub(super) fn of<'g, T: Pod>(
        given: &Arrays<impl Deref<Target = DeviceArray<'g, T>>>,
        gpu: &Gpu,
        [fields, entries]: [usize; 2],
    ) -> Result<Self, Error> {
        given.check_lengths(fields, entries, |array| array.len())?;
        if given.arrays.len() > MAX_ARRAYS {
            return Err(CudaError::TooManyArrays(given.arrays.len()).into());
        }
        let mut addresses = Self { width: given.width as u64, ..Self::zeroed() };
        for (address, array) in addresses.arrays.iter_mut().zip(&given.arrays) {
            if !std::ptr::eq(array.gpu, gpu) {
                return Err(CudaError::ForeignArray.into());
            }
            *address = array.address();
        }
        Ok(addresses)
    }
}
