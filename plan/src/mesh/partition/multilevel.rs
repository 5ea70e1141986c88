//! Multilevel bisection: coarsen the graph, cut it, and improve the cut at each finer level.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::graph::Graph;
use super::improve::{Improver, Score, Window};

/// What stays the same through the levels of one bisection.
struct Search<'a> {
    window: Window,
    elements: usize,
    random: Xoshiro256PlusPlus,
    improver: &'a mut Improver,
}

/// Bisects a graph whose vertices all weigh 1.
pub(super) fn bisect(
    graph: &Graph,
    window: Window,
    seed: u64,
    improver: &mut Improver,
) -> (Score, Vec<u8>) {
    let random = Xoshiro256PlusPlus::seed_from_u64(seed);
    Search {
        window,
        elements: graph.len(),
        random,
        improver,
    }
    .bisect(graph, false)
}

impl Search<'_> {
    /// The coarse levels decide where the cut lies and cost little, so they are tried many times.
    fn bisect(&mut self, graph: &Graph, forked: bool) -> (Score, Vec<u8>) {
        if forked || graph.len() > (self.elements / 8).max(100).min(20000) {
            return self.descend(graph, forked);
        }
        let tries = 4.min(1 + self.elements / 32);
        (1..tries).fold(self.descend(graph, true), |best, _| {
            best.min(self.descend(graph, true))
        })
    }

    fn descend(&mut self, graph: &Graph, forked: bool) -> (Score, Vec<u8>) {
        let coarsest = 30;
        let slack = if graph.len() == self.elements {
            0
        } else {
            self.elements / graph.len()
        };
        let window = self.window.widened(slack as u32);
        if graph.len() > coarsest {
            let (coarse, parents) =
                graph.coarsen((3 * self.elements / coarsest) as u32, &mut self.random);
            if coarse.len() * 10 < graph.len() * 9 {
                let (_, coarse_sides) = self.bisect(&coarse, forked);
                let mut sides: Vec<_> = parents
                    .iter()
                    .map(|&parent| coarse_sides[parent as usize])
                    .collect();
                return (self.improver.improve(graph, &mut sides, window), sides);
            }
        }
        (1..2).fold(self.grow(graph, window), |best, _| {
            best.min(self.grow(graph, window))
        })
    }

    /// Grows side 0 greedily from one vertex.
    fn grow(&mut self, graph: &Graph, window: Window) -> (Score, Vec<u8>) {
        let mut sides = vec![1; graph.len()];
        sides[self.random.random_range(0..graph.len())] = 0;
        (self.improver.improve(graph, &mut sides, window), sides)
    }
}
