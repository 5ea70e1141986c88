//! Shares out tasks with loads among fewer ranks, down the hierarchy of the hardware.
//!
//! Up to three divisions compete: the present one, one that shifts the present cuts, and one that cuts
//! anew. Each is first brought within the limit of load, and then makes the single moves that pay. Of
//! those that are balanced, the one whose traffic and moves cost the least wins.

mod costs;
mod lightest;
mod relief;
mod sharing;

use halocast_plan::layout::Layout;
use halocast_plan::table::MessageTable;
use halocast_plan::units::{Bytes, Rank};
use rayon::prelude::*;
use serde::Serialize;

use self::costs::Costs;
use self::sharing::Sharing;
use super::divide::{Bin, Divider, Start};
use super::tasks::Tasks;
use crate::site::Site;

/// Bisection sees the loads as whole numbers with about this sum.
const WHOLE_LOAD: f64 = (1 << 28) as f64;

/// Where the limit is out of reach, highest loads within this share of each other count as equal.
const AS_BALANCED: f64 = 0.005;

/// Tasks to share out. Every list has an entry for each.
pub struct Imbalanced<'a> {
    /// What they send each other in one step.
    pub traffic: &'a MessageTable,
    /// Their work, in any one unit: finite, none negative, and not all zero.
    pub loads: &'a [f64],
    /// The rank that has each now, if they are running.
    pub owners: Option<&'a [Rank]>,
    /// What moving each would send.
    pub sizes: &'a [Bytes],
    /// The steps over which a move may pay for itself.
    pub steps: u64,
    /// The share by which a rank's load may exceed the mean.
    pub tolerance: f64,
}

/// How good a division is.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Quality {
    /// The highest load of a rank over the mean.
    pub imbalance: f64,
    /// The traffic of one step between different ranks.
    pub bytes_between_ranks: Bytes,
    /// The part of that between different nodes.
    pub bytes_between_nodes: Bytes,
}

/// Tasks that are shared out.
pub struct Balanced {
    /// The rank of each.
    pub owners: Vec<Rank>,
    /// No division has less imbalance than this, since tasks are not split.
    pub least_imbalance: f64,
}

impl Imbalanced<'_> {
    /// The quality of giving the tasks to `owners`, which are ranks of `layout`.
    pub fn quality(&self, layout: &Layout, owners: &[Rank]) -> Quality {
        let mut loads = vec![0.0; layout.ranks() as usize];
        owners.iter().zip(self.loads).for_each(|(owner, load)| loads[owner.index()] += load);
        let [mut bytes_between_ranks, mut bytes_between_nodes] = [Bytes(0); 2];
        for message in self.traffic.messages() {
            let [from, to] = [message.from, message.to].map(|task| owners[task.index()]);
            bytes_between_ranks += message.bytes * u64::from(from != to);
            bytes_between_nodes += message.bytes * u64::from(layout.node(from) != layout.node(to));
        }
        let imbalance = highest(&loads) / loads.iter().sum::<f64>() * loads.len() as f64;
        Quality { imbalance, bytes_between_ranks, bytes_between_nodes }
    }

    /// Shares the tasks out among the ranks of `layout`.
    pub fn balance(&self, site: &Site<'_>, layout: &Layout, seed: u64) -> Balanced {
        let tasks = Tasks::new(self.loads.len() as u32, &[self.traffic]);
        let (ranks, bins) = ranks_in_hierarchy(site, layout);
        let mut bin_of_rank = vec![0; ranks.len()];
        ranks.iter().zip(0..).for_each(|(rank, bin)| bin_of_rank[rank.index()] = bin);
        let listed = || tasks.ranks.iter().map(|task| task.index());
        // From here on the mean load of a bin is 1.
        let total = self.loads.iter().sum::<f64>();
        let loads: Vec<f64> =
            listed().map(|task| self.loads[task] / total * bins.len() as f64).collect();
        let homes: Option<Vec<u32>> = self
            .owners
            .map(|owners| listed().map(|task| bin_of_rank[owners[task].index()]).collect());
        let costs = &Costs {
            tasks: &tasks,
            bins: &bins,
            prices: Costs::prices(site.machine),
            homes: homes.as_deref(),
            sizes: listed().map(|task| self.sizes[task].0 as f64 / self.steps as f64).collect(),
        };
        let least_imbalance = least_imbalance(&loads, bins.len());
        // The margin is for sums that round.
        let limit = least_imbalance.max(1.0 + self.tolerance) * (1.0 + 1e-9);

        let (all, unit) = (Vec::from_iter(0..tasks.len() as u32), WHOLE_LOAD / bins.len() as f64);
        let graph = tasks.graph(&all, |task| 1 + (loads[task as usize] * unit) as u32, Some);
        let divided = |start| {
            let divider = Divider::weighted(seed, (1.0 + self.tolerance) * unit, start);
            let mut owners = vec![0; all.len()];
            for (members, bin) in divider.divide(&graph, all.clone(), &bins).into_iter().zip(0..) {
                members.into_iter().for_each(|task| owners[task as usize] = bin);
            }
            owners
        };
        let starts = match costs.homes {
            Some(homes) => vec![None, Some(Start::From(homes)), Some(Start::Matching(homes))],
            None => vec![Some(Start::Anew)],
        };
        let settled = |start: Option<_>| {
            let owners = start.map_or_else(|| homes.clone().unwrap_or_default(), divided);
            let mut sharing = Sharing::new(costs, &loads, owners, limit);
            sharing.relieve();
            sharing.polish();
            (highest(&sharing.held), costs.total(&sharing.owners), sharing.owners)
        };
        let rivals: Vec<_> = starts.into_par_iter().with_max_len(1).map(settled).collect();
        let lowest = rivals.iter().map(|rival| rival.0).fold(f64::INFINITY, f64::min);
        let reach = if lowest <= limit { limit } else { lowest * (1.0 + AS_BALANCED) };
        let balanced = rivals.into_iter().filter(|rival| rival.0 <= reach);
        let best = balanced.min_by(|one, other| one.1.total_cmp(&other.1));

        let mut owners = vec![Rank(0); all.len()];
        for (task, bin) in listed().zip(best.into_iter().flat_map(|best| best.2)) {
            owners[task] = ranks[bin as usize];
        }
        Balanced { owners, least_imbalance }
    }
}

fn highest(loads: &[f64]) -> f64 {
    loads.iter().copied().fold(0.0, f64::max)
}

/// The ranks, so that neighbours in the list are close, each with its bin.
fn ranks_in_hierarchy(site: &Site<'_>, layout: &Layout) -> (Vec<Rank>, Vec<Bin>) {
    let bin = |rank| {
        let position = site.machine.node.position(layout.position(rank), layout.ranks_per_node());
        (rank, Bin::of_node(site, layout.node(rank).0, 1).at(&position))
    };
    let mut bins: Vec<_> = (0..layout.ranks()).map(Rank).map(bin).collect();
    bins.sort_by_key(|(_, bin)| bin.path);
    bins.into_iter().unzip()
}

/// Of the `k * bins + 1` heaviest tasks some bin gets `k + 1`, which are at best the lightest of those.
fn least_imbalance(loads: &[f64], bins: usize) -> f64 {
    let mut sorted = loads.to_vec();
    sorted.par_sort_unstable_by(|one, other| other.total_cmp(one));
    let mut sums = vec![0.0];
    sorted.iter().for_each(|load| sums.push(sums[sums.len() - 1] + load));
    let lasts = (0..sorted.len()).step_by(bins).enumerate();
    lasts.map(|(k, last)| sums[last + 1] - sums[last - k]).fold(1.0, f64::max)
}
