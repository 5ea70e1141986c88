//! Random numbers that are functions of their place, so that any rank can draw any of them.

/// A hash of `numbers`, by the output function of SplitMix64.
#[inline]
pub fn scramble<const N: usize>(numbers: [u64; N]) -> u64 {
    numbers.into_iter().fold(0u64, |state, number| {
        let state = (state ^ number).wrapping_add(0x9E37_79B9_7F4A_7C15);
        let state = (state ^ state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let state = (state ^ state >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        state ^ state >> 31
    })
}

/// A number below `limit`, from 64 random bits.
#[inline]
pub fn below(limit: u64, bits: u64) -> u64 {
    ((u128::from(bits) * u128::from(limit)) >> 64) as u64
}

/// A number from -1 to 1 that follows from `numbers`.
#[inline]
pub fn centred<const N: usize>(numbers: [u64; N]) -> f64 {
    scramble(numbers) as i64 as f64 / i64::MAX as f64
}

/// A permutation of the numbers below `size`: a Feistel network, applied until its result is in range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Permutation {
    size: u64,
    low_bits: u32,
    /// Of the lower and of the upper part of a number.
    masks: [u64; 2],
    key: u64,
}

impl Permutation {
    const ROUNDS: [u64; 4] = [0, 1, 2, 3];

    pub(super) fn new(size: u64, key: u64) -> Self {
        let bits = size.next_power_of_two().trailing_zeros().max(2);
        let (low_bits, all) = (bits / 2, (1 << bits) - 1);
        let low = (1 << low_bits) - 1;
        Self { size, low_bits, masks: [low, all ^ low], key }
    }

    #[inline]
    fn walk(&self, mut number: u64, rounds: impl Iterator<Item = u64> + Clone) -> u64 {
        loop {
            for round in rounds.clone() {
                let (kept, changed) = (round as usize % 2, 1 - round as usize % 2);
                let noise =
                    scramble([(number & self.masks[kept]) ^ self.key.wrapping_add(round << 56)]);
                number ^= (noise >> self.low_bits) & self.masks[changed];
            }
            if number < self.size {
                return number;
            }
        }
    }

    #[inline]
    pub(super) fn apply(&self, number: u64) -> u64 {
        self.walk(number, Self::ROUNDS.into_iter())
    }

    #[inline]
    pub(super) fn undo(&self, number: u64) -> u64 {
        self.walk(number, Self::ROUNDS.into_iter().rev())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permutation_of_any_size_stays_in_range_and_is_undone() {
        for size in (1..70).chain([1000, 4096]) {
            let permutation = Permutation::new(size, scramble([size]));
            for number in 0..size {
                let image = permutation.apply(number);
                assert!(image < size);
                assert_eq!(permutation.undo(image), number);
            }
        }
    }
}
