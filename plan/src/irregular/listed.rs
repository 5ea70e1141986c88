//! Counts exactly the messages of items whose keys are known.

use rustc_hash::FxHashMap;

use super::census::{Census, Load, Part, Spread};
use super::{Irregular, Rows, WORD, share};
use crate::routes::Route;
use crate::traffic::Message;
use crate::units::Rank;

/// Items by two ranks.
type Counts = FxHashMap<(Rank, Rank), u64>;

/// The requests of a product with the matrix that has `rows`.
pub(super) fn of_product(workload: &Irregular, rows: &Rows, route: &dyn Route) -> Census {
    census(workload, route, |rank, thread| {
        let own = share(workload.blocks.of(rank), thread, workload.injection.threads);
        rows.columns[rows.places(own.start as usize..own.end as usize)].iter().copied()
    })
}

/// One wave, in which each thread of each rank has an item for each of its `keys`.
pub(super) fn census<K: Iterator<Item = u64>>(
    workload: &Irregular,
    route: &dyn Route,
    keys: impl Fn(Rank, u32) -> K,
) -> Census {
    let (blocks, injection) = (workload.blocks, workload.injection);
    let ranks = || (0..blocks.ranks()).map(Rank);
    let mut parts: Vec<_> = ranks().map(|rank| Part { rank, ..Part::default() }).collect();
    let (mut between, mut total) = (Counts::default(), Load::default());
    let (mut for_owner, mut owners) = (vec![0u64; parts.len()], Vec::<Rank>::new());
    for thread in 0..injection.threads {
        let mut held = Counts::default();
        for rank in ranks() {
            for owner in keys(rank, thread).map(|key| blocks.owner(key)) {
                if for_owner[owner.index()] == 0 {
                    owners.push(owner);
                }
                for_owner[owner.index()] += 1;
            }
            let made: u64 = owners.iter().map(|owner| for_owner[owner.index()]).sum();
            parts[rank.index()].made += made as f64;
            let row = owners
                .drain(..)
                .map(|owner| ((rank, owner), std::mem::take(&mut for_owner[owner.index()])));
            held.extend(row.filter(|&((_, owner), _)| owner != rank));
        }
        for hop in 0..route.hops() {
            let mut streams = Counts::default();
            for ((holder, owner), items) in std::mem::take(&mut held) {
                let next = route.next(hop, holder, owner);
                if next != holder {
                    *streams.entry((holder, next)).or_default() += items;
                }
                if next != owner {
                    *held.entry((next, owner)).or_default() += items;
                }
            }
            let mut buffers = FxHashMap::<Rank, u32>::default();
            for ((from, to), items) in streams {
                let messages = items.div_ceil(injection.aggregate.into()) as f64;
                let load = Load { messages, items: items as f64 };
                let open = buffers.entry(from).or_default();
                *open += 1;
                let sender = &mut parts[from.index()];
                sender.buffers = sender.buffers.max(*open);
                sender.sent += load;
                parts[to.index()].received += load;
                total += load;
                *between.entry((from, to)).or_default() += items;
            }
        }
    }
    let both_ways = between.into_iter().flat_map(|((one, other), items)| {
        [(one, other), (other, one)].map(|(from, to)| Message { from, to, bytes: WORD * items })
    });
    Census { parts, flows: vec![(Spread::Listed(both_ways.collect()), total)], waves: 1.0 }
}
