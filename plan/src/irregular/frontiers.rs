//! The expected levels of a search of a Kronecker graph, without drawing the graph.
//!
//! Vertices with equally many 1 bits have the same expected degree, and so form a class. The edges
//! between two classes are taken to be spread evenly over their vertices.

use super::kronecker::{BOTH, Kronecker, NEITHER, ONE};

/// A level that is expected to have fewer vertices than this ends the search.
const LAST_VERTICES: f64 = 0.05;

/// The vertices at one distance from the root, and their edges.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frontier {
    pub(super) vertices: f64,
    pub(super) edges: f64,
}

fn choose(all: usize, some: usize) -> f64 {
    (0..some).map(|taken| all.saturating_sub(taken) as f64 / (taken + 1) as f64).product()
}

/// The expected edges from one vertex with `own` 1 bits to all that have `other`.
fn edges_between(scale: usize, own: usize, other: usize) -> f64 {
    let chance = |common: usize| {
        let apart = own + other - 2 * common;
        choose(own, common)
            * choose(scale - own, other - common)
            * BOTH.powi(common as i32)
            * ONE.powi(apart as i32)
            * NEITHER.powi((scale - apart - common) as i32)
    };
    let commons = (own + other).saturating_sub(scale)..=own.min(other);
    ((2 * Kronecker::EDGES_PER_VERTEX) << scale) as f64 * commons.map(chance).sum::<f64>()
}

/// The levels of a search from the root of a graph of `vertices` vertices.
pub(super) fn expected(vertices: u64) -> Vec<Frontier> {
    let scale = vertices.trailing_zeros() as usize;
    let classes = || 0..=scale;
    let links: Vec<Vec<f64>> = classes()
        .map(|own| classes().map(|other| edges_between(scale, own, other)).collect())
        .collect();
    // Both are shares of each class. The root is the one vertex of class 0.
    let mut frontier: Vec<f64> = classes().map(|class| f64::from(class == 0)).collect();
    let mut unseen: Vec<f64> = frontier.iter().map(|share| 1.0 - share).collect();
    let mut levels = vec![Frontier { vertices: 1.0, edges: links[0].iter().sum() }];
    loop {
        let mut level = Frontier { vertices: 0.0, edges: 0.0 };
        let reach = |class: usize| {
            let edges_to = |shares: &[f64]| -> f64 {
                links[class].iter().zip(shares).map(|(edges, share)| edges * share).sum()
            };
            let (back, onward) = (edges_to(&frontier), edges_to(&unseen));
            let (chance, candidates) = (-(-back).exp_m1(), unseen[class] * choose(scale, class));
            level.vertices += candidates * chance;
            level.edges += candidates * (back + chance * onward);
            unseen[class] * chance
        };
        frontier = classes().map(reach).collect();
        unseen.iter_mut().zip(&frontier).for_each(|(unseen, reached)| *unseen -= reached);
        if level.vertices < LAST_VERTICES {
            return levels;
        }
        levels.push(level);
    }
}
