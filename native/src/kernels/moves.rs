//! The general kernel: for each point, combine some values and write the result to some others.

use super::{Column, with_constant};
use crate::Value;
use crate::fields::{Fields, FieldsMut};
use crate::groups::Groups;
use crate::mpi::Reduction;

/// Points that are reordered among themselves: few enough that their values stay in the cache.
const TILE_POINTS: usize = 1024;

/// Consecutive points with the same numbers of sources and of targets.
struct Span {
    sources: usize,
    targets: usize,
    points: usize,
}

/// Points sorted by shape within tiles, so that the loops seldom branch.
#[derive(Default)]
pub(crate) struct Moves {
    spans: Vec<Span>,
    /// Each point's sources and then its targets.
    indices: Vec<u32>,
    /// Above every source, and above every target.
    lengths: [usize; 2],
}

impl Moves {
    /// A side without groups has one value for each point, in order.
    pub(crate) fn new(points: usize, sides: [Option<&Groups>; 2]) -> Self {
        let end = |groups: &Groups| groups.entries().iter().max().map_or(0, |&i| i as usize + 1);
        let mut moves =
            Self { lengths: sides.map(|side| side.map_or(points, end)), ..Self::default() };
        let mut tile = Vec::with_capacity(TILE_POINTS.min(points));
        for first in (0..points).step_by(TILE_POINTS) {
            let shape = |point| sides.map(|side| side.map_or(1, |groups| groups.get(point).len()));
            let points = first..points.min(first + TILE_POINTS);
            tile.extend(points.map(|point| (shape(point), point)));
            tile.sort_by_key(|&(shape, _)| shape);
            for same in tile.chunk_by(|one, other| one.0 == other.0) {
                let ([sources, targets], _) = same[0];
                moves.spans.push(Span { sources, targets, points: same.len() });
                for &(_, point) in same {
                    for side in sides {
                        match side {
                            Some(groups) => moves.indices.extend(groups.get(point).iter().copied()),
                            None => moves.indices.push(point as u32),
                        }
                    }
                }
            }
            tile.clear();
        }
        moves
    }

    /// Without `from`, the sources too are in `to`.
    pub(crate) fn run<T: Value>(
        &self,
        from: Option<&Fields<'_, T>>,
        to: &mut FieldsMut<'_, T>,
        reduction: Reduction,
    ) {
        let [sources, targets] = self.lengths;
        let (from, to) = match from {
            Some(from) => (Column::to_read(from, sources), Column::to_write(to, targets)),
            None => {
                let both = Column::to_write(to, sources.max(targets));
                (both.clone(), both)
            }
        };
        let (mut rest, empty) = (&self.indices[..], T::of_no_copies(reduction));
        for span in &self.spans {
            let indices;
            (indices, rest) = rest.split_at((span.sources + span.targets) * span.points);
            for (&from, &to) in from.iter().zip(&to) {
                with_constant!(REDUCTION = reduction, {
                    let combine = |one: T, other| one.combine(other, REDUCTION);
                    // SAFETY: the columns have `self.lengths`, and `to` may be written.
                    unsafe { span.run(indices, [from, to], empty, combine) }
                });
            }
        }
    }
}

impl Span {
    /// # Safety
    /// The sources in `indices` lie in `from`, and the targets in `to`.
    #[inline(never)]
    unsafe fn run<T: Copy>(
        &self,
        indices: &[u32],
        [from, to]: [Column<T>; 2],
        empty: T,
        combine: impl Fn(T, T) -> T + Copy,
    ) {
        let with_shape = {
            #[inline(always)]
            |sources: usize, targets: usize| {
                for point in indices.chunks_exact(sources + targets) {
                    let (sources, targets) = point.split_at(sources);
                    // SAFETY: the caller vouches for the indices.
                    unsafe {
                        let terms = sources.iter().map(|&entry| *from.at(entry as usize));
                        let result = terms.reduce(combine).unwrap_or(empty);
                        for &entry in targets {
                            *to.at(entry as usize) = result;
                        }
                    }
                }
            }
        };
        // The shapes of a regular mesh get loops of their own.
        match (self.sources, self.targets) {
            (1, 1) => with_shape(1, 1),
            (2, 1) => with_shape(2, 1),
            (1, 2) => with_shape(1, 2),
            (4, 1) => with_shape(4, 1),
            (1, 4) => with_shape(1, 4),
            (8, 1) => with_shape(8, 1),
            (1, 8) => with_shape(1, 8),
            (sources, targets) => with_shape(sources, targets),
        }
    }
}
