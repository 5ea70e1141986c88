//! One rank's distinct ids, as bit masks, which spares sorting its entries.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::groups::Groups;
use crate::{Error, MAX_ENTRIES};

/// Consecutive ids that share a mask.
const PAGE_IDS: u64 = u64::BITS as u64;

const UNNUMBERED: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Page {
    present: u64,
    /// The ids that need a sum, because they are repeated or shared.
    summed: u64,
    /// The summed ids of the pages stored before this one.
    summed_before: u32,
}

impl Page {
    /// The position of `id` among all summed ids, if it is one.
    #[inline]
    fn position(&self, id: u64) -> Option<usize> {
        let below = (self.summed & (bit(id) - 1)).count_ones();
        (self.summed & bit(id) != 0).then_some((self.summed_before + below) as usize)
    }
}

#[inline]
fn bit(id: u64) -> u64 {
    1 << (id % PAGE_IDS)
}

/// Neighbouring entries mostly lie on one page, and then share one look-up.
fn by_page(ids: &[i64]) -> impl Iterator<Item = (u64, &[i64])> {
    let page = |id: i64| id as u64 / PAGE_IDS;
    ids.chunk_by(move |&one, &other| page(one) == page(other))
        .map(move |same| (page(same[0]), same))
}

pub(super) struct IdSet {
    pages: FxHashMap<u64, Page>,
}

impl IdSet {
    pub(super) fn new(ids: &[i64]) -> Result<Self, Error> {
        if ids.len() as u64 > MAX_ENTRIES {
            return Err(Error::TooManyEntries(ids.len() as u64));
        }
        if let Some(entry) = ids.iter().position(|&id| id < 0) {
            return Err(Error::NegativeId {
                entry,
                id: ids[entry],
            });
        }
        let mut pages: FxHashMap<u64, Page> = FxHashMap::default();
        for (number, same) in by_page(ids) {
            let page = pages.entry(number).or_default();
            for &id in same {
                page.summed |= page.present & bit(id as u64);
                page.present |= bit(id as u64);
            }
        }
        // Id 0 marks entries to leave alone.
        if let Some(page) = pages.get_mut(&0) {
            page.present &= !bit(0);
            page.summed &= !bit(0);
        }
        Ok(Self { pages })
    }

    /// The ids as runs of consecutive ones, ascending.
    pub(super) fn runs(&self) -> Vec<Range<u64>> {
        let masks = self
            .pages
            .iter()
            .map(|(&number, page)| (number, page.present));
        let mut masks: Vec<_> = masks.collect();
        masks.sort_unstable();
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (number, mut mask) in masks {
            while mask != 0 {
                let start = number * PAGE_IDS + u64::from(mask.trailing_zeros());
                let end = start + u64::from((mask >> mask.trailing_zeros()).trailing_ones());
                match runs.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => runs.push(start..end),
                }
                // The carry clears the lowest run of ones.
                mask &= mask.wrapping_add(bit(start));
            }
        }
        runs
    }

    /// The entries of each id of `halo`, in its order, and those of every other repeated id.
    pub(super) fn into_groups(mut self, ids: &[i64], halo: &[Range<u64>]) -> (Groups, Groups) {
        let halo_ids = || halo.iter().cloned().flatten();
        for id in halo_ids() {
            self.pages.entry(id / PAGE_IDS).or_default().summed |= bit(id);
        }
        let mut summed = 0;
        for page in self.pages.values_mut() {
            page.summed_before = summed;
            summed += page.summed.count_ones();
        }

        // The halo's groups come first, and the others in the order of their first entries.
        let mut group_at = vec![UNNUMBERED; summed as usize];
        let mut groups = 0;
        for position in halo_ids().filter_map(|id| self.pages[&(id / PAGE_IDS)].position(id)) {
            group_at[position] = groups;
            groups += 1;
        }
        let halo_groups = groups as usize;
        let mut starts = vec![0u32; summed as usize + 2];
        let mut memberships = Vec::with_capacity(ids.len());
        let mut entry = 0;
        for (number, same) in by_page(ids) {
            let page = self.pages[&number];
            for &id in same {
                if let Some(position) = page.position(id as u64) {
                    let group = &mut group_at[position];
                    if *group == UNNUMBERED {
                        *group = groups;
                        groups += 1;
                    }
                    starts[*group as usize + 2] += 1;
                    memberships.push((*group, entry));
                }
                entry += 1;
            }
        }

        // A counting sort. Filling group g moves `starts[g + 1]` from its start to its end.
        for group in 2..starts.len() {
            starts[group] += starts[group - 1];
        }
        let mut entries = vec![0; memberships.len()];
        for (group, entry) in memberships {
            let next = &mut starts[group as usize + 1];
            entries[*next as usize] = entry;
            *next += 1;
        }
        let entries_of =
            |group: usize| &entries[starts[group] as usize..starts[group + 1] as usize];
        (
            Groups::in_order((0..halo_groups).map(entries_of)),
            Groups::in_tiles((halo_groups..summed as usize).map(entries_of)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cross_pages_and_reach_the_largest_id() {
        let ids: Vec<i64> = (60..200).chain([0, 0, 3, 1, 3, i64::MAX]).collect();
        let last = i64::MAX as u64;
        assert_eq!(
            IdSet::new(&ids).unwrap().runs(),
            [1..2, 3..4, 60..200, last..last + 1]
        );
    }
}
