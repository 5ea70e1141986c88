//! Recursive bisection down a hierarchy of hardware.

use halocast_models::Position;
use halocast_plan::graph::{self, Graph, Improver, Window};

use crate::site::{SWITCH_LEVELS, Site, switches_above};

/// Graphs of at least this many vertices are worth a thread.
const PARALLEL_VERTICES: usize = 512;

/// Small graphs get fewer tries, since annealing mends their cuts.
const VERTICES_PER_TRY: usize = 256;

/// A path has the levels of switches, and then the node, socket, NUMA domain and cache.
pub(super) const NODE: usize = SWITCH_LEVELS;
pub(super) const SOCKET: usize = NODE + 1;
pub(super) const LEVELS: usize = NODE + 4;

/// A part of the machine that takes tasks.
#[derive(Clone, Copy)]
pub(super) struct Bin {
    /// The larger parts that hold it, the largest first. Bins are sorted by this.
    pub(super) path: [u32; LEVELS],
    /// Its share of the tasks' weight.
    pub(super) size: u32,
}

impl Bin {
    /// The job's node with index `node`.
    pub(super) fn of_node(site: &Site<'_>, node: u32, size: u32) -> Self {
        let (mut path, node) = ([0; LEVELS], site.nodes[node as usize]);
        path[..NODE].copy_from_slice(&switches_above(&site.network, node));
        path[NODE] = node.0;
        Self { path, size }
    }

    /// The part of this node that is at a position, for one rank.
    pub(super) fn at(mut self, position: &Position) -> Self {
        let inside = [position.socket, position.numa_domain, position.cache];
        self.path[SOCKET..].copy_from_slice(&inside);
        Self { size: 1, ..self }
    }

    /// The level of the largest parts that hold only one of the two, or `LEVELS`.
    #[inline]
    pub(super) fn parting(&self, other: &Self) -> usize {
        (0..LEVELS).find(|&level| self.path[level] != other.path[level]).unwrap_or(LEVELS)
    }
}

/// What a bisection makes of the bins that the tasks are in now.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    /// Nothing.
    Anew,
    /// It cuts anew, and of two equal halves of the bins gives each side the one where more of it is.
    Matching(&'a [u32]),
    /// It only shifts the present cut.
    From(&'a [u32]),
}

/// How hard to try, and from where.
#[derive(Clone, Copy)]
pub(super) struct Divider<'a> {
    seed: u64,
    /// How often the coarse levels of a large graph are bisected, to keep the best.
    tries: usize,
    /// The weight that a bin of size 1 may get, if shares need not be exact.
    capacity: Option<f64>,
    start: Start<'a>,
    /// The number of the first of the bins that are being divided.
    first: u32,
}

impl<'a> Divider<'a> {
    pub(super) fn quick(seed: u64) -> Self {
        Self { seed, tries: 1, capacity: None, start: Start::Anew, first: 0 }
    }

    pub(super) fn thorough(seed: u64) -> Self {
        Self { tries: 4, ..Self::quick(seed) }
    }

    /// For tasks of unequal weights, of which a bin of size 1 should get at most `capacity`.
    pub(super) fn weighted(seed: u64, capacity: f64, start: Start<'a>) -> Self {
        Self { capacity: Some(capacity), start, ..Self::thorough(seed) }
    }

