//! When each rank ends, for measurements that are not of the slowest.

use halocast_plan::timing::OverRanks;

use crate::progress::{self, JobPaths};
use crate::schedule::Schedule;
use crate::sharing::SlicedSolver;
use crate::survey::Survey;
use crate::wires::later;

/// The time of the ranks that count, over that of the slowest. Ranks that do nothing never count.
pub(crate) fn share_of_slowest(schedule: &Schedule<'_>, over_ranks: OverRanks) -> f64 {
    let survey = &Survey::new(schedule);
    let paths = JobPaths { schedule, survey };
    let outcome = progress::simulate(schedule, survey, SlicedSolver::new(&paths));
    let end = |rank: halocast_plan::units::Rank| {
        let left = outcome.exits.last().map_or(0.0, |exits| f64::from(exits[rank.index()].time));
        let last_stretch = schedule.elapsed(schedule.exchanges.len(), rank).foreground;
        later(left + last_stretch, schedule.elapsed(0, rank).background)
    };
    let ends: Vec<f64> = schedule.ranks().map(end).filter(|&end| end > 0.0).collect();
    let Some(&first) = ends.first() else {
        return 1.0;
    };
    let counted = match over_ranks {
        OverRanks::Slowest => outcome.seconds,
        OverRanks::Mean => ends.iter().sum::<f64>() / ends.len() as f64,
        OverRanks::Fastest => ends.iter().copied().fold(first, f64::min),
        OverRanks::First => first,
    };
    counted / outcome.seconds
}
