//! One rank's distinct ids, as bit masks, which spares sorting its entries.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::entry_set::EntrySet;
use super::zeroed;
use crate::groups::Groups;
use crate::{Error, MAX_ENTRIES};

/// Consecutive ids that share a mask.
const PAGE_IDS: u64 = u64::BITS as u64;

/// Ids are looked up directly if that takes no more than one page for this many entries.
const ENTRIES_PER_DIRECT_PAGE: usize = 8;

/// Entries that are treated together, in arrays that stay in the first cache.
const BATCH: usize = 512;

#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
struct Page {
    present: u64,
    /// The ids that belong to a group, because they are repeated or shared.
    grouped: u64,
}

#[inline]
fn bit(id: u64) -> u64 {
    1 << (id % PAGE_IDS)
}

/// Where each page is stored.
enum Directory {
    /// In order, from this page number on.
    Direct(u64),
    Hashed(FxHashMap<u64, u32>),
}

impl Directory {
    #[inline]
    fn place(&self, id: u64) -> usize {
        match self {
            Self::Direct(first) => (id / PAGE_IDS - first) as usize,
            Self::Hashed(places) => places[&(id / PAGE_IDS)] as usize,
        }
    }
}

/// Consecutive ids that a rank holds in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) ids: Range<u64>,
    /// Whether all the rank's entries with these ids are flagged.
    pub(super) flagged: bool,
}

pub(super) struct IdSet<'a> {
    ids: &'a [i64],
    directory: Directory,
    pages: Vec<Page>,
    /// The place of each entry's page, unless the directory is direct.
    places: Vec<u32>,
    pub(super) any_flagged: bool,
    any_ignored: bool,
}

impl<'a> IdSet<'a> {
    #[inline(always)]
    pub(super) fn new(ids: &'a [i64]) -> Result<Self, Error> {
        if ids.len() as u64 > MAX_ENTRIES {
            return Err(Error::TooManyEntries(ids.len() as u64));
        }
        let (mut least, mut most) = (i64::MAX, 0);
        for &id in ids {
            (least, most) = (least.min(id), most.max(id));
        }
        if least == i64::MIN {
            let entry = ids.iter().take_while(|&&id| id != least).count();
            return Err(Error::IdRange { entry });
        }
        let first = least.clamp(0, most) as u64 / PAGE_IDS;
        let span = most.max(-least) as u64 / PAGE_IDS - first + 1;
        let (directory, places, pages) = if span <= (ids.len() / ENTRIES_PER_DIRECT_PAGE) as u64 {
            (Directory::Direct(first), Vec::new(), span as usize)
        } else {
            let (directory, places) = hash_pages(ids)?;
            let pages = directory.len();
            (Directory::Hashed(directory), places, pages)
        };
        let mut set = Self {
            ids,
            directory,
            pages: Vec::new(),
            places,
            any_flagged: least < 0,
            any_ignored: false,
        };
        let mut pages = zeroed::<Page>(pages)?;
        set.for_each_entry(0..ids.len(), |_, id, place| {
            let page = &mut pages[place];
            page.grouped |= page.present & bit(id);
            page.present |= bit(id);
        });
        if least <= 0 && ids.contains(&0) {
            let page = &mut pages[set.directory.place(0)];
            page.present &= !bit(0);
            page.grouped &= !bit(0);
            set.any_ignored = true;
        }
        set.pages = pages;
        Ok(set)
    }

    /// Visits entries with their ids, without signs, and the places of their pages.
    #[inline(always)]
    fn for_each_entry(&self, entries: Range<usize>, mut visit: impl FnMut(usize, u64, usize)) {
        let ids = entries.clone().zip(&self.ids[entries.clone()]);
        let ids = ids.map(|(entry, id)| (entry, id.unsigned_abs()));
        match self.directory {
            Directory::Direct(first) => {
                for (entry, id) in ids {
                    visit(entry, id, (id / PAGE_IDS - first) as usize);
                }
            }
            Directory::Hashed(_) => {
                for ((entry, id), &place) in ids.zip(&self.places[entries]) {
                    visit(entry, id, place as usize);
                }
            }
        }
    }

    pub(super) fn distinct(&self) -> u64 {
        let count = |page: &Page| u64::from(page.present.count_ones());
        self.pages.iter().map(count).sum()
    }

    /// The entries with negative ids, and those with id 0.
    pub(super) fn flagged_and_ignored(&self) -> [EntrySet; 2] {
        let ids_if = |any| if any { self.ids } else { &[] };
        [
            EntrySet::of(ids_if(self.any_flagged), |id| id < 0),
            EntrySet::of(ids_if(self.any_ignored), |id| id == 0),
        ]
    }

