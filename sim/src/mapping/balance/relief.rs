//! Brings every bin within the limit of load, or as near as it can.

use std::ops::Range;

use super::lightest::Lightest;
use super::sharing::Sharing;
use super::{AS_BALANCED, highest};
use crate::mapping::divide::NODE;

/// The limits of the search for swaps: its rounds, the partners of a bin in each, and a bin's tasks.
const MOST_ROUNDS: usize = 40;
const PARTNERS: usize = 32;
const MOST_TASKS: usize = 32;

/// The bins of the whole job, and of each part of it down to one node.
type Surroundings = [Range<usize>; NODE + 2];

impl Sharing<'_> {
    pub(super) fn relieve(&mut self) {
        self.evict();
        self.swap();
        if highest(&self.held) > self.limit {
            let mut repacked = self.clone();
            repacked.repack();
            repacked.swap();
            let reached = highest(&repacked.held);
            if reached <= self.limit || reached < (1.0 - AS_BALANCED) * highest(&self.held) {
                *self = repacked;
            }
        }
    }

    fn members(&self) -> Vec<Vec<u32>> {
        let mut members = vec![Vec::new(); self.held.len()];
        self.owners.iter().zip(0..).for_each(|(&bin, task)| members[bin as usize].push(task));
        members
    }

    /// The bins from the lightest to the heaviest, and where those above the limit start.
    fn by_load(&self) -> (Vec<u32>, usize) {
        let mut bins = Vec::from_iter(0..self.held.len() as u32);
        bins.sort_by(|&one, &other| self.held[one as usize].total_cmp(&self.held[other as usize]));
        let within = bins.partition_point(|&bin| self.held[bin as usize] <= self.limit);
        (bins, within)
    }

    fn surroundings(&self, bin: u32) -> Surroundings {
        let bins = self.costs.bins;
        std::array::from_fn(|depth| {
            let own = &bins[bin as usize].path[..depth];
            bins.partition_point(|other| other.path[..depth] < *own)
                ..bins.partition_point(|other| other.path[..depth] <= *own)
        })
    }

    /// The best move to a peer's bin, or to the lightest of some part of `surroundings`.
    fn way_out(&self, task: u32, surroundings: &Surroundings) -> Option<(f64, u32)> {
        self.best_move(task, &surroundings.each_ref().map(|part| self.lightest.among(part)))
    }

    /// Moves tasks from overloaded bins to those with room, first the ones that cost least for their load.
    fn evict(&mut self) {
        let (members, (bins, within)) = (self.members(), self.by_load());
        for &bin in bins[within..].iter().rev() {
            let (surroundings, excess) =
                (self.surroundings(bin), self.held[bin as usize] - self.limit);
            let rated = |&task: &u32| {
                let relief =
                    Some(self.loads[task as usize].min(excess)).filter(|&load| load > 0.0)?;
                Some((self.way_out(task, &surroundings)?.0 / relief, task))
            };
            let mut leavers: Vec<_> = members[bin as usize].iter().filter_map(rated).collect();
            leavers.sort_by(|one, other| one.0.total_cmp(&other.0));
            for (_, task) in leavers {
                if self.held[bin as usize] <= self.limit {
                    break;
                }
                if let Some((_, to)) = self.way_out(task, &surroundings) {
                    self.shift(task, to);
                }
            }
        }
    }

    /// For tasks too large for the room that is left: trades one for a smaller one, or for none.
    fn swap(&mut self) {
        let mut members = self.members();
        let mut turn = 0;
        for _ in 0..MOST_ROUNDS {
            let ((bins, within), mut has_gained) = (self.by_load(), false);
            let partners = &bins[..within.max(1)];
            for &heavy in bins[within..].iter().rev() {
                for _ in 0..PARTNERS.min(partners.len()) {
                    let light = partners[turn % partners.len()];
                    turn += 1;
                    let Some((given, taken)) = self.best_swap(&members, heavy, light) else {
                        continue;
                    };
                    for (task, from, to) in [(Some(given), heavy, light), (taken, light, heavy)] {
                        let Some(task) = task else { continue };
                        self.shift(task, to);
                        members[from as usize].retain(|&other| other != task);
                        members[to as usize].push(task);
                    }
                    has_gained = true;
                    break;
                }
            }
            if !has_gained {
                return;
            }
        }
    }

    /// The trade that leaves the higher of the two loads lowest, if any lowers it.
    fn best_swap(
        &self,
        members: &[Vec<u32>],
        heavy: u32,
        light: u32,
    ) -> Option<(u32, Option<u32>)> {
        let some = |bin: u32| members[bin as usize].iter().copied().take(MOST_TASKS);
        let (high, low) = (self.held[heavy as usize], self.held[light as usize]);
        let mut best = (high * (1.0 - 1e-9), None);
        for given in some(heavy) {
            for taken in std::iter::once(None).chain(some(light).map(Some)) {
                let load = |task: u32| self.loads[task as usize];
                let net = load(given) - taken.map_or(0.0, load);
                let higher = (high - net).max(low + net).max(self.limit);
                if higher < best.0 {
                    best = (higher, Some((given, taken)));
                }
            }
        }
        best.1
    }

    /// Fills the bins again from the heaviest task down, so that large tasks push small ones out.
    fn repack(&mut self) {
        let mut tasks = Vec::from_iter(0..self.owners.len() as u32);
        tasks.sort_by(|&one, &other| {
            self.loads[other as usize].total_cmp(&self.loads[one as usize])
        });
        self.held.fill(0.0);
        self.lightest = Lightest::new(&self.held);
        for task in tasks {
            let mut bin = self.owners[task as usize];
            if !self.fits(task, bin) {
                let surroundings = self.surroundings(bin);
                let lightest = self.lightest.among(&surroundings[0]);
                bin = self.way_out(task, &surroundings).map_or(lightest, |(_, bin)| bin);
            }
            self.owners[task as usize] = bin;
            self.add(bin, self.loads[task as usize]);
        }
    }
}
