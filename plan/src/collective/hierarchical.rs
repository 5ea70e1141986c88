//! Collectives that follow the hardware, in the manner of HierKNEM (Ma et al., 2012).
//!
//! Who talks to whom depends on slots and not on ranks, so the time hardly depends on the placement.
//! Inside a node, the data goes from a rank's own array to that of the rank that needs it.

use std::sync::Arc;

use super::Kind;
use super::builder::{Builder, Side, permute};
use super::flow::Flow;
use super::gathers::LineUp;
use super::pipeline::{Ascent, Pipeline};
use super::spread::Mode;
use super::tree::{Arity, Forest};
use super::vector::{Vector, share};
use crate::levels::Level;
use crate::phase::Place;
use crate::units::Bytes;

/// The size that takes as long to send as a round takes to start: about 2 us at 16 GB/s.
const ROUND: Bytes = Bytes(32 << 10);

/// The same for one more message in a round.
const MESSAGE: Bytes = Bytes(4 << 10);

/// The most segments, and the longest chain of nodes. Together they bound the rounds.
const MOST_SEGMENTS: u32 = 64;

/// Children in a node copy at the same time.
const COPYING: Arity = Arity { inside: 8, leader: 8, between: None };

/// A parent adds its children's terms one after another, so a leader leaves its node's to a deputy.
const ADDING: Arity = Arity { inside: 2, leader: 1, between: None };

/// To add a byte takes about this many times as long as to send it, where all cores share the memory.
const ADDING_WEIGHT: u32 = 4;

/// The fastest number of segments for `bytes` over `depth` edges of a tree, and the time in bytes.
fn segmented(bytes: Bytes, depth: u32, arity: u32, adds: bool) -> (u32, f64) {
    // A leader also adds what its deputy sends.
    let passes = if adds { (arity + 1) * ADDING_WEIGHT } else { arity };
    let time = |segments: u32| {
        let start = (ROUND + MESSAGE * arity.into()).0 as f64;
        let segment = bytes.0 as f64 / f64::from(segments);
        f64::from(depth + segments - 1) * (start + f64::from(passes) * segment)
    };
    let times = (1..=MOST_SEGMENTS).map(|segments| (segments, time(segments)));
    times.min_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default()
}

/// The depth of a full tree of `members`.
fn depth(members: u32, arity: u32) -> u32 {
    match arity {
        1 => members - 1,
        _ => ((members - 1) * (arity - 1) + 1).ilog(arity) + u32::from(members > 1 && arity > 2),
    }
}

impl Builder<'_> {
    pub(super) fn hierarchical(&mut self) {
        let (kind, root, bytes) =
            (self.collective.kind, self.collective.root, self.collective.bytes);
        if kind == Kind::Allgather {
            return self.hierarchical_allgather();
        }
        if self.layout.ranks() == 1 {
            self.loaded_workspace();
            return;
        }
        // Long vectors take a chain, in which a node sends each byte once, and short ones a wide tree.
        let nodes = self.layout.teams(Level::Node);
        let time = |&arity: &u32| {
            let inside = if kind == Kind::Broadcast { COPYING } else { ADDING }.inside;
            let depth = depth(nodes.count(), arity) + depth(nodes.largest(), inside);
            segmented(bytes, depth, arity, kind != Kind::Broadcast).1
        };
        let arities = [1, 2, 4, 8].into_iter().skip(usize::from(nodes.count() > MOST_SEGMENTS));
        let between = arities.min_by(|one, other| time(one).total_cmp(&time(other)));
        let tree = |arity| Forest::new(self.layout, Some(root), Arity { between, ..arity });
        let up = (kind != Kind::Broadcast).then(|| tree(ADDING));
        let down = (kind != Kind::Reduce).then(|| tree(COPYING));
        let work = self.workspace(|rank| up.iter().any(|up| !up.children(rank).is_empty()));
        self.pipeline(up, down, work, between.unwrap_or(1));
    }

    fn pipeline(&mut self, up: Option<Forest>, down: Option<Forest>, work: Vector, arity: u32) {
        let (item, ranks) = (self.collective.item, self.layout.ranks());
        let depth: u32 = up.iter().chain(&down).map(|tree| tree.height).sum();
        let segments = segmented(work.bytes, depth.max(1), arity, up.is_some()).0;
        let largest = share(work.bytes, item, segments, 0).end;
        let up = up.map(|tree| {
            let inbox = self.borrow(|rank| largest * tree.children(rank).len() as u64);
            Ascent { tree, contributions: self.contributions(), inbox }
        });
        self.push(Pipeline { up, down, work, item, segments, ranks });
    }

    /// Large blocks take a ring in the hardware's order, so that each enters a node once while the
    /// node's ranks copy the earlier ones. Small blocks go through each node's first rank.
    fn hierarchical_allgather(&mut self) {
        let (collective, result) = (self.collective, self.gathered());
        if collective.bytes >= ROUND {
            let ring = self.teams([self.layout.ranks_by_slot().iter().copied()]);
            self.contribute(&ring, &result);
            return self.along(Flow::Ring, Mode::Spread, &ring, &result);
        }
        let nodes = Arc::new(self.layout.teams(Level::Node));
        let leaders = self.teams([nodes.iter().map(|node| node[0])]);
        let LineUp { order, of_leaders, .. } = self.line_up(&leaders, &nodes);
        let rotated = self.rotated(&leaders, &result.cut(of_leaders));
        self.star(
            &nodes,
            Side::Send,
            move |rank| collective.start(rank),
            rotated.at,
            collective.bytes,
        );
        self.along(Flow::Bruck, Mode::Spread, &leaders, &rotated);
        let mut starts = vec![None; order.len()];
        for (position, &rank) in order.iter().enumerate() {
            starts[rank.index()] = leaders.seat(rank).map(|_| position);
        }
        self.moves(move |rank, visit| {
            let Some(start) = starts[rank.index()] else { return };
            let owner = |number| (number, order[(start + number as usize) % order.len()].0.into());
            permute(
                visit,
                [rotated.at, Place::OUTPUT],
                order.len() as u64,
                collective.bytes,
                owner,
            );
        });
        let down = Forest::new(self.layout, None, COPYING);
        self.pipeline(None, Some(down), result, 1);
    }
}
