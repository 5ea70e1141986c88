//! Chooses a job's nodes among the free ones.
//!
//! A few sets of different shapes each get their best placement and a prediction. The first is the one
//! that Slurm would take, and it stays unless another is clearly faster.

mod shapes;
mod slurm;

use std::collections::BTreeSet;

use halocast_models::Machine;
use halocast_plan::layout::Layout;
use halocast_plan::units::{Node, Seconds};
use halocast_plan::workload::Workload;

use crate::SimError;
use crate::placement::{Chosen, NOISE, Placer};
use crate::site::{SWITCH_LEVELS, Site, switches_above};

/// The nodes that suit a job.
#[derive(Debug)]
pub struct Selection {
    /// The nodes, ascending.
    pub nodes: Vec<Node>,
    /// The placement on them.
    pub chosen: Chosen,
    /// The nodes that Slurm's `topology/tree` would take, ascending.
    pub slurm_nodes: Vec<Node>,
    /// The time of the same kind of placement on those.
    pub slurm_seconds: Seconds,
}

/// The free nodes under one switch.
struct Leaf {
    /// As [`switches_above`] gives it. Leaves are sorted by this.
    path: [u32; SWITCH_LEVELS],
    nodes: Vec<Node>,
}

/// Chooses as many of `free`, which are distinct nodes of `machine`, as `block` has. Each set is judged
/// with the `given` layout, or else with its best.
pub fn select(
    machine: &Machine,
    free: &[Node],
    placer: Placer<'_>,
    block: &Layout,
    given: Option<&Layout>,
) -> Result<Selection, SimError> {
    let count = block.nodes() as usize;
    if free.len() < count {
        return Err(SimError::TooFewFree { needed: block.nodes(), free: free.len() });
    }
    let mut site = Site::on_nodes(machine, block, free.to_vec())?;
    let mut located: Vec<_> =
        free.iter().map(|&node| (switches_above(&site.network, node), node)).collect();
    located.sort_unstable();
    let leaf = |same: &[(_, Node)]| Leaf {
        path: same[0].0,
        nodes: same.iter().map(|(_, node)| *node).collect(),
    };
    let leaves: Vec<_> = located.chunk_by(|one, other| one.0 == other.0).map(leaf).collect();

    let mut sets: Vec<Vec<Node>> = Vec::new();
    let others = shapes::all(&site.network, &leaves, count);
    for mut set in std::iter::once(slurm::by_tree(&leaves, count)).chain(others) {
        set.sort_unstable();
        if !sets.contains(&set) {
            sets.push(set);
        }
    }
    // No file says that a message can pass between two islands, so no gain is worth another.
    let islands =
        |set: &[Node]| BTreeSet::from_iter(set.iter().map(|&node| site.network.island(node))).len();
    let most_islands = islands(&sets[0]);
    sets.retain(|set| islands(set) <= most_islands);
    // Sets differ by less than estimates do.
    let placer = Placer { engine: Some(placer.engine.unwrap_or_default()), ..placer };
    let mut judge = |nodes: &[Node]| {
        site.nodes = nodes.to_vec();
        // Only a collective's plan asks which slots share a switch.
        let located = |layout: &Layout| match placer.workload {
            Workload::Collective { .. } => site.locate(layout.clone()),
            _ => layout.clone(),
        };
        placer.choose(&site, &located(block), given.map(located).as_ref())
    };
    let slurm_nodes = sets.remove(0);
    let (mut nodes, mut chosen) = (slurm_nodes.clone(), judge(&slurm_nodes)?);
    let slurm_seconds = chosen.timing.prediction.seconds;
    for set in sets {
        let rival = match judge(&set) {
            // Such as a ping-pong between switches, on a set that has only one.
            Err(SimError::Plan(_)) => continue,
            rival => rival?,
        };
        if rival.timing.seconds() < (1.0 - NOISE) * chosen.timing.seconds() {
            (nodes, chosen) = (set, rival);
        }
    }
    Ok(Selection { nodes, chosen, slurm_nodes, slurm_seconds })
}
