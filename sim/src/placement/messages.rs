//! The messages of a workload, as the mapping takes them.

use std::sync::Arc;

use halocast_plan::choices::{Algorithm, Choices};
use halocast_plan::layout::Layout;
use halocast_plan::phase::Rhythm;
use halocast_plan::plan::Plan;
use halocast_plan::table::MessageTable;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};
use halocast_plan::workload::Workload;

use crate::items::{Item, Items};
use crate::site::Site;
use crate::{SimError, mapping};

/// Above this many ranks, a mesh, a swarm or a collective keeps to bricks or to block order. Its ranks are
/// numbered by recursive bisection, so a mapping gains little for its time.
const MOST_RANKS_TO_REMAP: u32 = 40_000;

/// The most messages of a collective that are listed.
const MOST_SCHEDULED: u64 = 1_000_000;

pub(super) struct Messages(Vec<Arc<MessageTable>>);

impl Messages {
    /// Those that `workload` has whatever the algorithm, if they are worth mapping.
    pub(super) fn of(workload: &Workload, block: &Layout) -> Result<Option<Self>, SimError> {
        let is_small = block.ranks() <= MOST_RANKS_TO_REMAP;
        Ok(match workload {
            Workload::Traffic(table) => Some(Self(vec![table.clone()])),
            Workload::Migrations(all) if is_small || all.typical().particles.is_none() => {
                Some(Self(vec![all.typical().payload.clone()]))
            }
            Workload::GatherScatter { .. } if is_small => {
                Some(Self(Plan::route_messages(workload, Algorithm::Pairwise, block)?))
            }
            _ => None,
        })
    }

    /// The same, or those of a collective's schedule unless that follows the hardware or is dense.
    pub(super) fn under(
        choices: Choices,
        workload: &Workload,
        block: &Layout,
    ) -> Result<Option<Self>, SimError> {
        if !matches!(workload, Workload::Collective { .. }) {
            return Self::of(workload, block);
        }
        if choices.algorithm.depends_on_placement() || block.ranks() > MOST_RANKS_TO_REMAP {
            return Ok(None);
        }
        let plan = Plan::new(workload, choices, block)?;
        let (items, mut messages) = (Items::of(&plan).list, Vec::new());
        if items.iter().map(Item::messages).sum::<u64>() > MOST_SCHEDULED {
            return Ok(None);
        }
        for item in items {
            let Item::Rounds(rounds) = item else { continue };
            let (listed, times) = match rounds.phase.rhythm() {
                Rhythm::Local => continue,
                Rhythm::Dense { .. } => return Ok(None),
                Rhythm::Steady => (rounds.phase.rounds().min(1), rounds.phase.rounds()),
                Rhythm::Distinct | Rhythm::Shifting => (rounds.phase.rounds(), 1),
            };
            for (round, from) in (0..listed)
                .flat_map(|round| (0..block.ranks()).map(move |rank| (round, Rank(rank))))
            {
                rounds.phase.for_each_send(round, from, &mut |send| {
                    messages.push(Message { from, to: send.peer, bytes: send.bytes * times.into() })
                });
            }
        }
        Ok(Some(Self(vec![Arc::new(MessageTable::from_messages(block.ranks(), messages))])))
    }

    pub(super) fn map(
        &self,
        site: &Site<'_>,
        block: &Layout,
        seed: u64,
    ) -> Result<Layout, SimError> {
        let tables: Vec<_> = self.0.iter().map(|table| &**table).collect();
        Ok(mapping::map(site, block, &tables, seed)?)
    }

    pub(super) fn between_nodes(&self, layout: &Layout) -> Bytes {
        let all = self.0.iter().flat_map(|table| table.messages());
        let leaving = all.filter(|message| layout.node(message.from) != layout.node(message.to));
        leaving.map(|message| message.bytes).sum()
    }
}
