//! The arrays that an operation reads and writes.

use smallvec::{SmallVec, smallvec};

use crate::Error;

/// One or more fields, each with a value for every entry. Use it as [`Fields`] or [`FieldsMut`].
#[derive(Debug)]
pub struct Arrays<A> {
    pub(crate) arrays: SmallVec<[A; 4]>,
    /// The fields in each array.
    pub(crate) width: usize,
}

/// Fields that are read. A reference to a slice, an array or a vector converts into one field.
pub type Fields<'a, T> = Arrays<&'a [T]>;

/// Fields that are written. A reference to a slice, an array or a vector converts into one field.
pub type FieldsMut<'a, T> = Arrays<&'a mut [T]>;

impl<A> Arrays<A> {
    /// One array in which each entry has `fields` adjacent values.
    pub fn interleaved(values: A, fields: usize) -> Self {
        Self { arrays: smallvec![values], width: fields }
    }

    /// An array for each field.
    pub fn separate(arrays: impl IntoIterator<Item = A>) -> Self {
        Self { arrays: arrays.into_iter().collect(), width: 1 }
    }

    /// The number of fields.
    pub fn count(&self) -> usize {
        self.arrays.len() * self.width
    }

    /// Refuses anything but `fields` fields of `entries` values.
    pub(crate) fn check<T>(&self, fields: usize, entries: usize) -> Result<(), Error>
    where
        A: AsRef<[T]>,
    {
        self.check_lengths(fields, entries, |array| array.as_ref().len())
    }

    /// The same for arrays that are not slices.
    pub(crate) fn check_lengths(
        &self,
        fields: usize,
        entries: usize,
        length: impl Fn(&A) -> usize,
    ) -> Result<(), Error> {
        if self.count() != fields {
            return Err(Error::FieldCount { given: self.count(), expected: fields });
        }
        let expected = entries.saturating_mul(self.width);
        let mut lengths = self.arrays.iter().map(length);
        match lengths.find(|&given| given != expected) {
            Some(given) => Err(Error::FieldLength { given, expected }),
            None => Ok(()),
        }
    }
}

impl<T> FieldsMut<'_, T> {
    /// The same fields, to be read.
    pub fn as_fields(&self) -> Fields<'_, T> {
        Arrays { arrays: self.arrays.iter().map(|array| &**array).collect(), width: self.width }
    }
}

impl<'a, T, S: AsRef<[T]> + ?Sized> From<&'a S> for Fields<'a, T> {
    fn from(values: &'a S) -> Self {
        Self::interleaved(values.as_ref(), 1)
    }
}

impl<'a, T, S: AsMut<[T]> + ?Sized> From<&'a mut S> for FieldsMut<'a, T> {
    fn from(values: &'a mut S) -> Self {
        Self::interleaved(values.as_mut(), 1)
    }
}
