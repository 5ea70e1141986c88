//! The expected messages of items whose owners are random, in time that does not grow with their number.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::census::{Census, Load, Part, Spread};
use super::frontiers::{self, Frontier};
use super::{Irregular, Kernel};
use crate::layout::Layout;
use crate::routes::leader_position;
use crate::units::Node;

/// Up to this mean a Poisson distribution is summed term by term. Its first term is then above zero.
const SUMMED_MEAN: f64 = 500.0;

/// The messages that carry a Poisson number of items with the given `mean`, at `aggregate` to each.
fn expected_messages(mean: f64, aggregate: f64) -> f64 {
    let deviation = mean.sqrt();
    if aggregate == 1.0 || deviation > aggregate {
        // The last buffer is equally likely to hold any number.
        return (mean + (aggregate - 1.0) / 2.0) / aggregate;
    }
    let messages = |items: f64| (items / aggregate).ceil();
    if mean <= SUMMED_MEAN {
        let (mut chance, mut sum) = ((-mean).exp(), 0.0);
        for items in (1..(mean + 8.0 * deviation + 12.0) as u32).map(f64::from) {
            chance *= mean / items;
            sum += chance * messages(items);
        }
        return sum;
    }
    let (mut sum, mut weights) = (0.0, 0.0);
    for step in (-200..=200).map(|step| f64::from(step) / 40.0) {
        let weight = (-step * step / 2.0).exp();
        sum += weight * messages((mean + step * deviation).round());
        weights += weight;
    }
    sum / weights
}

/// What one thread sends another on a hop, summed over the waves and times the threads of a rank.
struct Streams {
    /// For each wave, the ranks' share that has items, and what one thread of those has for each rank.
    waves: Vec<(f64, f64)>,
    threads: f64,
    aggregate: f64,
    known: FxHashMap<(u32, u64), Load>,
}

impl Streams {
    /// The load of a stream that has the items of `origins` ranks for `owners` ranks.
    fn load(&mut self, origins: u32, owners: u64) -> Load {
        *self.known.entry((origins, owners)).or_insert_with(|| {
            let mut load = Load::default();
            for &(busy, items) in &self.waves {
                let used = 1.0 - (1.0 - busy).powi(origins as i32);
                let items = items * owners as f64 * busy * f64::from(origins) / used;
                load += Load { messages: expected_messages(items, self.aggregate), items }
                    .times(used * self.threads);
            }
            load
        })
    }
}

pub(super) fn census(workload: &Irregular, layout: &Layout, hops: usize) -> Census {
    let (problem, injection) = (&workload.problem, workload.injection);
    let (ranks, threads) = (f64::from(layout.ranks()), f64::from(injection.threads));
    let levels = match problem.kernel {
        Kernel::Bfs => frontiers::expected(problem.size),
        _ => vec![Frontier { vertices: f64::INFINITY, edges: problem.items() as f64 }],
    };
    let wave = |&Frontier { vertices, edges }: &Frontier| {
        let busy = (1.0 - (1.0 - ranks.recip()).powf(vertices)).min(vertices / ranks);
        (busy, edges / (busy * ranks * threads * ranks))
    };
    let mut streams = Streams {
        waves: levels.iter().map(wave).collect(),
        threads,
        aggregate: injection.aggregate.into(),
        known: FxHashMap::default(),
    };
    let (mut parts, flows) =
        if hops > 1 { through_nodes(layout, &mut streams) } else { direct(layout, &mut streams) };
    let made = levels.iter().map(|level| level.edges).sum::<f64>() / ranks;
    parts.iter_mut().for_each(|part| part.made = made);
    if problem.kernel == Kernel::Bfs {
        // Some rank has the root, whose edges are many times a rank's share in a large job.
        let items = levels[0].edges * (1.0 - ranks.recip());
        let owners = (ranks - 1.0).max(1.0) * threads;
        let messages = owners * expected_messages(items / owners, streams.aggregate);
        let mut with_root = Part { made: made + items, ..parts[0] };
        with_root.sent += Load { messages, items };
        with_root.received += Load { messages, items };
        parts.push(with_root);
    }
    Census { parts, flows, waves: levels.iter().map(|level| level.vertices.min(1.0)).sum() }
}

