//! Data that names its case, its ranks and its index, and what reductions must make of it.

use halocast_traces::probes::Arithmetic;

/// Fills what must not be read or written. As an integer or a double it is far from any data.
pub(super) const POISON: u8 = 0x5A;

/// 2^64 over the golden ratio.
const STIR: u64 = 0x9E37_79B9_7F4A_7C15;

/// The data of one case.
#[derive(Clone, Copy)]
pub(super) struct Answers {
    salt: u64,
    ranks: u64,
}

#[inline]
fn stirred(value: u64) -> u64 {
    let value = (value ^ value >> 31).wrapping_mul(STIR);
    value ^ value >> 29
}

impl Answers {
    pub(super) fn new(salt: u64, ranks: usize) -> Self {
        Self { salt: stirred(stirred(salt).wrapping_add(STIR)), ranks: ranks as u64 }
    }

    /// Other data, for a further round of the same case.
    pub(super) fn next(self) -> Self {
        Self::new(self.salt, self.ranks as usize)
    }

    /// What `from` has for `to`.
    pub(super) fn block(self, from: usize, to: usize, bytes: usize) -> Vec<u8> {
        let first = stirred(self.salt ^ ((from as u64) << 32 | to as u64));
        let mut block = vec![0; bytes.next_multiple_of(8)];
        for (index, word) in block.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            *word = stirred(first.wrapping_add(index as u64)).to_ne_bytes();
        }
        block.truncate(bytes);
        block
    }

    /// The reduction of the vectors of `ranks`, for `bytes` bytes from byte `start`. One rank gives its own.
    ///
    /// Rank r has a + r b at each index, for small a and b, so sums are exact in any order and take no
    /// pass over the ranks. For a maximum, which is only asked of all ranks or one, r rotates with the index.
    pub(super) fn reduced(
        self,
        arithmetic: Arithmetic,
        ranks: std::ops::Range<usize>,
        start: usize,
        bytes: usize,
    ) -> Vec<u8> {
        let (count, first) = (ranks.len() as u64, ranks.start as u64);
        let total = ranks.sum::<usize>() as u64;
        let value = |index: u64| {
            let random = stirred(self.salt.wrapping_add(index));
            let (a, b) = (1 + random % 1024, 1 + (random >> 32) % 16);
            match (arithmetic, count) {
                (Arithmetic::IntegerMaximum, 1) => a + (first + index) % self.ranks * b,
                (Arithmetic::IntegerMaximum, _) => a + (self.ranks - 1) * b,
                _ => count * a + total * b,
            }
        };
        match arithmetic {
            Arithmetic::None | Arithmetic::IntegerSum => {
                vector(start, bytes, |index| (value(index) as i32).to_ne_bytes())
            }
            Arithmetic::DoubleSum => {
                vector(start, bytes, |index| (value(index) as f64).to_ne_bytes())
            }
            Arithmetic::IntegerMaximum => vector(start, bytes, |index| value(index).to_ne_bytes()),
        }
    }
}

fn vector<const N: usize>(start: usize, bytes: usize, value: impl Fn(u64) -> [u8; N]) -> Vec<u8> {
    let mut vector = vec![0; bytes];
    for (index, item) in vector.as_chunks_mut::<N>().0.iter_mut().enumerate() {
        *item = value((start / N + index) as u64);
    }
    vector
}

/// `bytes` of poison.
pub(super) fn poison(bytes: usize) -> Vec<u8> {
    vec![POISON; bytes]
}

/// `blocks` at intervals of `stride`, with poison between them.
pub(super) fn spaced(stride: usize, blocks: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut all = Vec::new();
    for block in blocks {
        let end = all.len() + stride;
        all.extend_from_slice(&block);
        all.resize(end, POISON);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closed_forms_are_the_reductions_of_the_ranks_own_vectors() {
        let answers = Answers::new(11, 5);
        let of = |arithmetic, ranks| answers.reduced(arithmetic, ranks, 16, 64);
        let sums =
            |ranks| bytemuck::pod_collect_to_vec::<u8, f64>(&of(Arithmetic::DoubleSum, ranks));
        let maxima =
            |ranks| bytemuck::pod_collect_to_vec::<u8, u64>(&of(Arithmetic::IntegerMaximum, ranks));
        for index in 0..8 {
            let sum: f64 = (1..4).map(|rank| sums(rank..rank + 1)[index]).sum();
            assert_eq!(sums(1..4)[index], sum);
            assert_eq!(Some(maxima(0..5)[index]), (0..5).map(|r| maxima(r..r + 1)[index]).max());
        }
    }
}