    /// The tasks of each bin. `tasks` are the vertices of `graph`.
    pub(super) fn divide(self, graph: &Graph, tasks: Vec<u32>, bins: &[Bin]) -> Vec<Vec<u32>> {
        if bins.len() == 1 || tasks.is_empty() {
            let empty = std::iter::repeat_n(Vec::new(), bins.len() - 1);
            return std::iter::once(tasks).chain(empty).collect();
        }
        let (lower, upper) = bins.split_at(middle(bins));
        let sides = self.bisect(graph, &tasks, [lower, upper]);
        let halves = if bins.len() > 2 { graph.split(&sides) } else { Default::default() };
        let half = |side: u8, bins| {
            let own = tasks.iter().zip(&sides).filter(|&(_, &at)| at == side);
            let seed = self.seed.wrapping_mul(3).wrapping_add(1 + u64::from(side));
            let first = self.first + u32::from(side) * lower.len() as u32;
            let tasks = own.map(|(&task, _)| task).collect();
            Self { seed, first, ..self }.divide(&halves[usize::from(side)], tasks, bins)
        };
        let (mut parts, more) = match tasks.len() {
            ..PARALLEL_VERTICES => (half(0, lower), half(1, upper)),
            _ => rayon::join(|| half(0, lower), || half(1, upper)),
        };
        parts.extend(more);
        parts
    }

    /// The weights that the lower of two `halves` may get.
    fn window(self, graph: &Graph, halves: [&[Bin]; 2]) -> Window {
        let (weight, [lower, upper]) = (graph.weights.iter().sum::<u32>(), halves.map(size));
        let fair = (u64::from(weight) * lower / (lower + upper)) as u32;
        let slack = self.capacity.map_or(0, |capacity| {
            // Each bisection to come takes as much of the room that is left.
            let room = capacity - f64::from(weight) / (lower + upper) as f64;
            let share = room * lower.min(upper) as f64 / ((lower + upper) as f64).log2().ceil();
            (share as u32).max(weight / graph.len() as u32 / 2)
        });
        Window { least: fair.saturating_sub(slack), most: fair.saturating_add(slack).min(weight) }
    }

    fn bisect(self, graph: &Graph, tasks: &[u32], halves: [&[Bin]; 2]) -> Vec<u8> {
        let (window, mut improver) = (self.window(graph, halves), Improver::default());
        let [lower, upper] = halves.map(|half| half.len() as u32);
        let present_side = |homes: &[u32], task: u32| {
            let bin = homes[task as usize].checked_sub(self.first)?;
            (bin < lower + upper).then_some(u8::from(bin >= lower))
        };
        if let Start::From(homes) = self.start {
            let present = || tasks.iter().map(|&task| present_side(homes, task));
            let weights = present().zip(&graph.weights).filter(|(side, _)| *side == Some(0));
            let lighter = u8::from(weights.map(|(_, weight)| weight).sum::<u32>() >= window.least);
            // Among mostly newcomers there is no cut to keep.
            if 2 * present().flatten().count() > tasks.len() {
                let mut sides: Vec<u8> = present().map(|side| side.unwrap_or(lighter)).collect();
                improver.improve(graph, &mut sides, window);
                return sides;
            }
        }
        let tries = (1 + graph.len() / VERTICES_PER_TRY).min(self.tries);
        let mut sides = graph::bisect(graph, window, tries, self.seed, &mut improver).1;
        if let Start::Matching(homes) | Start::From(homes) = self.start {
            let staying = |flip: u8| {
                let stays =
                    |&(&task, &side): &(&u32, &u8)| present_side(homes, task) == Some(side ^ flip);
                tasks.iter().zip(&sides).filter(stays).count()
            };
            if size(halves[0]) == size(halves[1]) && staying(1) > staying(0) {
                sides.iter_mut().for_each(|side| *side ^= 1);
            }
        }
        sides
    }
}

fn size(bins: &[Bin]) -> u64 {
    bins.iter().map(|bin| u64::from(bin.size)).sum()
}

/// The most even cut of `bins` between the largest parts that they span.
fn middle(bins: &[Bin]) -> usize {
    let (whole, mut below) = (size(bins), 0);
    let rated = (1..bins.len()).map(|cut| {
        below += u64::from(bins[cut - 1].size);
        (bins[cut - 1].parting(&bins[cut]), whole.abs_diff(2 * below), cut)
    });
    rated.min().map_or(1, |(_, _, cut)| cut)
}
