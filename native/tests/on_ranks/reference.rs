//! The meaning of each operation, worked out from the ids and values of all ranks.

use std::collections::BTreeMap;
use std::fmt::Debug;

use halocast_native::{Mode, Reduction, Value};

/// A type with results that do not depend on the order of the terms, for the values that `of` gives.
pub trait Exact: Value + Debug {
    const LIMITS: [Self; 2];

    fn of(small: i8) -> Self;

    fn reduce(self, other: Self, reduction: Reduction) -> Self;
}

macro_rules! exact {
    ($($value:ty: $of:expr, $add:expr, $mul:expr;)*) => {$(
        impl Exact for $value {
            const LIMITS: [Self; 2] = [Self::MIN, Self::MAX];

            fn of(small: i8) -> Self {
                $of(small)
            }

            fn reduce(self, other: Self, reduction: Reduction) -> Self {
                match reduction {
                    Reduction::Sum => $add(self, other),
                    Reduction::Product => $mul(self, other),
                    Reduction::Minimum => self.min(other),
                    Reduction::Maximum => self.max(other),
                }
            }
        }
    )*};
}

/// Signed powers of two.
fn power(small: i8) -> f32 {
    f32::from(small.signum()) * 2f32.powi(i32::from(small.abs() % 5) - 2)
}

exact! {
    f32: power, std::ops::Add::add, std::ops::Mul::mul;
    f64: |small| f64::from(power(small)), std::ops::Add::add, std::ops::Mul::mul;
    // Odd multiples of a large number, whose sums and products wrap.
    i32: |small| i32::from(small | 1) * 16_777_213, i32::wrapping_add, i32::wrapping_mul;
    i64: |small| i64::from(small | 1) * ((1 << 56) - 3), i64::wrapping_add, i64::wrapping_mul;
}

/// A value that differs with every argument, and is as often negative as positive.
pub fn input<T: Exact>(one: usize, other: usize, salt: usize) -> T {
    let mixed = (one * 7919 + other * 104_729 + salt * 1_299_709) % 251;
    T::of((mixed as i32 - 125) as i8 | 1)
}

/// The rank, the entry and the flag of each copy of each point.
pub struct Points(BTreeMap<i64, Vec<(usize, usize, bool)>>);

impl Points {
    pub fn new(all_ids: &[Vec<i64>]) -> Self {
        let mut points: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (rank, ids) in all_ids.iter().enumerate() {
            for (entry, id) in ids.iter().enumerate().filter(|(_, id)| **id != 0) {
                let copies = points.entry(id.abs()).or_default();
                copies.push((rank, entry, *id < 0));
            }
        }
        Self(points)
    }

    /// The rank and the entry that `gs_unique` leaves unflagged.
    pub fn owner(&self, id: i64) -> Option<(usize, usize)> {
        let mut firsts = self.0.get(&id.abs())?.clone();
        firsts.retain(|copy| !copy.2);
        firsts.dedup_by_key(|copy| copy.0);
        let (rank, entry, _) = firsts[(id.unsigned_abs() as usize).checked_rem(firsts.len())?];
        Some((rank, entry))
    }

    /// `value` is given a rank and an entry.
    pub fn reduce<T: Exact>(
        &self,
        id: i64,
        (reduction, mode): (Reduction, Mode),
        value: impl Fn(usize, usize) -> T,
    ) -> T {
        let copies = self.0[&id.abs()].iter();
        let read = copies.filter(|copy| !(copy.2 && mode == Mode::Plain));
        let terms = read.map(|&(rank, entry, _)| value(rank, entry));
        let empty = match reduction {
            Reduction::Sum => T::zeroed(),
            Reduction::Product => T::identity(reduction),
            Reduction::Minimum => T::LIMITS[1],
            Reduction::Maximum => T::LIMITS[0],
        };
        terms.reduce(|one, other| one.reduce(other, reduction)).unwrap_or(empty)
    }
}

pub fn is_written(id: i64, mode: Mode) -> bool {
    id > 0 || id < 0 && mode != Mode::Transposed
}
