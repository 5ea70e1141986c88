//! Fuses the passes of one launch.
//!
//! A later pass reads a word only from an earlier one that handles the same point. The moves that feed
//! each other form a strand, and one thread makes a strand's moves for one word, so no thread waits for
//! another.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use halocast_plan::relay::Sum;
use rustc_hash::FxHashMap;

use super::BLOCK_THREADS;

/// The first word of a step, as the kernel has them. A sum adds its number of terms.
const GATHER: u64 = 0;
const SCATTER: u64 = 1;
const SUM: u64 = 2;

/// Work on consecutive words of the work array.
struct Move {
    /// The kind, the place, and then a group or the terms.
    step: Vec<u64>,
    words: usize,
}

impl Move {
    fn reads(&self) -> &[u64] {
        match self.step[0] {
            GATHER => &[],
            SCATTER => &self.step[1..2],
            _ => &self.step[2..],
        }
    }
}

/// The work of one block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Piece {
    first_step: u64,
    end_step: u64,
    first_word: u64,
    words: u64,
}

/// The passes of one launch. Ranges that one writes and another reads are equal or apart.
#[derive(Default)]
pub(super) struct Passes {
    /// Where the groups of the sources go, in their order.
    pub(super) gathered: Range<usize>,
    /// These follow the gather. One without terms writes the identity.
    pub(super) sums: Vec<Sum>,
    /// The first group of the targets that each range goes to. These come last.
    pub(super) scattered: Vec<(usize, Range<usize>)>,
}

impl Passes {
    /// The pieces, and the steps to which they refer.
    pub(super) fn fuse(&self) -> (Vec<Piece>, Vec<u64>) {
        let moves = self.moves();
        // Each move points to a later one of its strand, or to itself if it is the last.
        let mut later: Vec<usize> = (0..moves.len()).collect();
        let mut writers = FxHashMap::default();
        for (index, one) in moves.iter().enumerate() {
            for mut writer in one.reads().iter().filter_map(|at| writers.get(at).copied()) {
                while writer != index {
                    writer = std::mem::replace(&mut later[writer], index);
                }
            }
            if one.step[0] != SCATTER {
                writers.insert(one.step[1], index);
            }
        }
        for index in (0..moves.len()).rev() {
            later[index] = later[later[index]];
        }
        let mut order: Vec<usize> = (0..moves.len()).collect();
        order.sort_by_key(|&index| later[index]);

        let (mut pieces, mut steps) = (Vec::new(), Vec::new());
        for strand in order.chunk_by(|&one, &other| later[one] == later[other]) {
            let (first_step, words) = (steps.len() as u64, moves[strand[0]].words);
            steps.extend(strand.iter().flat_map(|&index| &moves[index].step));
            pieces.extend((0..words).step_by(BLOCK_THREADS).map(|first| Piece {
                first_step,
                end_step: steps.len() as u64,
                first_word: first as u64,
                words: (words - first).min(BLOCK_THREADS) as u64,
            }));
        }
        (pieces, steps)
    }

    /// The gather and the scatter are cut wherever a sum's range begins or ends.
    fn moves(&self) -> Vec<Move> {
        let sums = self.sums.iter().filter(|sum| sum.words > 0);
        let places = |sum: &Sum| sum.sources.clone().into_iter().chain([sum.target]);
        let ends = |sum: &Sum| {
            let words = sum.words;
            places(sum).flat_map(move |place| [place, place + words])
        };
        let mut cuts: Vec<usize> = sums.clone().flat_map(ends).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let cut = |kind: u64, group: usize, range: &Range<usize>| {
            let within = &cuts[cuts.partition_point(|&cut| cut <= range.start)..];
            let within = within.iter().copied().take_while(|&cut| cut < range.end);
            let mut start = range.start;
            let piece = |end: usize| {
                let step = vec![kind, start as u64, (group + start - range.start) as u64];
                let words = end - std::mem::replace(&mut start, end);
                (words > 0).then_some(Move { step, words })
            };
            let pieces = within.chain([range.end]).filter_map(piece);
            pieces.collect::<Vec<_>>()
        };
        let mut moves = cut(GATHER, 0, &self.gathered);
        moves.extend(sums.map(|sum| {
            let mut step = vec![SUM + sum.sources.len() as u64, sum.target as u64];
            step.extend(sum.sources.iter().map(|&source| source as u64));
            let words = sum.words;
            Move { step, words }
        }));
        for (group, range) in &self.scattered {
            moves.extend(cut(SCATTER, *group, range));
        }
        moves
    }
}