type Counted = (Vec<Part>, Vec<(Spread, Load)>);

fn direct(layout: &Layout, streams: &mut Streams) -> Counted {
    let others = layout.ranks() - 1;
    let load = streams.load(1, 1).times(others.into());
    let nodes = (0..layout.nodes()).map(|node| layout.ranks_on(Node(node)));
    let fullest = nodes.rev().max_by_key(|ranks| ranks.len()).unwrap_or_default();
    let part = Part { rank: fullest[0], made: 0.0, sent: load, received: load, buffers: others };
    (vec![part], vec![(Spread::Everyone, load.times(layout.ranks().into()))])
}

/// What one leader does between nodes.
#[derive(Clone, Copy, Default)]
struct Duty {
    nodes: u32,
    /// Of those nodes.
    ranks: u64,
    sent: Load,
    received: Load,
}

/// The three hops of the node-aware route. Nodes differ only in their number of ranks, and in which of
/// those would lead for the node itself, so each such kind is counted once.
fn through_nodes(layout: &Layout, streams: &mut Streams) -> Counted {
    let occupied = || {
        let nodes = (0..layout.nodes()).map(Node);
        nodes.map(|node| (node, layout.ranks_on(node).len() as u32)).filter(|node| node.1 > 0)
    };
    let mut kinds: BTreeMap<u32, BTreeMap<usize, (Node, f64)>> = BTreeMap::new();
    for (node, size) in occupied() {
        let idle = leader_position(size as usize, node);
        kinds.entry(size).or_default().entry(idle).or_insert((node, 0.0)).1 += 1.0;
    }
    let (mut parts, mut within, mut across) = (Vec::new(), Load::default(), Load::default());
    for (size, kinds) in kinds {
        let mut duties = vec![Duty::default(); size as usize];
        for (node, ranks) in occupied() {
            let duty = &mut duties[leader_position(size as usize, node)];
            (duty.nodes, duty.ranks) = (duty.nodes + 1, duty.ranks + u64::from(ranks));
            duty.sent += streams.load(size, ranks.into());
            duty.received += streams.load(ranks, size.into());
        }
        for (idle, (node, count)) in kinds {
            let (mut duties, itself) =
                (duties.clone(), streams.load(size, size.into()).times(-1.0));
            let duty = &mut duties[idle];
            (duty.nodes, duty.ranks) = (duty.nodes - 1, duty.ranks - u64::from(size));
            duty.sent += itself;
            duty.received += itself;
            // What each leader gets from one other rank of its node, and hands to one.
            let mut legs = |duty: &Duty| match duty.ranks {
                0 => [streams.load(1, 1), Load::default()],
                ranks => [streams.load(1, 1 + ranks), streams.load(ranks as u32, 1)],
            };
            let legs: Vec<[Load; 2]> = duties.iter().map(&mut legs).collect();
            let mut sums = [Load::default(); 2];
            legs.iter().for_each(|legs| (0..2).for_each(|leg| sums[leg] += legs[leg]));
            for ((duty, [inward, outward]), &rank) in
                duties.iter().zip(legs).zip(layout.ranks_on(node))
            {
                let (mut sent, mut received) = (sums[0], sums[1]);
                sent += inward.times(-1.0);
                sent += outward.times(f64::from(size - 1));
                within += sent.times(count);
                sent += duty.sent;
                across += duty.sent.times(count);
                received += outward.times(-1.0);
                received += inward.times(f64::from(size - 1));
                received += duty.received;
                let buffers = duty.nodes.max(size - 1);
                parts.push(Part { rank, made: 0.0, sent, received, buffers });
            }
        }
    }
    (parts, vec![(Spread::WithinNodes, within), (Spread::AcrossNodes, across)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partly_filled_buffers_count_as_messages() {
        // One message if there is any item, and 2.5 buffers' worth is always three.
        assert!((expected_messages(0.5, 64.0) - (1.0 - (-0.5f64).exp())).abs() < 1e-9);
        assert!((expected_messages(2560.0, 1024.0) - 3.0).abs() < 1e-9);
        // A full buffer on average is one or two about equally often.
        assert!((expected_messages(4096.0, 4096.0) - 1.5).abs() < 0.02);
        assert_eq!(expected_messages(7.25, 1.0), 7.25);
    }
}
