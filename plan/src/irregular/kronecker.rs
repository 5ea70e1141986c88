//! A Kronecker graph with the parameters of Graph500, of which any rank can draw any edge.

use super::random::{Permutation, scramble};

/// The chances that a bit of an edge's two ends is 0 in both, 1 in a given one alone, and 1 in both.
pub(super) const NEITHER: f64 = 0.57;
pub(super) const ONE: f64 = 0.19;
pub(super) const BOTH: f64 = 0.05;

/// An undirected graph, with repeated edges and loops.
#[derive(Clone, Copy, Debug)]
pub struct Kronecker {
    scale: u32,
    key: u64,
    /// Spreads the vertices of high degree over the ranks.
    names: Permutation,
}

impl Kronecker {
    /// Graph500's edge factor.
    pub const EDGES_PER_VERTEX: u64 = 16;

    /// The graph of `seed` on `vertices` vertices, which is a power of two.
    pub fn new(vertices: u64, seed: u64) -> Self {
        let [key, names] = [0, 1].map(|stream| scramble([seed, stream]));
        Self { scale: vertices.trailing_zeros(), key, names: Permutation::new(vertices, names) }
    }

    /// The number of edges.
    pub fn edges(&self) -> u64 {
        Self::EDGES_PER_VERTEX << self.scale
    }

    /// Where a search starts: the vertex of the highest expected degree, which is never isolated.
    pub fn root(&self) -> u64 {
        self.names.apply(0)
    }

    /// The ends of one edge.
    pub fn edge(&self, index: u64) -> [u64; 2] {
        const DRAW_BITS: u32 = 16;
        const DRAWS_PER_WORD: u32 = 64 / DRAW_BITS;
        let [first, second, third] = [NEITHER, NEITHER + ONE, 1.0 - BOTH]
            .map(|chance| (chance * f64::from(1 << DRAW_BITS)) as u16);
        let (stream, mut ends, mut bits) = (scramble([self.key ^ index]), [0, 0], 0);
        for bit in 0..self.scale {
            bits = match bit % DRAWS_PER_WORD {
                0 => scramble([stream.wrapping_add(bit.into())]),
                _ => bits >> DRAW_BITS,
            };
            let draw = bits as u16;
            ends[0] |= u64::from(draw >= second) << bit;
            ends[1] |= u64::from((draw >= first) ^ (draw >= second) ^ (draw >= third)) << bit;
        }
        ends.map(|end| self.names.apply(end))
    }
}
