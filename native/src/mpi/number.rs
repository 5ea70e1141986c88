//! The types of values, and the ways to combine them.

use ::mpi::ffi;
use bytemuck::Pod;

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Their sum. Integers wrap around.
    Sum,
    /// Their product. Integers wrap around.
    Product,
    /// The smallest.
    Minimum,
    /// The largest.
    Maximum,
}

impl Reduction {
    pub(super) fn operation(self) -> ffi::MPI_Op {
        // SAFETY: the statics are constants.
        unsafe {
            match self {
                Self::Sum => ffi::RSMPI_SUM,
                Self::Product => ffi::RSMPI_PROD,
                Self::Minimum => ffi::RSMPI_MIN,
                Self::Maximum => ffi::RSMPI_MAX,
            }
        }
    }
}

/// A reduction of one type of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Combination {
    /// The type.
    pub number: NumberType,
    /// The reduction.
    pub reduction: Reduction,
}

impl Combination {
    /// `reduction` on values of type `T`.
    pub fn of<T: Number>(reduction: Reduction) -> Self {
        Self {
            number: T::TYPE,
            reduction,
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A type that MPI can reduce.
pub trait Number: Pod + PartialOrd + sealed::Sealed {
    /// Its name at run time.
    const TYPE: NumberType;

    /// The value that changes nothing when combined.
    fn identity(reduction: Reduction) -> Self;

    /// Combines two values. With a constant `reduction` this is one instruction.
    fn combine(self, other: Self, reduction: Reduction) -> Self;
}

macro_rules! numbers {
    ($($number:ident $variant:ident $datatype:ident $add:path, $mul:path, $least:ident $most:ident;)*) => {
        /// A type of value, at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum NumberType {
            $(#[doc = concat!("`", stringify!($number), "`")] $variant,)*
        }

        impl NumberType {
            /// The bytes of one value.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$number>(),)*
                }
            }

            pub(super) fn datatype(self) -> ffi::MPI_Datatype {
                match self {
                    // SAFETY: the static is a constant.
                    $(Self::$variant => unsafe { ffi::$datatype },)*
                }
            }
        }

        $(
            impl sealed::Sealed for $number {}

            impl Number for $number {
                const TYPE: NumberType = NumberType::$variant;

                #[inline(always)]
                fn identity(reduction: Reduction) -> Self {
                    match reduction {
                        Reduction::Sum => 0u8.into(),
                        Reduction::Product => 1u8.into(),
                        Reduction::Minimum => Self::$most,
                        Reduction::Maximum => Self::$least,
                    }
                }

                #[inline(always)]
                fn combine(self, other: Self, reduction: Reduction) -> Self {
                    match reduction {
                        Reduction::Sum => $add(self, other),
                        Reduction::Product => $mul(self, other),
                        Reduction::Minimum if other < self => other,
                        Reduction::Maximum if other > self => other,
                        Reduction::Minimum | Reduction::Maximum => self,
                    }
                }
            }
        )*
    };
}

numbers! {
    u8 U8 RSMPI_UINT8_T u8::wrapping_add, u8::wrapping_mul, MIN MAX;
    u64 U64 RSMPI_UINT64_T u64::wrapping_add, u64::wrapping_mul, MIN MAX;
    i32 I32 RSMPI_INT32_T i32::wrapping_add, i32::wrapping_mul, MIN MAX;
    i64 I64 RSMPI_INT64_T i64::wrapping_add, i64::wrapping_mul, MIN MAX;
    f32 F32 RSMPI_FLOAT std::ops::Add::add, std::ops::Mul::mul, NEG_INFINITY INFINITY;
    f64 F64 RSMPI_DOUBLE std::ops::Add::add, std::ops::Mul::mul, NEG_INFINITY INFINITY;
}
