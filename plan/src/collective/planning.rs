//! Puts the stages of a plan around a schedule.

use std::sync::Arc;

use super::{Collective, Kind, Schedule};
use crate::choices::Choices;
use crate::error::PlanError;
use crate::layout::Layout;
use crate::plan::Plan;
use crate::stages::Stages;
use crate::units::{Bytes, Rank};

impl Plan {
    /// Plans one operation of `collective`.
    pub fn of_collective(
        collective: Collective,
        choices: Choices,
        layout: &Layout,
    ) -> Result<Self, PlanError> {
        let schedule = Schedule::new(collective, choices.algorithm, layout)?;
        choices.check()?;
        let mut stages = Stages::new(choices);
        stages.staged(|stages| stages.schedule(&schedule, stages.carrier));
        stages.synchronize();
        let (ranks, schedule) = (layout.ranks(), Some(Arc::new(schedule)));
        Ok(Self { ranks, choices, stages: stages.list, hops: Vec::new(), schedule })
    }
}

impl Schedule {
    /// What `rank` contributes and what it gets, which staged buffers copy down and up.
    pub(crate) fn staging(&self, rank: Rank) -> (Bytes, Bytes) {
        match (self.collective.kind, self.sizes(rank)) {
            (Kind::Broadcast, (gives, _)) if rank == self.collective.root => (gives, Bytes(0)),
            (_, sizes) => sizes,
        }
    }
}
