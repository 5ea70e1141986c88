//! Multilevel bisection: coarsen the graph, cut it, and improve the cut at each finer level.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::Graph;
use super::improve::{Improver, Score, Window};

/// Coarsening stops at this many vertices.
const COARSEST: usize = 30;

/// What stays the same through the levels of one bisection.
struct Search<'a> {
    window: Window,
    /// The vertices of the finest graph, and their total weight.
    vertices: usize,
    weight: usize,
    random: Xoshiro256PlusPlus,
    improver: &'a mut Improver,
}

/// Bisects `graph`, and returns each vertex's side. Its coarse levels are tried `tries` times.
pub fn bisect(
    graph: &Graph,
    window: Window,
    tries: usize,
    seed: u64,
    improver: &mut Improver,
) -> (Score, Vec<u8>) {
    let (vertices, weight) = (graph.len(), graph.weights.iter().sum::<u32>() as usize);
    let random = Xoshiro256PlusPlus::seed_from_u64(seed);
    Search { window, vertices, weight, random, improver }.bisect(graph, tries)
}

impl Search<'_> {
    /// The coarse levels decide where the cut lies and cost little, so only they are tried again.
    fn bisect(&mut self, graph: &Graph, tries: usize) -> (Score, Vec<u8>) {
        if graph.len() > (self.vertices / 8).clamp(100, 20_000) {
            return self.descend(graph, tries);
        }
        (1..tries).fold(self.descend(graph, 1), |best, _| best.min(self.descend(graph, 1)))
    }

    fn descend(&mut self, graph: &Graph, tries: usize) -> (Score, Vec<u8>) {
        // Clusters can balance only to within their own weight.
        let slack = if graph.len() == self.vertices { 0 } else { self.weight / graph.len() };
        let window = self.window.widened(slack as u32);
        if graph.len() > COARSEST {
            let (coarse, parents) =
                graph.coarsen((3 * self.weight / COARSEST) as u32, &mut self.random);
            // Scattered vertices have nothing to join.
            if coarse.len() * 10 < graph.len() * 9 {
                let (_, coarse_sides) = self.bisect(&coarse, tries);
                let mut sides: Vec<_> =
                    parents.iter().map(|&parent| coarse_sides[parent as usize]).collect();
                return (self.improver.improve(graph, &mut sides, window), sides);
            }
        }
        self.grow(graph, window).min(self.grow(graph, window))
    }

    /// Grows side 0 greedily from one vertex.
    fn grow(&mut self, graph: &Graph, window: Window) -> (Score, Vec<u8>) {
        let mut sides = vec![1; graph.len()];
        sides[self.random.random_range(0..graph.len())] = 0;
        (self.improver.improve(graph, &mut sides, window), sides)
    }
}
