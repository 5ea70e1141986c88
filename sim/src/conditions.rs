//! What a job as a whole does to the cost of its parts: its size, its peers and its footprint.

use halocast_models::Machine;
use halocast_plan::layout::Layout;
use halocast_plan::phase::Rhythm;
use halocast_plan::units::{Bytes, Rank};

use crate::items::Item;

/// Jobs of up to this many nodes meet no interference or noise beyond what their values hold already.
const QUIET_NODES: f64 = 4.0;

/// A rank's peers are counted up to this.
const MANY_PEERS: usize = 64;

/// A rank keeps this many peers' memory mapped, and a ring with as many evens out its delays.
const FAMILIAR_PEERS: f64 = 2.0;

#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions {
    /// The doublings of the nodes from `QUIET_NODES`.
    pub(crate) doublings: f64,
    /// The share of a rank's peers beyond `FAMILIAR_PEERS`.
    pub(crate) strangers: f64,
    /// The share of a rank's bytes that it finds in a cache.
    pub(crate) cached: f64,
}

/// The first rank, which leads where any does, and one from the middle.
pub(crate) fn typical_ranks(layout: &Layout) -> [Rank; 2] {
    [Rank(0), Rank(layout.ranks() / 2)]
}

impl Conditions {
    pub(crate) fn new(layout: &Layout, items: &[Item<'_>], cached: f64) -> Self {
        let peers = typical_ranks(layout).map(|rank| peers(items, rank));
        Self {
            doublings: (f64::from(layout.nodes()) / QUIET_NODES).log2().max(0.0),
            strangers: (1.0 - FAMILIAR_PEERS / peers[0].max(peers[1]) as f64).max(0.0),
            cached,
        }
    }

    /// The factor by which other jobs' traffic slows the fabric.
    pub(crate) fn crowding(self, machine: &Machine) -> f64 {
        1.0 + self.doublings * machine.fabric.interference.as_ref().map_or(0.0, |each| each.value)
    }
}

/// The share of `footprint` that a rank finds in a cache when it repeats an operation. A sweep evicts what
/// it is about to need, so the share falls faster than the cache's part of the footprint.
pub(crate) fn cached_share(machine: &Machine, layout: &Layout, footprint: Bytes) -> f64 {
    let node = &machine.node;
    let sharers = layout.ranks_per_node().max(node.caches);
    let own = node.cache_per_core.value.0 as f64 * f64::from(node.cores) / f64::from(sharers);
    node.cache_rate.as_ref().map_or(0.0, |_| (own / footprint.0.max(1) as f64).powi(2).min(1.0))
}

fn peers(items: &[Item<'_>], rank: Rank) -> usize {
    let mut peers = Vec::new();
    for item in items {
        let mut meet = |peer, _| {
            if peers.len() < MANY_PEERS && !peers.contains(&peer) {
                peers.push(peer);
            }
        };
        match item {
            Item::Listed(exchange) => exchange.for_each_send(rank, meet),
            Item::Rounds(rounds) => {
                let most =
                    if matches!(rounds.phase.rhythm(), Rhythm::Steady) { 2 } else { MANY_PEERS };
                for round in 0..rounds.phase.rounds().min(most as u32) {
                    rounds.exchange(round).for_each_send(rank, &mut meet);
                }
            }
            Item::Start | Item::Local(_) | Item::Streams(..) => {}
        }
    }
    peers.len()
}
