//! Sets of free nodes that are worth a prediction.
//!
//! Packed sets keep traffic under few switches. Spread ones give each node more of its switch's uplinks,
//! which is what traffic without locality needs on a tapered fabric.

use std::cmp::Reverse;

use halocast_models::{Endpoint, Network};
use halocast_plan::units::Node;

use super::Leaf;
use crate::site::SWITCH_LEVELS;

/// How many nodes are tried as the centre of a set.
const CENTRES: usize = 32;

/// Sets of `count` nodes, the most compact first. Some may be the same.
pub(super) fn all(network: &Network, leaves: &[Leaf], count: usize) -> Vec<Vec<Node>> {
    let mut sets = vec![packed(leaves, 0, count), nearest(network, leaves, count)];
    // The roomiest part of each level, if it holds the job, and then the whole machine.
    for depth in (0..SWITCH_LEVELS).rev() {
        let parts = leaves.chunk_by(|one, other| one.path[..depth] == other.path[..depth]);
        let roomiest = parts.min_by_key(|part| Reverse(free(part)));
        let Some(part) = roomiest.filter(|part| free(part) >= count) else { continue };
        let mut fullest: Vec<&Leaf> = part.iter().collect();
        fullest.sort_by_key(|leaf| Reverse(leaf.nodes.len()));
        let mut held = 0;
        let fewest = 1 + fullest
            .iter()
            .take_while(|leaf| {
                held += leaf.nodes.len();
                held < count
            })
            .count();
        for used in [fewest, 2 * fewest, fullest.len()] {
            sets.push(spread(&fullest[..used.min(fullest.len())], count));
        }
    }
    sets
}

fn free(leaves: &[Leaf]) -> usize {
    leaves.iter().map(|leaf| leaf.nodes.len()).sum()
}

/// From the fewest parts at `depth`, and so on down to the leaves.
fn packed(leaves: &[Leaf], depth: usize, count: usize) -> Vec<Node> {
    if let [leaf] = leaves {
        return leaf.nodes.iter().copied().take(count).collect();
    }
    let mut parts: Vec<_> =
        leaves.chunk_by(|one, other| one.path[depth] == other.path[depth]).collect();
    parts.sort_by_cached_key(|part| Reverse(free(part)));
    let mut nodes = Vec::new();
    for part in parts {
        if nodes.len() < count {
            nodes.extend(packed(part, depth + 1, count - nodes.len()));
        }
    }
    nodes
}

/// From each of `leaves` in turn. If they are more than the nodes, the turns go round the larger parts.
fn spread(leaves: &[&Leaf], count: usize) -> Vec<Node> {
    let mut leaves = leaves.to_vec();
    leaves.sort_by_key(|leaf| leaf.path);
    let same_parent = |one: &&Leaf, other: &&Leaf| {
        one.path[..SWITCH_LEVELS - 1] == other.path[..SWITCH_LEVELS - 1]
    };
    let mut turns = Vec::new();
    for (place, leaf) in leaves.chunk_by(same_parent).flat_map(|all| all.iter().enumerate()) {
        turns.extend(leaf.nodes.iter().enumerate().map(|(turn, &node)| (turn, place, node)));
    }
    turns.sort_unstable();
    turns.into_iter().take(count).map(|(.., node)| node).collect()
}

/// Those with the fewest hops to one of them, which serves a torus too.
fn nearest(network: &Network, leaves: &[Leaf], count: usize) -> Vec<Node> {
    let all: Vec<Node> = leaves.iter().flat_map(|leaf| leaf.nodes.iter().copied()).collect();
    let around = |&centre: &Node| {
        let hops =
            |node| network.hops(Endpoint { node: centre, nic: 0 }, Endpoint { node, nic: 0 });
        let mut near: Vec<_> = all.iter().map(|&node| (u64::from(hops(node)), node)).collect();
        near.select_nth_unstable(count - 1);
        near.truncate(count);
        near
    };
    let sets = all.iter().step_by(all.len().div_ceil(CENTRES)).map(around);
    let best = sets.min_by_key(|set| set.iter().map(|(hops, _)| hops).sum::<u64>());
    best.into_iter().flatten().map(|(_, node)| node).collect()
}
