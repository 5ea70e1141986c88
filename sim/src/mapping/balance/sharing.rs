//! A division of the tasks, and the single moves that make it cheaper.

use super::costs::Costs;
use super::lightest::Lightest;

/// A task considers the bins that it talks to most.
const STRONGEST: usize = 6;

const MOST_SWEEPS: usize = 8;

#[derive(Clone)]
pub(super) struct Sharing<'a> {
    pub(super) costs: &'a Costs<'a>,
    pub(super) loads: &'a [f64],
    /// The bin of each task, and the load of each bin.
    pub(super) owners: Vec<u32>,
    pub(super) held: Vec<f64>,
    pub(super) lightest: Lightest,
    /// The load that a bin should not exceed.
    pub(super) limit: f64,
}

impl<'a> Sharing<'a> {
    pub(super) fn new(
        costs: &'a Costs<'a>,
        loads: &'a [f64],
        owners: Vec<u32>,
        limit: f64,
    ) -> Self {
        let mut held = vec![0.0; costs.bins.len()];
        owners.iter().zip(loads).for_each(|(&bin, load)| held[bin as usize] += load);
        Self { costs, loads, owners, lightest: Lightest::new(&held), held, limit }
    }

    pub(super) fn add(&mut self, bin: u32, load: f64) {
        self.held[bin as usize] += load;
        self.lightest.set(bin, self.held[bin as usize]);
    }

    pub(super) fn shift(&mut self, task: u32, to: u32) {
        let from = std::mem::replace(&mut self.owners[task as usize], to);
        self.add(from, -self.loads[task as usize]);
        self.add(to, self.loads[task as usize]);
    }

    pub(super) fn fits(&self, task: u32, bin: u32) -> bool {
        self.held[bin as usize] + self.loads[task as usize] <= self.limit
    }

    /// The cheapest other bin with room for `task`, and the rise in cost: of its peers', its home and `more`.
    pub(super) fn best_move(&self, task: u32, more: &[u32]) -> Option<(f64, u32)> {
        let (costs, own) = (self.costs, self.owners[task as usize]);
        let pulls = costs.pulls(task, &self.owners);
        let home = costs.homes.map(|homes| homes[task as usize]);
        let peers = pulls.iter().take(STRONGEST).map(|&(bin, _)| bin);
        let others = peers.chain(home).chain(more.iter().copied());
        let open = others.filter(|&bin| bin != own && self.fits(task, bin));
        let priced = open.map(|bin| (costs.of_task(task, &pulls, bin), bin));
        let (cost, bin) = priced.min_by(|one, other| one.0.total_cmp(&other.0))?;
        Some((cost - costs.of_task(task, &pulls, own), bin))
    }

    /// Makes the moves that lower the cost and keep to the limit.
    pub(super) fn polish(&mut self) {
        let mut may_gain = vec![true; self.owners.len()];
        for _ in 0..MOST_SWEEPS {
            for task in 0..self.owners.len() as u32 {
                if !std::mem::take(&mut may_gain[task as usize]) {
                    continue;
                }
                if let Some((_, bin)) = self.best_move(task, &[]).filter(|&(rise, _)| rise < 0.0) {
                    self.shift(task, bin);
                    let ties = self.costs.tasks.ties(task);
                    ties.iter().for_each(|tie| may_gain[tie.to as usize] = true);
                }
            }
        }
    }
}
