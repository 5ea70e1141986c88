//! Rules that put ranks in slots.

use halocast_plan::choices::{Choices, Engine, Placement};
use halocast_plan::layout::Layout;
use halocast_plan::workload::Workload;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::SimError;
use crate::bricks::RankGrid;
use crate::prediction::predict_choices;
use crate::site::Site;

/// Places the ranks of `workload` in the slots that `block` occupies.
///
/// `Best` gives bricks only where they are predicted to make `choices` faster than block order does.
pub fn place(
    rule: Placement,
    site: &Site<'_>,
    block: &Layout,
    workload: &Workload,
    choices: Choices,
    seed: u64,
) -> Result<Layout, SimError> {
    let layout = arrange(rule, site, block, workload, seed)?;
    if rule != Placement::Best || layout == *block {
        return Ok(layout);
    }
    let seconds = |layout| -> Result<_, SimError> {
        Ok(predict_choices(site, layout, workload, choices, Engine::Fast)?.seconds)
    };
    Ok(if seconds(&layout)? < seconds(block)? { layout } else { block.clone() })
}

/// As [`place`], but `Best` gives bricks whether or not they gain.
pub fn arrange(
    rule: Placement,
    site: &Site<'_>,
    block: &Layout,
    workload: &Workload,
    seed: u64,
) -> Result<Layout, SimError> {
    let per_node = block.ranks_per_node();
    let mut slots = block.slots().to_vec();
    match (rule, RankGrid::of(workload)) {
        (Placement::Cyclic, _) => {
            slots.sort_unstable_by_key(|slot| (slot % per_node, slot / per_node))
        }
        (Placement::Random, _) => slots.shuffle(&mut ChaCha8Rng::seed_from_u64(seed)),
        (Placement::Best, Some(grid)) => {
            for (rank, &slot) in grid.order(block, site).into_iter().zip(block.slots()) {
                slots[rank as usize] = slot;
            }
        }
        // A partitioned mesh numbers its ranks by recursive bisection, so its block order is compact.
        (Placement::Block | Placement::Best, _) => return Ok(block.clone()),
    }
    Ok(block.rearranged(slots)?)
}
