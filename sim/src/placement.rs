//! Rules that put ranks in slots.

use halocast_plan::choices::{Algorithm, Choices, Engine, Placement};
use halocast_plan::layout::Layout;
use halocast_plan::plan::Plan;
use halocast_plan::workload::Workload;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::bricks::RankGrid;
use crate::prediction::predict_choices;
use crate::site::Site;
use crate::{SimError, mapping};

/// Above this many ranks, a mesh or a swarm keeps to bricks or to block order. Its ranks are numbered by
/// recursive bisection, so a mapping gains little for its time.
const MOST_RANKS_TO_REMAP: u32 = 40_000;

/// Places the ranks of `workload` in the slots that `block` occupies.
///
/// `Best` gives whichever of block order, bricks and a mapping is predicted to make `choices` fastest.
pub fn place(
    rule: Placement,
    site: &Site<'_>,
    block: &Layout,
    workload: &Workload,
    choices: Choices,
    seed: u64,
) -> Result<Layout, SimError> {
    let layout = arrange(rule, site, block, workload, seed)?;
    if rule != Placement::Best {
        return Ok(layout);
    }
    let mut layouts = vec![block.clone(), layout];
    if RankGrid::of(workload).is_some() {
        layouts.extend(mapped(site, block, workload, seed)?);
    }
    layouts.dedup();
    let seconds =
        |layout| Ok(predict_choices(site, layout, workload, choices, Engine::Fast)?.seconds.0);
    let times: Vec<f64> = match &layouts[..] {
        [_] => vec![0.0],
        several => several.iter().map(seconds).collect::<Result<_, SimError>>()?,
    };
    let fastest = (0..times.len()).min_by(|&one, &other| times[one].total_cmp(&times[other]));
    Ok(layouts.swap_remove(fastest.unwrap_or(0)))
}

/// The mapping of a workload whose messages are listed.
fn mapped(
    site: &Site<'_>,
    block: &Layout,
    workload: &Workload,
    seed: u64,
) -> Result<Option<Layout>, SimError> {
    let is_worthwhile = match workload {
        Workload::Collective { .. } | Workload::Irregular(_) => false,
        Workload::Traffic(_) => true,
        Workload::Migrations(all) if all.typical().particles.is_none() => true,
        _ => block.ranks() <= MOST_RANKS_TO_REMAP,
    };
    if !is_worthwhile {
        return Ok(None);
    }
    let hops = match workload {
        Workload::Migrations(all) => vec![all.typical().payload.clone()],
        _ => Plan::route_messages(workload, Algorithm::Pairwise, block)?,
    };
    let tables: Vec<_> = hops.iter().map(|table| &**table).collect();
    Ok(Some(mapping::map(site, block, &tables, seed)?))
}

/// As [`place`], but `Best` gives bricks for a grid and a mapping for the rest, whether or not they gain.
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
        (Placement::Best, None) => {
            return Ok(mapped(site, block, workload, seed)?.unwrap_or_else(|| block.clone()));
        }
        (Placement::Block, _) => return Ok(block.clone()),
    }
    Ok(block.rearranged(slots)?)
}
