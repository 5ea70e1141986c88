//! The types that a field may have.

use crate::mpi::{Number, Reduction};

/// A type of a field's values: `f32`, `f64`, `i32` or `i64`.
pub trait Value: Number {
    /// The smallest and the largest finite value.
    const RANGE: [Self; 2];

    /// NaN, where the type has it.
    const NOT_A_NUMBER: Option<Self>;

    /// The result for a point to which no copy contributes. As in gslib, it is finite.
    fn of_no_copies(reduction: Reduction) -> Self {
        match reduction {
            Reduction::Sum => Self::zeroed(),
            Reduction::Product => Self::identity(reduction),
            Reduction::Minimum => Self::RANGE[1],
            Reduction::Maximum => Self::RANGE[0],
        }
    }
}

macro_rules! values {
    ($($value:ty: $not_a_number:expr),*) => {$(
        impl Value for $value {
            const RANGE: [Self; 2] = [Self::MIN, Self::MAX];
            const NOT_A_NUMBER: Option<Self> = $not_a_number;
        }
    )*};
}

values!(f32: Some(f32::NAN), f64: Some(f64::NAN), i32: None, i64: None);
