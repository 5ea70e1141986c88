//! The ranks that exchange counts in each hop, while no particle moves beyond its neighbours.

use std::collections::BTreeSet;

use super::decomposition::Decomposition;
use crate::routes::Route;
use crate::units::Rank;

/// One rank's standing peers in one hop, ascending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HopPeers {
    /// Those to which it sends a count.
    pub targets: Vec<Rank>,
    /// Those from which it gets one.
    pub sources: Vec<Rank>,
}

/// The peers of `rank` in each hop: those between which `route` carries anything from a rank to one
/// of its neighbours, and the route's standing partners. It needs no communication, but for a route
/// of several hops it walks every rank's neighbours.
pub fn standing_peers(
    decomposition: &Decomposition,
    reach: [u32; 3],
    route: &dyn Route,
    rank: Rank,
) -> Vec<HopPeers> {
    if route.hops() == 1 {
        let mut targets = decomposition.neighbours(rank, reach);
        if targets.is_empty() {
            targets.extend(route.standing_partner(0, rank));
        }
        return vec![HopPeers { sources: targets.clone(), targets }];
    }
    let mut found = vec![[BTreeSet::new(), BTreeSet::new()]; route.hops()];
    let mut note = |hop: usize, from: Rank, to: Rank| {
        if from != to && (from == rank || to == rank) {
            found[hop][usize::from(to == rank)].insert(if to == rank { from } else { to });
        }
    };
    for origin in (0..decomposition.ranks()).map(Rank) {
        for hop in 0..route.hops() {
            note(hop, origin, route.standing_partner(hop, origin).unwrap_or(origin));
        }
        for destination in decomposition.neighbours(origin, reach) {
            (0..route.hops()).fold(origin, |holder, hop| {
                let next = route.next(hop, holder, destination);
                note(hop, holder, next);
                next
            });
        }
    }
    let peers = |sets: [BTreeSet<Rank>; 2]| {
        let [targets, sources] = sets.map(Vec::from_iter);
        HopPeers { targets, sources }
    };
    found.into_iter().map(peers).collect()
}
