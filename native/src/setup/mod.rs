//! From each rank's own ids to the groups that it sums and the bundles that it shares.

mod forward;
mod id_set;
mod rendezvous;

use halocast_plan::relay::Bundle;
use halocast_plan::sharing::PointTotals;
use halocast_plan::units::Rank;
use rustc_hash::FxHashMap;

use self::id_set::IdSet;
use self::rendezvous::SharedRun;
use crate::Error;
use crate::groups::Groups;
use crate::mpi::{Communicator, Reduction};

/// Consecutive points of the halo that are also consecutive among the shared points of all ranks.
pub(crate) struct Stretch {
    pub(crate) in_halo: usize,
    pub(crate) among_all: usize,
    pub(crate) points: usize,
}

/// What the ids say, whatever the values' type and the algorithm.
pub(crate) struct Topology {
    /// The entries of each point that is repeated on this rank and held by no other.
    pub(crate) interior: Groups,
    /// The entries of each point that another rank holds too: bundle by bundle, by ascending id.
    pub(crate) halo: Groups,
    /// The halo's points by their holders, each bundle named by its lowest id, in ascending order.
    pub(crate) bundles: Vec<Bundle>,
    pub(crate) stretches: Vec<Stretch>,
    pub(crate) totals: PointTotals,
}

impl Topology {
    pub(crate) fn discover(communicator: &Communicator<'_>, ids: &[i64]) -> Result<Self, Error> {
        let set = communicator.agree(IdSet::new(ids))?;
        let meeting = rendezvous::meet(communicator, set.runs())?;
        let counts = [
            ids.len() as u64,
            meeting.unique_points,
            meeting.shared_points,
        ];
        let [local_points, unique_points, shared_points] =
            communicator.reduce(Reduction::Sum, counts)?;

        let (mut bundles, mut stretches, mut halo_ids) = (Vec::new(), Vec::new(), Vec::new());
        let mut in_halo = 0;
        for runs in by_holders(&meeting.shared_runs()) {
            let start = in_halo;
            for run in &runs {
                let points = (run.ids.end - run.ids.start) as usize;
                stretches.push(Stretch {
                    in_halo,
                    among_all: run.among_all as usize,
                    points,
                });
                halo_ids.push(run.ids.clone());
                in_halo += points;
            }
            bundles.push(Bundle {
                key: runs[0].ids.start,
                words: in_halo - start,
                destinations: runs[0]
                    .holders
                    .iter()
                    .map(|&rank| Rank(rank as u32))
                    .collect(),
            });
        }
        let (halo, interior) = set.into_groups(ids, &halo_ids);
        let totals = PointTotals {
            local_points,
            unique_points,
            shared_points,
        };
        Ok(Self {
            interior,
            halo,
            bundles,
            stretches,
            totals,
        })
    }
}

/// Sorts ascending runs into lists with the same holders, in the order of their first runs.
fn by_holders<'a, 'b>(runs: &'a [SharedRun<'b>]) -> Vec<Vec<&'a SharedRun<'b>>> {
    let mut lists: Vec<Vec<&SharedRun<'_>>> = Vec::new();
    let mut list_of = FxHashMap::default();
    for run in runs {
        let list = *list_of.entry(run.holders).or_insert_with(|| {
            lists.push(Vec::new());
            lists.len() - 1
        });
        lists[list].push(run);
    }
    lists
}