    /// The ids as runs: the unflagged ones ascending, then the flagged ones ascending.
    pub(super) fn runs(&self) -> Vec<Run> {
        let mut numbers: Vec<(u64, usize)> = match &self.directory {
            Directory::Direct(first) => (*first..).zip(0..self.pages.len()).collect(),
            Directory::Hashed(places) => {
                let places = places.iter();
                places.map(|(&page, &at)| (page, at as usize)).collect()
            }
        };
        numbers.sort_unstable();
        let present = self.pages.iter().map(|page| page.present);
        let mut flagged_only: Vec<u64> = present.collect();
        match self.any_flagged {
            true => self.for_each_entry(0..self.ids.len(), |entry, id, place| {
                flagged_only[place] &= !(bit(id) * u64::from(self.ids[entry] > 0));
            }),
            false => flagged_only.fill(0),
        }
        let mut runs: Vec<Run> = Vec::new();
        for flagged in [false, true] {
            for &(number, place) in &numbers {
                let mut mask = match flagged {
                    true => flagged_only[place],
                    false => self.pages[place].present & !flagged_only[place],
                };
                while mask != 0 {
                    let start = number * PAGE_IDS + u64::from(mask.trailing_zeros());
                    let end = start + u64::from((mask >> mask.trailing_zeros()).trailing_ones());
                    match runs.last_mut() {
                        Some(last) if last.ids.end == start && last.flagged == flagged => {
                            last.ids.end = end
                        }
                        _ => runs.push(Run {
                            ids: start..end,
                            flagged,
                        }),
                    }
                    // The carry clears the lowest run of ones.
                    mask &= mask.wrapping_add(bit(start));
                }
            }
        }
        runs
    }

    /// The entries of each id of `halo`, in its order, and those of every other repeated id, in the
    /// order of their first entries.
    #[inline(always)]
    pub(super) fn into_groups(
        mut self,
        halo: impl Iterator<Item = u64> + Clone,
    ) -> Result<[Groups; 2], Error> {
        for id in halo.clone() {
            self.pages[self.directory.place(id)].grouped |= bit(id);
        }
        // From here on `present` counts the grouped ids of the pages stored before.
        let mut points = 0;
        for page in &mut self.pages {
            page.present = points;
            points += u64::from(page.grouped.count_ones());
        }
        let (pages, points) = (&self.pages[..], points as usize);
        let position = |id: u64, place: usize| {
            let page = pages[place];
            page.present as u32 + (page.grouped & (bit(id) - 1)).count_ones()
        };

        // For each point its size, and later where its next entry goes.
        let mut cursors = zeroed::<u32>(points)?;
        // The points in the order of their first entries. The spare place takes unwanted writes.
        let (mut order, mut seen) = (zeroed::<u32>(points + 1)?, 0);
        let mut batch = [[0; 2]; BATCH];
        let batches = (0..self.ids.len()).step_by(BATCH);
        let members = |start: usize, batch: &mut [[u32; 2]; BATCH]| {
            let mut count = 0;
            let entries = start..self.ids.len().min(start + BATCH);
            self.for_each_entry(entries, |entry, id, place| {
                batch[count % BATCH] = [entry as u32, position(id, place)];
                count += usize::from(pages[place].grouped & bit(id) != 0);
            });
            count
        };
        let halo = halo.map(|id| position(id, self.directory.place(id)) as usize);
        // A count that starts at 1 keeps the halo out of `order`.
        halo.clone().for_each(|point| cursors[point] = 1);
        for start in batches.clone() {
            let count = members(start, &mut batch);
            for &[_, point] in &batch[..count] {
                let size = &mut cursors[point as usize];
                order[seen] = point;
                seen += usize::from(*size == 0);
                *size += 1;
            }
        }

        let mut starts = zeroed::<u32>(seen + 1)?;
        let mut total = 0;
        for (end, &point) in starts[1..].iter_mut().zip(&order) {
            let size = std::mem::replace(&mut cursors[point as usize], total);
            total += size;
            *end = total;
        }
        let (interior_total, mut halo_starts) = (total, vec![0]);
        for point in halo {
            let size = std::mem::replace(&mut cursors[point], total) - 1;
            total += size;
            halo_starts.push(total - interior_total);
        }
        let mut entries = zeroed::<u32>(total as usize)?;
        for start in batches {
            let count = members(start, &mut batch);
            for &[entry, point] in &batch[..count] {
                let cursor = &mut cursors[point as usize];
                entries[*cursor as usize] = entry;
                *cursor += 1;
            }
        }
        let halo_entries = entries.split_off(interior_total as usize);
        Ok([
            Groups::new(halo_starts, halo_entries),
            Groups::new(starts, entries),
        ])
    }
}

/// Gives each page that is in use a place, and returns that of each entry.
fn hash_pages(ids: &[i64]) -> Result<(FxHashMap<u64, u32>, Vec<u32>), Error> {
    let (mut directory, mut places) = (FxHashMap::default(), zeroed(ids.len())?);
    // An element's entries lie on few pages, so most are found among the recent ones.
    let mut recent = [(u64::MAX, 0); 509];
    for (place, id) in places.iter_mut().zip(ids) {
        let page = id.unsigned_abs() / PAGE_IDS;
        let known = &mut recent[page as u32 as usize % 509];
        if known.0 != page {
            let next = directory.len() as u32;
            *known = (page, *directory.entry(page).or_insert(next));
        }
        *place = known.1;
    }
    Ok((directory, places))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cross_pages_and_reach_the_largest_id() {
        let ids = (60..200).chain([0, 0, 3, 1, -3, -200, -200, i64::MAX]);
        let ids: Vec<i64> = ids.collect();
        let last = i64::MAX as u64;
        let unflagged = [1..2, 3..4, 60..200, last..last + 1].map(|ids| (ids, false));
        let runs = unflagged.into_iter().chain([(200..201, true)]);
        let runs: Vec<_> = runs.map(|(ids, flagged)| Run { ids, flagged }).collect();
        assert_eq!(IdSet::new(&ids).unwrap().runs(), runs);
    }
}
