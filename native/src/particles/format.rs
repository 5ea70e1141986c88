//! How a caller keeps its particles.

use bytemuck::Pod;
use halocast_plan::choices::ValueType;
use halocast_plan::particles::domain::AXIS_NAMES;

use super::MigrationError;

/// The most arrays that particles may be spread over.
pub const MAX_ATTRIBUTES: usize = 4096;

/// The largest particle.
pub const MAX_PARTICLE_BYTES: usize = 1 << 24;

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// The type of a coordinate: `f32` or `f64`.
pub trait Real: Pod + PartialOrd + Into<f64> + sealed::Sealed {
    /// Its name at run time.
    const TYPE: ValueType;

    /// The value nearest to `value`.
    fn nearest(value: f64) -> Self;

    /// The next larger value.
    fn above(self) -> Self;

    /// The next smaller value.
    fn below(self) -> Self;
}

macro_rules! reals {
    ($($real:ident $variant:ident),*) => {$(
        impl Real for $real {
            const TYPE: ValueType = ValueType::$variant;

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as $real
            }

            fn above(self) -> Self {
                self.next_up()
            }

            fn below(self) -> Self {
                self.next_down()
            }
        }
    )*};
}
reals!(f32 F32, f64 F64);

/// Where one coordinate of a position is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coordinate {
    /// The index of its array.
    pub array: usize,
    /// Its first byte within an item.
    pub offset: usize,
}

/// Arrays with one item for each particle, and where the position is among them.
///
/// A particle travels as a record: its items one after another, with nothing between or around them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    item_bytes: Vec<usize>,
    precision: ValueType,
    coordinates: Vec<Coordinate>,
    particle_bytes: usize,
}

impl Format {
    /// Any arrays, with items of these sizes. Nothing needs to be aligned.
    pub fn new(
        item_bytes: &[usize],
        precision: ValueType,
        coordinates: &[Coordinate],
    ) -> Result<Self, MigrationError> {
        if !(2..=3).contains(&coordinates.len()) {
            return Err(MigrationError::Dimensions(coordinates.len()));
        }
        if !(1..=MAX_ATTRIBUTES).contains(&item_bytes.len()) {
            return Err(MigrationError::Attributes(item_bytes.len()));
        }
        let particle_bytes = item_bytes.iter().fold(0, |sum, &bytes| bytes.saturating_add(sum));
        if item_bytes.contains(&0) || particle_bytes > MAX_PARTICLE_BYTES {
            return Err(MigrationError::ItemBytes);
        }
        let size = precision.size().0 as usize;
        for (axis, &Coordinate { array, offset }) in coordinates.iter().enumerate() {
            let fits =
                item_bytes.get(array).is_some_and(|&item| offset.saturating_add(size) <= item);
            let meets =
                |other: &Coordinate| other.array == array && other.offset.abs_diff(offset) < size;
            if !fits || coordinates[..axis].iter().any(meets) {
                return Err(MigrationError::Coordinate(AXIS_NAMES[axis]));
            }
        }
        Ok(Self {
            item_bytes: item_bytes.into(),
            precision,
            coordinates: coordinates.into(),
            particle_bytes,
        })
    }

    /// An array of whole positions, then an array for each of the other attributes' sizes.
    pub fn interleaved<T: Real>(
        dimensions: usize,
        others: &[usize],
    ) -> Result<Self, MigrationError> {
        let items = [&[dimensions.saturating_mul(size_of::<T>())], others].concat();
        Self::by_axis::<T>(dimensions, &items, |axis| [0, axis * size_of::<T>()])
    }

    /// An array for each coordinate, then one for each of the other attributes' sizes.
    pub fn apart<T: Real>(dimensions: usize, others: &[usize]) -> Result<Self, MigrationError> {
        let items = [&[size_of::<T>(); 3][..dimensions.min(3)], others].concat();
        Self::by_axis::<T>(dimensions, &items, |axis| [axis, 0])
    }

    /// One array of structs of `bytes`, each with its coordinates together from `offset` on.
    pub fn structs<T: Real>(
        dimensions: usize,
        bytes: usize,
        offset: usize,
    ) -> Result<Self, MigrationError> {
        Self::by_axis::<T>(dimensions, &[bytes], |axis| {
            [0, offset.saturating_add(axis * size_of::<T>())]
        })
    }

    fn by_axis<T: Real>(
        dimensions: usize,
        items: &[usize],
        place: impl Fn(usize) -> [usize; 2],
    ) -> Result<Self, MigrationError> {
        let all = [0, 1, 2].map(place).map(|[array, offset]| Coordinate { array, offset });
        Self::new(
            items,
            T::TYPE,
            all.get(..dimensions).ok_or(MigrationError::Dimensions(dimensions))?,
        )
    }

    /// The size of an item of each array.
    pub fn item_bytes(&self) -> &[usize] {
        &self.item_bytes
    }

    /// The type of the coordinates.
    pub fn precision(&self) -> ValueType {
        self.precision
    }

    /// Where they are.
    pub fn coordinates(&self) -> &[Coordinate] {
        &self.coordinates
    }

    /// The size of a particle, and of its record.
    pub fn particle_bytes(&self) -> usize {
        self.particle_bytes
    }

    /// The format of an array of records.
    pub(crate) fn of_records(&self) -> Self {
        let in_record = |&Coordinate { array, offset }: &Coordinate| Coordinate {
            array: 0,
            offset: self.item_bytes[..array].iter().sum::<usize>() + offset,
        };
        Self {
            item_bytes: vec![self.particle_bytes],
            coordinates: self.coordinates.iter().map(in_record).collect(),
            ..*self
        }
    }

    /// Checks that there is a length, in bytes, for each array, and that all `fit` as many `particles`.
    pub(crate) fn check(
        &self,
        lengths: impl ExactSizeIterator<Item = usize>,
        particles: usize,
        fit: impl Fn(&usize, &usize) -> bool,
    ) -> Result<(), MigrationError> {
        let (given, expected) = (lengths.len(), self.item_bytes.len());
        if given != expected {
            return Err(MigrationError::ArrayCount { given, expected });
        }
        lengths.zip(&self.item_bytes).enumerate().try_for_each(|(array, (bytes, item))| {
            let expected = item.saturating_mul(particles);
            let refusal = || MigrationError::ArrayLength { array, bytes, particles, expected };
            fit(&bytes, &expected).then_some(()).ok_or_else(refusal)
        })
    }
}
