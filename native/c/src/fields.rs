//! Where a caller's fields are.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use halocast_native::{Arrays, MAX_ENTRIES};
use smallvec::{SmallVec, smallvec};

use crate::arguments::{Enum, pointer, within};
use crate::failure::Failure;

/// The most fields in one operation. With it, no array's size in bytes can overflow.
pub(crate) const MAX_FIELDS: i64 = 1 << 20;

/// `halocast_fields`.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs, reason = "the header has them")]
pub struct Fields {
    pub r#type: c_int,
    pub layout: c_int,
    pub data: *mut c_void,
    pub length: i64,
    pub count: i64,
    pub stride: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Interleaved,
    Strided,
    Separate,
}

const LAYOUTS: Enum<Layout> =
    Enum("layout", &[Layout::Interleaved, Layout::Strided, Layout::Separate]);

/// Arrays of one length, each aligned and not null.
#[derive(Clone)]
pub(crate) struct Places {
    starts: SmallVec<[*mut u8; 4]>,
    /// The values in each array.
    values: usize,
    /// The fields in each array.
    width: usize,
}

impl Places {
    /// `count` fields without values, with which a rank takes part when its own are unfit.
    pub(crate) fn empty(count: usize) -> Self {
        Self {
            starts: smallvec![NonNull::<u64>::dangling().as_ptr().cast()],
            values: 0,
            width: count,
        }
    }

    /// # Safety
    /// A list of separate arrays has `count` pointers.
    #[inline]
    pub(crate) unsafe fn of(fields: &Fields, count: usize, size: usize) -> Result<Self, Failure> {
        let layout = LAYOUTS.value(fields.layout)?;
        let length = within("length", fields.length, 0..=MAX_ENTRIES as i64)?;
        if length == 0 {
            return Ok(Self::empty(count));
        }
        let data: *mut u8 = fields.data.cast();
        let (starts, width): (SmallVec<[*mut u8; 4]>, _) = match layout {
            Layout::Interleaved => (smallvec![data], count),
            Layout::Strided => {
                let most = i64::MAX / MAX_FIELDS / size as i64;
                let stride = within("stride", fields.stride, fields.length..=most)? * size;
                ((0..count).map(|field| data.wrapping_add(field * stride)).collect(), 1)
            }
            Layout::Separate => {
                let list = pointer("the list of arrays", data.cast::<*mut u8>(), count)?;
                // SAFETY: the caller vouches for the list.
                (unsafe { std::slice::from_raw_parts(list.as_ptr(), count) }.into(), 1)
            }
        };
        match starts.iter().all(|start| !start.is_null() && start.addr() & (size - 1) == 0) {
            true => Ok(Self { starts, values: length * width, width }),
            false => Err(Failure::Pointer("a field's array")),
        }
    }

    /// Refuses arrays to be written that share memory with each other, or with those in `read`.
    #[inline]
    pub(crate) fn check_apart(&self, read: Option<&Self>, size: usize) -> Result<(), Failure> {
        if self.values == 0 || self.starts.len() == 1 && read.is_none() {
            return Ok(());
        }
        let (mut written, bytes) = (self.starts.clone(), self.values * size);
        written.sort_unstable();
        let overlaps = |start: &*mut u8, other_bytes: usize| {
            let next = written.partition_point(|own| own.wrapping_add(bytes) <= *start);
            written.get(next).is_some_and(|&own| own < start.wrapping_add(other_bytes))
        };
        let read = read.filter(|read| read.values > 0);
        let crosses =
            |read: &Self| read.starts.iter().any(|start| overlaps(start, read.values * size));
        let touches = |pair: &[*mut u8]| pair[1] < pair[0].wrapping_add(bytes);
        match written.windows(2).any(touches) || read.is_some_and(crosses) {
            true => Err(Failure::Conflict(
                "an array that is written overlaps another; give each its own memory",
            )),
            false => Ok(()),
        }
    }

    /// The start and the number of values of each array.
    pub(crate) fn each<T>(&self) -> impl Iterator<Item = (*mut T, usize)> {
        self.starts.iter().map(|start| (start.cast(), self.values))
    }

    /// The fields, given something for each array of [`Self::each`].
    #[inline]
    pub(crate) fn arrange<A>(&self, mut arrays: impl Iterator<Item = A>) -> Arrays<A> {
        if self.width > 1
            && let Some(only) = arrays.next()
        {
            return Arrays::interleaved(only, self.width);
        }
        Arrays::separate(arrays)
    }
}
