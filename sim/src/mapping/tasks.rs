//! Who talks to whom, without regard to direction.

use halocast_plan::graph::{Edge, Graph};
use halocast_plan::table::MessageTable;
use halocast_plan::units::Rank;
use rayon::prelude::*;

/// Bisection sees a typical strong edge as this whole number, and no edge as more than `HEAVIEST`.
const TYPICAL: f32 = 10.0;
const HEAVIEST: f32 = 1000.0;

/// One end of the traffic between two tasks.
#[derive(Clone, Copy, Default)]
pub(super) struct Tie {
    pub(super) to: u32,
    /// In both directions together.
    pub(super) bytes: f32,
}

/// The tasks, numbered breadth first so that neighbours are close in memory.
pub(super) struct Tasks {
    starts: Vec<usize>,
    ties: Vec<Tie>,
    /// The bytes that bisection counts as 1.
    quantum: f32,
    /// The rank that each task is in the user's program.
    pub(super) ranks: Vec<Rank>,
}

impl Tasks {
    pub(super) fn new(count: u32, tables: &[&MessageTable]) -> Self {
        let count = count as usize;
        let order = breadth_first(count, tables);
        let mut numbers = vec![0; count];
        order.iter().zip(0..).for_each(|(rank, number)| numbers[rank.index()] = number);

        let mut starts = vec![0; count + 1];
        for (task, &rank) in order.iter().enumerate() {
            let ends = |table: &&MessageTable| {
                table.sends(rank).peers.len() + table.received(rank).messages as usize
            };
            starts[task + 1] = starts[task] + tables.iter().map(ends).sum::<usize>();
        }
        let (mut ties, mut next) = (vec![Tie::default(); starts[count]], starts.clone());
        for (from, &rank) in (0..).zip(&order) {
            for (to, bytes) in tables.iter().flat_map(|table| table.sends(rank).iter()) {
                let (to, bytes) = (numbers[to.index()], bytes.0 as f32);
                for (one, other) in [(from, to), (to, from)] {
                    ties[next[one as usize]] = Tie { to: other, bytes };
                    next[one as usize] += 1;
                }
            }
        }

        // Both directions of a pair become one tie.
        let (mut places, mut kept) = (vec![usize::MAX; count], 0);
        for task in 0..count {
            let listed = starts[task]..starts[task + 1];
            starts[task] = kept;
            for at in listed {
                let tie = ties[at];
                let place = &mut places[tie.to as usize];
                if (starts[task]..kept).contains(place) {
                    ties[*place].bytes += tie.bytes;
                } else {
                    (ties[kept], *place) = (tie, kept);
                    kept += 1;
                }
            }
        }
        starts[count] = kept;
        ties.truncate(kept);
        ties.shrink_to_fit();
        let tasks = Self { starts, ties, quantum: 1.0, ranks: order };
        // A few huge ties or many tiny ones do not move a task's fourth strongest.
        let typical =
            (0..4).rev().map(|skipped| tasks.typical_strength(skipped)).find(|&bytes| bytes > 0.0);
        Self { quantum: typical.unwrap_or(TYPICAL) / TYPICAL, ..tasks }
    }

    pub(super) fn len(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub(super) fn ties(&self, task: u32) -> &[Tie] {
        &self.ties[self.starts[task as usize]..self.starts[task as usize + 1]]
    }

    /// The bytes between `task` and the tasks of other parts.
    #[inline]
    pub(super) fn leaving(&self, task: u32, parts: &[u32]) -> f32 {
        let own = parts[task as usize];
        let leaves = |tie: &Tie| tie.bytes * f32::from(u8::from(parts[tie.to as usize] != own));
        self.ties(task).iter().map(leaves).sum()
    }

    /// The bytes between each of `count` parts and the others.
    pub(super) fn loads(&self, parts: &[u32], count: usize) -> Vec<f64> {
        let tasks = (0..self.len() as u32).into_par_iter().with_min_len(4096);
        let leaving: Vec<f32> = tasks.map(|task| self.leaving(task, parts)).collect();
        let mut loads = vec![0.0; count];
        parts
            .iter()
            .zip(leaving)
            .for_each(|(&part, bytes)| loads[part as usize] += f64::from(bytes));
        loads
    }

    /// The median over the tasks of their strongest tie after `skipped` others; zero for one they lack.
    pub(super) fn typical_strength(&self, skipped: usize) -> f32 {
        let strength = |task| {
            let mut bytes: Vec<f32> = self.ties(task).iter().map(|tie| tie.bytes).collect();
            bytes.sort_unstable_by(|one, other| other.total_cmp(one));
            (!bytes.is_empty()).then(|| bytes.get(skipped).copied().unwrap_or(0.0))
        };
        let some = (0..self.len() as u32).step_by((self.len() / 200) | 1);
        let mut strengths: Vec<f32> = some.filter_map(strength).collect();
        strengths.sort_unstable_by(f32::total_cmp);
        strengths.get(strengths.len() / 2).copied().unwrap_or(0.0)
    }

    /// The graph of `members`, for bisection. `number` gives a member's index, and `None` for a stranger.
    pub(super) fn graph(
        &self,
        members: &[u32],
        weight: impl Fn(u32) -> u32,
        number: impl Fn(u32) -> Option<u32>,
    ) -> Graph {
        // Cuts are 32-bit sums.
        let heaviest = HEAVIEST.min(1e9 / self.ties.len() as f32).max(1.0);
        let mut graph = Graph::default();
        for &task in members {
            let edge = |tie: &Tie| {
                let weight = (tie.bytes / self.quantum + 0.5).min(heaviest) as u32;
                (weight > 0).then_some(())?;
                Some(Edge { to: number(tie.to)?, weight })
            };
            graph.push(weight(task), self.ties(task).iter().filter_map(edge));
        }
        graph
    }
}

fn breadth_first(count: usize, tables: &[&MessageTable]) -> Vec<Rank> {
    let (mut order, mut seen, mut done) = (Vec::with_capacity(count), vec![false; count], 0);
    for start in (0..count as u32).map(Rank) {
        if !std::mem::replace(&mut seen[start.index()], true) {
            order.push(start);
        }
        while let Some(&rank) = order.get(done) {
            done += 1;
            let peers = tables.iter().flat_map(|table| table.sends(rank).peers);
            order.extend(peers.filter(|peer| !std::mem::replace(&mut seen[peer.index()], true)));
        }
    }
    order
}
