//! Finds the holders of every id.
//!
//! Each block of ids has a home rank. Holders tell it their runs of consecutive ids, and it tells them
//! where those overlap. A mesh's ids mostly come in runs, so far less travels than one word per id.

use std::ops::Range;

use halocast_plan::units::Rank;
use rustc_hash::FxHashMap;

use super::forward::{Mail, forward, records};
use super::id_set::Run;
use crate::Error;
use crate::mpi::Communicator;

/// Ids with one home: enough to keep runs whole, and few enough to load the homes evenly.
const BLOCK_IDS: u64 = 1024;

/// A question is a run's first id and then its length, which carries the flag in this bit.
const FLAGGED_RUN: u64 = 1 << 63;

/// An answer's holders follow its first id, its end, its position among all shared points, and their number.
const HEADER_WORDS: usize = 4;

/// A rank that has an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holder {
    pub(super) rank: Rank,
    /// Whether all its entries with the id are flagged.
    pub(super) flagged: bool,
}

/// Consecutive ids with the same two or more holders.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SharedRun {
    pub(super) ids: Range<u64>,
    /// The first id's position in an order of all ranks' shared points.
    pub(super) among_all: u64,
    /// An index into [`Shared::circles`].
    pub(super) circle: usize,
}

/// The ids that a rank shares.
#[derive(Default)]
pub(super) struct Shared {
    /// Ascending.
    pub(super) runs: Vec<SharedRun>,
    /// The distinct lists of holders, each ascending.
    pub(super) circles: Vec<Vec<Holder>>,
}

impl Shared {
    pub(super) fn from_answers(answers: &Mail) -> Self {
        let holder = |word: &u64| Holder { rank: Rank((word >> 1) as u32), flagged: word & 1 == 1 };
        let (mut shared, mut circle_of) = (Self::default(), FxHashMap::default());
        let lists = answers.values();
        for answer in lists.flat_map(|words| records(words, HEADER_WORDS)) {
            let holders = &answer[HEADER_WORDS..];
            let circle = *circle_of.entry(holders).or_insert_with(|| {
                shared.circles.push(holders.iter().map(holder).collect());
                shared.circles.len() - 1
            });
            shared.runs.push(SharedRun { ids: answer[0]..answer[1], among_all: answer[2], circle });
        }
        shared.runs.sort_by_key(|run| run.ids.start);
        shared
    }
}

/// Compares this rank's disjoint `runs` with those of all others. Also returns the counts of its
/// [`Home`].
pub(super) fn meet(
    communicator: &Communicator<'_>,
    runs: Vec<Run>,
) -> Result<(Shared, [u64; 2]), Error> {
    let questions = questions(runs, communicator.size());
    let home = Home::new(forward(communicator, questions)?);
    let answers = home.answers(communicator.sum_below(home.shared_points)?);
    let shared = Shared::from_answers(&forward(communicator, answers)?);
    Ok((shared, [home.unique_points, home.shared_points]))
}

/// Multiples of the golden ratio spread any arithmetic progression of blocks over the ranks.
fn home(id: u64, ranks: u32) -> Rank {
    let fraction = (id / BLOCK_IDS).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    Rank(((u128::from(fraction) * u128::from(ranks)) >> 64) as u32)
}

pub(super) fn questions(runs: Vec<Run>, ranks: u32) -> Mail {
    let mut words = Vec::with_capacity(runs.len());
    for Run { ids, flagged } in runs {
        let mut start = ids.start;
        while start < ids.end {
            let cut = ids.end.min((start + 1).next_multiple_of(BLOCK_IDS));
            words.push([start, (cut - start) | (FLAGGED_RUN * u64::from(flagged))]);
            start = cut;
        }
    }
    let mut questions = Mail::new();
    for block in words.chunk_by(|one, other| one[0] / BLOCK_IDS == other[0] / BLOCK_IDS) {
        let list = questions.entry(home(block[0][0], ranks)).or_default();
        list.extend_from_slice(block.as_flattened());
    }
    questions
}

/// What a rank knows of the ids whose home it is.
pub(super) struct Home {
    /// The ids with several holders, ascending: records of the first, the end, a count and the holders.
    overlaps: Vec<u64>,
    /// The distinct ids.
    pub(super) unique_points: u64,
    /// Those of them that have several holders.
    pub(super) shared_points: u64,
}

impl Home {
    pub(super) fn new(questions: Mail) -> Self {
        // Each run's first id, its length, and its holder's rank and flag as an answer has them.
        let mut runs = Vec::with_capacity(questions.values().map(|words| words.len() / 2).sum());
        for (rank, words) in questions {
            runs.extend(words.as_chunks().0.iter().map(|&[start, length]| {
                let holder = rank.0 << 1 | u32::from(length >= FLAGGED_RUN);
                (start, length as u32, holder)
            }));
        }
        // Each rank's are in order already, and the stable sort merges them.
        runs.sort_by_key(|&(start, ..)| start);
        let mut home = Self { overlaps: Vec::new(), unique_points: 0, shared_points: 0 };
        // The holders of the id `at`, ascending, each with the end of its run.
        let (mut open, mut at) = (Vec::<(u32, u64)>::new(), 0);
        for (start, length, holder) in runs.into_iter().chain([(u64::MAX, 0, 0)]) {
            while at < start && !open.is_empty() {
                let end = open.iter().fold(start, |end, run| end.min(run.1));
                home.unique_points += end - at;
                if open.len() > 1 {
                    home.shared_points += end - at;
                    home.overlaps.extend([at, end, open.len() as u64]);
                    let holders = open.iter().map(|run| u64::from(run.0));
                    home.overlaps.extend(holders);
                }
                open.retain(|run| run.1 > end);
                at = end;
            }
            at = start;
            let place = open.partition_point(|run| run.0 < holder);
            open.insert(place, (holder, start + u64::from(length)));
        }
        home
    }

    /// `among_all` is the number of shared points whose homes are lower ranks.
    pub(super) fn answers(&self, mut among_all: u64) -> Mail {
        let mut answers = Mail::new();
        for overlap in records(&self.overlaps, 3) {
            for holder in &overlap[3..] {
                let answer = answers.entry(Rank((holder >> 1) as u32)).or_default();
                answer.extend([overlap[0], overlap[1], among_all]);
                answer.extend(&overlap[2..]);
            }
            among_all += overlap[1] - overlap[0];
        }
        answers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_cut_wherever_their_holders_change() {
        let questions = [(0, vec![1, 5, 6, 3 | FLAGGED_RUN]), (4, vec![4, 3, 20, 1])];
        let home = Home::new(questions.map(|(rank, words)| (Rank(rank), words)).into());
        assert_eq!((home.unique_points, home.shared_points), (9, 3));
        let answer = vec![4, 6, 10, 2, 0, 8, 6, 7, 12, 2, 1, 8];
        let expected = [(Rank(0), answer.clone()), (Rank(4), answer)];
        assert_eq!(home.answers(10), expected.into());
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
