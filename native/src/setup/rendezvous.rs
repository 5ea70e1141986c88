//! Finds the holders of every id.
//!
//! Each block of ids has a home rank. Holders tell it their runs of consecutive ids, and it tells them
//! where those overlap. A mesh's ids mostly come in runs, so far less travels than one word per id.

use std::collections::BTreeMap;
use std::ops::Range;

use halocast_plan::units::Rank;

use super::forward::{forward, records};
use crate::Error;
use crate::mpi::Communicator;

/// Ids with one home: enough to keep runs whole, and few enough to load the homes evenly.
const BLOCK_IDS: u64 = 1024;

/// An answer's holders follow its first id, its end, its position among all shared points, and their number.
const HEADER_WORDS: usize = 4;

/// Consecutive ids with the same two or more holders.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SharedRun<'a> {
    pub(super) ids: Range<u64>,
    /// The first id's position in an order of all ranks' shared points.
    pub(super) among_all: u64,
    /// Ascending.
    pub(super) holders: &'a [u64],
}

/// What a rank learns.
pub(super) struct Meeting {
    answers: BTreeMap<Rank, Vec<u64>>,
    /// The distinct ids whose home this rank is.
    pub(super) unique_points: u64,
    /// Those of them that have several holders.
    pub(super) shared_points: u64,
}

impl Meeting {
    /// The ids that this rank shares, ascending.
    pub(super) fn shared_runs(&self) -> Vec<SharedRun<'_>> {
        let answers = self
            .answers
            .values()
            .flat_map(|words| records(words, HEADER_WORDS));
        let mut runs: Vec<_> = answers
            .map(|answer| SharedRun {
                ids: answer[0]..answer[1],
                among_all: answer[2],
                holders: &answer[HEADER_WORDS..],
            })
            .collect();
        runs.sort_by_key(|run| run.ids.start);
        runs
    }
}

/// Multiples of the golden ratio spread any arithmetic progression of blocks over the ranks.
fn home(id: u64, ranks: u32) -> Rank {
    let fraction = (id / BLOCK_IDS).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    Rank(((u128::from(fraction) * u128::from(ranks)) >> 64) as u32)
}

/// Compares this rank's disjoint `runs` with those of all others.
pub(super) fn meet(
    communicator: &Communicator<'_>,
    runs: Vec<Range<u64>>,
) -> Result<Meeting, Error> {
    let mut questions: BTreeMap<Rank, Vec<u64>> = BTreeMap::new();
    for Range { mut start, end } in runs {
        while start < end {
            let cut = end.min((start + 1).next_multiple_of(BLOCK_IDS));
            let home = home(start, communicator.size());
            questions.entry(home).or_default().extend([start, cut]);
            start = cut;
        }
    }
    let boundaries = boundaries(forward(communicator, questions)?);

    let (mut unique_points, mut shared_points) = (0, 0);
    for_each_overlap(&boundaries, |ids, holders| {
        unique_points += ids.end - ids.start;
        shared_points += (ids.end - ids.start) * u64::from(holders.len() > 1);
    });
    let mut among_all = communicator.sum_below(shared_points)?;
    let mut answers: BTreeMap<Rank, Vec<u64>> = BTreeMap::new();
    for_each_overlap(&boundaries, |ids, holders| {
        if holders.len() > 1 {
            for &holder in holders {
                let answer = answers.entry(holder).or_default();
                answer.extend([ids.start, ids.end, among_all, holders.len() as u64]);
                answer.extend(holders.iter().map(|rank| u64::from(rank.0)));
            }
            among_all += ids.end - ids.start;
        }
    });
    Ok(Meeting {
        answers: forward(communicator, answers)?,
        unique_points,
        shared_points,
    })
}

/// Every id at which a rank starts or stops being a holder, ascending.
fn boundaries(questions: BTreeMap<Rank, Vec<u64>>) -> Vec<(u64, Rank)> {
    let mut boundaries = Vec::new();
    for (holder, ids) in questions {
        boundaries.extend(ids.into_iter().map(|id| (id, holder)));
    }
    // Each rank's are in order already, and the stable sort merges them.
    boundaries.sort_by_key(|&(id, _)| id);
    boundaries
}

/// Visits the ids between each two boundaries, with their holders, if they have any.
fn for_each_overlap(boundaries: &[(u64, Rank)], mut visit: impl FnMut(Range<u64>, &[Rank])) {
    let (mut holders, mut start) = (Vec::new(), 0);
    for &(id, rank) in boundaries {
        if id > start && !holders.is_empty() {
            visit(start..id, &holders);
        }
        start = id;
        match holders.binary_search(&rank) {
            Ok(position) => drop(holders.remove(position)),
            Err(position) => holders.insert(position, rank),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_cut_wherever_their_holders_change() {
        let questions = [(0, vec![1, 6, 6, 9]), (4, vec![4, 7, 20, 21])];
        let questions = questions.map(|(rank, ids)| (Rank(rank), ids));
        let mut overlaps = Vec::new();
        for_each_overlap(&boundaries(questions.into()), |ids, holders| {
            overlaps.push((ids, holders.iter().map(|rank| rank.0).collect::<Vec<_>>()));
        });
        let both = vec![0, 4];
        let expected = [
            (1..4, vec![0]),
            (4..6, both.clone()),
            (6..7, both),
            (7..9, vec![0]),
            (20..21, vec![4]),
        ];
        assert_eq!(overlaps, expected);
    }

    #[test]
    fn dense_and_strided_ids_load_the_homes_evenly() {
        for stride in [1, 64, 1000, 1 << 20] {
            let mut loads = [0; 64];
            for block in 0..6400 {
                loads[home(block * stride * BLOCK_IDS, 64).index()] += 1;
            }
            assert!(loads.iter().all(|&load| load < 130), "{stride}: {loads:?}");
        }
    }
}
