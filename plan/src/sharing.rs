//! A gather-scatter workload as the simulator sees it: points grouped by the ranks that share them.

use serde::{Deserialize, Serialize};

use crate::units::Rank;

/// The highest polynomial order of an element.
pub const MAX_ORDER: u32 = 15;

/// The points of one rank, counted for one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RankPoints {
    /// Entries of the rank's field: every point of every element, with duplicates.
    pub local: u64,
    /// The entries that lie on the surface of their element, and so may have duplicates.
    pub surface: u64,
    /// Distinct points that another rank holds too.
    pub halo: u64,
}

/// The points of all ranks, counted for one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PointTotals {
    /// Entries of all ranks' fields, with duplicates.
    pub local_points: u64,
    /// Distinct points.
    pub unique_points: u64,
    /// Distinct points that two or more ranks hold.
    pub shared_points: u64,
}

/// A partitioned mesh, without an id for each point.
pub trait Sharing: Send + Sync {
    /// The number of ranks.
    fn ranks(&self) -> u32;

    /// The points of `rank`.
    fn points(&self, rank: Rank) -> RankPoints;

    /// The points of all ranks.
    fn totals(&self) -> PointTotals;

    /// Calls `visit(ranks, points)` for each group of points that `rank` shares.
    ///
    /// `ranks` are all the holders of these points: two or more, distinct and ascending, with
    /// `rank` among them. `points` is above zero. Each of those ranks reports the same group, and
    /// no point is in two groups, though two groups may have the same ranks.
    fn for_each_group(&self, rank: Rank, visit: &mut dyn FnMut(&[Rank], u64));
}
