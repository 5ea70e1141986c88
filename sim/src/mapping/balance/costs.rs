//! What a division's traffic and moves cost: bytes, each at the price of the level that it crosses.

use halocast_models::Machine;
use smallvec::SmallVec;

use crate::mapping::divide::{Bin, LEVELS, NODE, SOCKET};
use crate::mapping::tasks::Tasks;

/// Each level of switches that a byte climbs, and each within a socket, adds this share to its price.
const PER_LEVEL: f64 = 0.25;

pub(super) struct Costs<'a> {
    pub(super) tasks: &'a Tasks,
    pub(super) bins: &'a [Bin],
    /// By the level at which two bins part.
    pub(super) prices: [f64; LEVELS + 1],
    /// The bin that each task is in now.
    pub(super) homes: Option<&'a [u32]>,
    /// What moving each task sends, spread over the steps.
    pub(super) sizes: Vec<f64>,
}

/// The bytes between one task and each bin, the most first.
pub(super) type Pulls = SmallVec<[(u32, f64); 16]>;

impl Costs<'_> {
    /// The seconds that a byte takes of what a node's ranks share: its memory, socket link or NICs.
    pub(super) fn prices(Machine { node, nic, .. }: &Machine) -> [f64; LEVELS + 1] {
        let mut prices = [node.memory_rate.value.0.recip(); LEVELS + 1];
        for level in (0..LEVELS).rev() {
            let own = match level {
                NODE => (nic.rate.value.0 * f64::from(node.nics)).recip(),
                SOCKET if node.sockets > 1 => node.socket_link_rate.value.0.recip(),
                _ => 0.0,
            };
            prices[level] = own.max(prices[level + 1] * (1.0 + PER_LEVEL));
        }
        prices
    }

    #[inline]
    fn price(&self, one: u32, other: u32) -> f64 {
        match one == other {
            true => 0.0,
            false => self.prices[self.bins[one as usize].parting(&self.bins[other as usize])],
        }
    }

    fn moving(&self, task: u32, bin: u32) -> f64 {
        let from = |homes: &[u32]| self.price(homes[task as usize], bin);
        self.homes.map_or(0.0, from) * self.sizes[task as usize]
    }

    /// `task`'s part in the cost, were it in `bin`.
    pub(super) fn of_task(&self, task: u32, pulls: &Pulls, bin: u32) -> f64 {
        let traffic = pulls.iter().map(|&(other, bytes)| bytes * self.price(bin, other));
        traffic.sum::<f64>() + self.moving(task, bin)
    }

    pub(super) fn pulls(&self, task: u32, owners: &[u32]) -> Pulls {
        let ties = self.tasks.ties(task).iter();
        let mut each: SmallVec<[(u32, f32); 32]> =
            ties.map(|tie| (owners[tie.to as usize], tie.bytes)).collect();
        each.sort_unstable_by_key(|&(bin, _)| bin);
        let sum = |same: &[(u32, f32)]| (same[0].0, same.iter().map(|one| f64::from(one.1)).sum());
        let mut pulls: Pulls = each.chunk_by(|one, other| one.0 == other.0).map(sum).collect();
        pulls.sort_unstable_by(|one, other| other.1.total_cmp(&one.1));
        pulls
    }

    /// For one step.
    pub(super) fn total(&self, owners: &[u32]) -> f64 {
        let of_task = |(task, &bin): (u32, &u32)| {
            let ties = self.tasks.ties(task).iter();
            let traffic =
                ties.map(|tie| f64::from(tie.bytes) * self.price(bin, owners[tie.to as usize]));
            // A tie has two ends.
            traffic.sum::<f64>() / 2.0 + self.moving(task, bin)
        };
        (0..).zip(owners).map(of_task).sum()
    }
}
