//! Thins out the contacts between ranks that touch only along an edge or at a vertex.
//!
//! The ranks of a coarse model often meet that way by chance, where those of a fine mesh would miss
//! each other.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::mesh::groups::EntityGroups;
use crate::units::Rank;

const GROUPS_PER_TASK: usize = 1 << 16;

/// 2^64 over the golden ratio, whose multiples spread evenly.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The number of pairs of ranks that share a point.
pub(super) fn contacts(groups: &EntityGroups) -> usize {
    let mut pairs = FxHashSet::default();
    for ranks in groups.groups.iter().map(|group| groups.ranks_of(group)) {
        for (index, &high) in ranks.iter().enumerate() {
            pairs.extend(ranks[..index].iter().map(|&low| (low, high)));
        }
    }
    pairs.len()
}

/// Picks `share` of the pairs of ranks that have no group to themselves, and takes one of the two
/// out of every group that has both.
pub(super) fn separate(groups: &EntityGroups, share: f64) -> EntityGroups {
    // Groups are in order of their ranks, so these pairs are too, and those of one rank lie together.
    let pairs =
        groups.groups.iter().filter(|group| group.holders == 2).map(|group| groups.ranks_of(group));
    let pairs: Vec<_> = pairs.map(|ranks| (ranks[0], ranks[1])).collect();
    let last_rank = groups.ranks.iter().max().map_or(0, |rank| rank.0);
    let starts: Vec<_> =
        (0..=last_rank + 1).map(|rank| pairs.partition_point(|pair| pair.0.0 < rank)).collect();
    let threshold = (share * u64::MAX as f64) as u64;
    let is_separated = |low: Rank, high: Rank| {
        let mixed = (u64::from(low.0) << 32 | u64::from(high.0)).wrapping_mul(GOLDEN);
        (mixed ^ mixed >> 32).wrapping_mul(GOLDEN) < threshold
            && !pairs[starts[low.index()]..starts[low.index() + 1]].contains(&(low, high))
    };
    let parts: Vec<_> = groups
        .groups
        .par_chunks(GROUPS_PER_TASK)
        .map(|chunk| {
            let (mut part, mut kept) = (EntityGroups::default(), Vec::new());
            for (index, group) in chunk.iter().enumerate() {
                // Starting from a different holder each time favours neither low nor high ranks.
                let (before, after) =
                    groups.ranks_of(group).split_at(index % group.holders as usize);
                kept.clear();
                for &rank in after.iter().chain(before) {
                    if !kept.iter().any(|&other| is_separated(rank.min(other), rank.max(other))) {
                        kept.push(rank);
                    }
                }
                if kept.len() > 1 {
                    kept.sort_unstable();
                    part.push(&kept, group.entities);
                }
            }
            part
        })
        .collect();
    EntityGroups { mesh_entities: groups.mesh_entities, ..EntityGroups::merge(&parts) }
}
