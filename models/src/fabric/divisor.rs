//! Division by a number that is known in advance.

/// Divides with one multiplication, so that routes need neither tables nor set-up.
/// It is exact while both numbers are below 2^31.
#[derive(Clone, Copy, Debug)]
pub(super) struct Divisor {
    reciprocal: u64,
    value: u32,
}

impl Divisor {
    pub(super) fn new(value: u32) -> Self {
        // 2^63 and not 2^64, which would overflow for a divisor of 1.
        let reciprocal = (1 << 63) / u64::from(value) + 1;
        Self { reciprocal, value }
    }

    #[inline]
    pub(super) fn get(self) -> u32 {
        self.value
    }

    #[inline]
    pub(super) fn quotient(self, number: u32) -> u32 {
        ((u128::from(self.reciprocal) * u128::from(2 * number)) >> 64) as u32
    }

    #[inline]
    pub(super) fn remainder(self, number: u32) -> u32 {
        number - self.quotient(number) * self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_processor_around_multiples() {
        let largest = (1 << 31) - 1;
        for value in (1..2000).chain([65_535, 65_536, 1 << 24, 999_999_937, largest]) {
            let last = largest / value * value;
            for number in [0, 1, value - 1, value, last - 1, last, largest] {
                assert_eq!(Divisor::new(value).quotient(number), number / value);
                assert_eq!(Divisor::new(value).remainder(number), number % value);
            }
        }
    }
}
