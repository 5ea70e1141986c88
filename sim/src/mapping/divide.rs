//! Recursive bisection down a hierarchy of hardware.

use halocast_plan::graph::{self, Graph, Improver, Window};

/// Graphs of at least this many vertices are worth a thread.
const PARALLEL_VERTICES: usize = 512;

/// Small graphs get fewer tries, since annealing mends their cuts.
const VERTICES_PER_TRY: usize = 256;

/// A part of the machine that takes tasks.
#[derive(Clone, Copy)]
pub(super) struct Bin {
    /// The larger parts that hold it, the largest first. Bins are sorted by this.
    pub(super) path: [u32; 3],
    /// Its share of the tasks' weight.
    pub(super) size: u32,
}

/// How hard to try.
#[derive(Clone, Copy)]
pub(super) struct Divider {
    seed: u64,
    /// How often the coarse levels of a large graph are bisected, to keep the best.
    tries: usize,
}

impl Divider {
    pub(super) fn quick(seed: u64) -> Self {
        Self { seed, tries: 1 }
    }

    pub(super) fn thorough(seed: u64) -> Self {
        Self { seed, tries: 4 }
    }

    /// The tasks of each bin. `tasks` are the vertices of `graph`.
    pub(super) fn divide(self, graph: &Graph, tasks: Vec<u32>, bins: &[Bin]) -> Vec<Vec<u32>> {
        if bins.len() == 1 || tasks.is_empty() {
            let empty = std::iter::repeat_n(Vec::new(), bins.len() - 1);
            return std::iter::once(tasks).chain(empty).collect();
        }
        let (lower, upper) = bins.split_at(middle(bins));
        let weight = u64::from(graph.weights.iter().sum::<u32>());
        let fair = (weight * size(lower) / size(bins)) as u32;
        let sides = self.bisect(graph, Window { least: fair, most: fair });
        let halves = if bins.len() > 2 { graph.split(&sides) } else { Default::default() };
        let half = |side: u8, bins| {
            let own = tasks.iter().zip(&sides).filter(|&(_, &at)| at == side);
            let seed = self.seed.wrapping_mul(3).wrapping_add(1 + u64::from(side));
            let tasks = own.map(|(&task, _)| task).collect();
            Self { seed, ..self }.divide(&halves[usize::from(side)], tasks, bins)
        };
        let (mut parts, more) = match tasks.len() {
            ..PARALLEL_VERTICES => (half(0, lower), half(1, upper)),
            _ => rayon::join(|| half(0, lower), || half(1, upper)),
        };
        parts.extend(more);
        parts
    }

    fn bisect(self, graph: &Graph, window: Window) -> Vec<u8> {
        let tries = (1 + graph.len() / VERTICES_PER_TRY).min(self.tries);
        graph::bisect(graph, window, tries, self.seed, &mut Improver::default()).1
    }
}

fn size(bins: &[Bin]) -> u64 {
    bins.iter().map(|bin| u64::from(bin.size)).sum()
}

/// The most even cut of `bins` between the largest parts that they span.
fn middle(bins: &[Bin]) -> usize {
    let level = |cut: usize| (0..3).find(|&at| bins[cut - 1].path[at] != bins[cut].path[at]);
    let (whole, mut below) = (size(bins), 0);
    let rated = (1..bins.len()).map(|cut| {
        below += u64::from(bins[cut - 1].size);
        (level(cut).unwrap_or(3), whole.abs_diff(2 * below), cut)
    });
    rated.min().map_or(1, |(_, _, cut)| cut)
}
