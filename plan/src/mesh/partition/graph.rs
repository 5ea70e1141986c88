//! A weighted graph of elements or clusters of them, and its coarsening.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::cells::Cell;

const UNMATCHED: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub(super) struct Edge {
    pub to: u32,
    /// Faces.
    pub weight: u32,
}

pub(super) struct Graph {
    starts: Vec<u32>,
    edges: Vec<Edge>,
    /// Each vertex's number of elements.
    pub weights: Vec<u32>,
}

impl Graph {
    pub fn of_cells(cells: &[Cell]) -> Self {
        let mut starts = Vec::with_capacity(cells.len() + 1);
        let mut edges = Vec::with_capacity(cells.len() * 6);
        starts.push(0);
        for cell in cells {
            cell.linked()
                .for_each(|to| edges.push(Edge { to, weight: 1 }));
            starts.push(edges.len() as u32);
        }
        Self {
            starts,
            edges,
            weights: vec![1; cells.len()],
        }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn edges(&self, vertex: usize) -> &[Edge] {
        &self.edges[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }

    /// Joins strongly connected pairs that weigh at most `heaviest` together. Returns the smaller
    /// graph, and each vertex's place in it.
    pub fn coarsen(&self, heaviest: u32, random: &mut Xoshiro256PlusPlus) -> (Self, Vec<u32>) {
        let mut parents = vec![UNMATCHED; self.len()];
        let mut pairs = Vec::with_capacity(self.len() * 3 / 5);
        let (first, salt) = (
            random.random_range(0..self.len()),
            random.random::<u32>() | 1,
        );
        for vertex in (first..self.len()).chain(0..first) {
            if parents[vertex] != UNMATCHED {
                continue;
            }
            let room = heaviest.saturating_sub(self.weights[vertex]);
            // The rating is above, and the partner below, with a few random bits to break ties.
            let mut best = vertex as u64;
            for edge in self.edges(vertex) {
                let weight = self.weights[edge.to as usize];
                let rating = (edge.weight as f32 * edge.weight as f32 / weight as f32).to_bits();
                let rating = rating & !0xff | edge.to.wrapping_mul(salt) >> 24;
                let free = (parents[edge.to as usize] == UNMATCHED) & (weight <= room);
                best = best.max(
                    u64::from(rating * u32::from(free)) << 32
                        | u64::from(edge.to * u32::from(free)),
                );
            }
            parents[vertex] = pairs.len() as u32;
            parents[best as u32 as usize] = pairs.len() as u32;
            pairs.push([vertex as u32, best as u32]);
        }
        (self.contract(&pairs, &parents), parents)
    }

    /// A vertex that stays single is paired with itself.
    fn contract(&self, pairs: &[[u32; 2]], parents: &[u32]) -> Self {
        let mut starts = Vec::with_capacity(pairs.len() + 1);
        let mut weights = Vec::with_capacity(pairs.len());
        // Edge 0 collects the edges inside a pair, which spares the loop a branch.
        let mut edges = vec![Edge::default(); 1];
        edges.reserve(self.edges.len() * 3 / 4);
        let mut slots = vec![0u32; pairs.len()];
        let mut end = 1;
        starts.push(end);
        for (parent, pair) in pairs.iter().enumerate() {
            let (start, mut weight) = (end, 0);
            for &member in &pair[..1 + usize::from(pair[0] != pair[1])] {
                weight += self.weights[member as usize];
                let own = self.edges(member as usize);
                if edges.len() < end as usize + own.len() {
                    edges.resize(
                        (end as usize + own.len()).max(edges.capacity().min(edges.len() + 4096)),
                        Edge::default(),
                    );
                }
                for edge in own {
                    let to = parents[edge.to as usize];
                    let known = slots[to as usize];
                    let outside = to as usize != parent;
                    let slot = if known < start { end } else { known } * u32::from(outside);
                    end += u32::from(slot == end);
                    slots[to as usize] = slot;
                    let merged = &mut edges[slot as usize];
                    *merged = Edge {
                        to,
                        weight: merged.weight + edge.weight,
                    };
                }
            }
            weights.push(weight);
            starts.push(end);
        }
        edges.truncate(end as usize);
        Self {
            starts,
            edges,
            weights,
        }
    }
}
