//! The partition that Nek5000 makes from a map file (`assign_gllnid` in its `core/map2.f`).

use super::sizes;
use crate::units::Rank;

pub(super) fn owners(keys: &[u32], fluid_elements: usize, ranks: u32) -> Vec<Rank> {
    let (fluid, solid) = keys.split_at(fluid_elements);
    if ranks.is_power_of_two() {
        let owners: Vec<_> = subtrees(fluid, ranks).chain(subtrees(solid, ranks)).collect();
        // Keys that are not the leaves of a full tree would leave Nek5000 without a partition.
        if owners.iter().all(|owner| owner.0 < ranks) && !sizes(&owners, ranks).contains(&0) {
            return owners;
        }
    }
    // Nek5000 refuses solid elements here. Their longer runs go to the first ranks, and the
    // fluid's to the last, which keeps the totals within one.
    let solid_extras = solid.len() % ranks as usize;
    let first_long_fluid = ranks as usize - fluid.len() % ranks as usize;
    let mut owners = deal(fluid, ranks, |rank| rank >= first_long_fluid);
    owners.extend(deal(solid, ranks, |rank| rank < solid_extras));
    owners
}

fn subtrees(keys: &[u32], ranks: u32) -> impl Iterator<Item = Rank> {
    let leaves = keys.iter().max().map_or(0, |&largest| u64::from(largest) + 1);
    let leaves_per_rank = (leaves / u64::from(ranks)).max(1);
    keys.iter().map(move |&key| Rank((u64::from(key) / leaves_per_rank) as u32))
}

/// Gives each rank a run of the elements in order of key.
fn deal(keys: &[u32], ranks: u32, has_extra: impl Fn(usize) -> bool) -> Vec<Rank> {
    let mut sorted: Vec<_> = keys.iter().copied().zip(0u32..).collect();
    heap_sort(&mut sorted);
    let least = keys.len() / ranks as usize;
    let runs = (0..ranks).flat_map(|rank| {
        std::iter::repeat_n(Rank(rank), least + usize::from(has_extra(rank as usize)))
    });
    let mut owners = vec![Rank(0); keys.len()];
    for ((_, element), rank) in sorted.into_iter().zip(runs) {
        owners[element as usize] = rank;
    }
    owners
}

/// Nek5000 sorts with a heap, which decides where elements with equal keys go. No library sort
/// breaks ties the same way.
fn heap_sort(entries: &mut [(u32, u32)]) {
    for root in (0..entries.len() / 2).rev() {
        sift_down(entries, root);
    }
    for end in (1..entries.len()).rev() {
        entries.swap(0, end);
        sift_down(&mut entries[..end], 0);
    }
}

fn sift_down(heap: &mut [(u32, u32)], mut parent: usize) {
    while 2 * parent + 1 < heap.len() {
        let mut child = 2 * parent + 1;
        child += usize::from(child + 1 < heap.len() && heap[child].0 < heap[child + 1].0);
        if heap[parent].0 >= heap[child].0 {
            return;
        }
        heap.swap(parent, child);
        parent = child;
    }
}
