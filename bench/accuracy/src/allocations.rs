//! The nodes and the slots of a measured job, as far as its source tells.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::data::{DataSet, Record};

/// The nodes of a group and of a leaf switch.
fn spans(set: &DataSet) -> (u64, u64) {
    let group = set.count("fabric", "nodes_per_group");
    (group, group / set.count("fabric", "leaves_per_group").max(1))
}

fn listed(numbers: impl Iterator<Item = u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

/// Adds a file of node numbers for each run whose nodes are recorded as `group/leaf`.
pub fn replay(set: &mut DataSet, recorded: &Path) -> Result<()> {
    let (per_group, per_leaf) = spans(set);
    for run in Record::read_all(recorded)? {
        let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
        let mut taken = BTreeMap::new();
        let node = |place| {
            let (group, leaf) = str::split_once(place, '/').unwrap_or((place, ""));
            let known = groups.iter().position(|known| known.0 == group);
            let group = known.unwrap_or_else(|| (groups.len(), groups.push((group, Vec::new()))).0);
            let leaves = &mut groups[group].1;
            let known = leaves.iter().position(|&known| known == leaf);
            let leaf = known.unwrap_or_else(|| (leaves.len(), leaves.push(leaf)).0);
            let before: &mut u64 = taken.entry(place).or_default();
            *before += 1;
            group as u64 * per_group + leaf as u64 * per_leaf + *before - 1
        };
        let nodes = listed(run.text("location_of_each_node_in_rank_order").split(' ').map(node));
        set.files.insert(format!("{}.nodes", run.text("run")), nodes);
    }
    Ok(())
}

/// The value of `allocation` for `record`. A job of which nothing is known is taken to be scattered.
pub fn allocation(set: &mut DataSet, record: &Record) -> Result<String> {
    let ((per_group, per_leaf), nodes) = (spans(set), record.number::<u64>("nodes")?);
    let recorded = format!("{}.nodes", record.text("run"));
    let (groups, switches) = match (record.number("groups"), record.number("switches")) {
        _ if set.files.contains_key(&recorded) => return Ok(recorded),
        (Ok(groups), Ok(switches)) => (groups, switches),
        _ if record.text("tag").starts_with("same_switch") => (1, 1),
        _ => match record.text("locality") {
            "same_switch" => (1, 1),
            "diff_switch" => (1, 2),
            "diff_group" => (2, 2),
            // The rings ran within one chassis.
            _ if record.text("pattern") == "ring" => return Ok("contiguous".to_owned()),
            _ => return Ok("scattered".to_owned()),
        },
    };
    let node = |index: u64| {
        let switch: u64 = index * switches / nodes;
        let group: u64 = switch * groups / switches;
        let (first_switch, first_node) =
            ((group * switches).div_ceil(groups), (switch * nodes).div_ceil(switches));
        group * per_group + (switch - first_switch) * per_leaf + index - first_node
    };
    let name = format!("{nodes}-{switches}-{groups}.nodes");
    set.files.insert(name.clone(), listed((0..nodes).map(node)));
    Ok(name)
}

/// The value of `placement` for a halo whose nodes and sockets each own a box of its ranks.
pub fn boxes(set: &mut DataSet, record: &Record) -> Result<String> {
    let levels =
        [record.sides("node_grid")?, record.sides("socket_grid")?, record.sides("core_grid")?];
    let dims = record.sides("dims")?;
    let slot = |rank: u64| {
        let (mut at, mut span) =
            ([rank / dims[2] / dims[1], rank / dims[2] % dims[1], rank % dims[2]], dims);
        let mut slot = 0;
        for (grid, axis) in levels.iter().flat_map(|grid| (0..3).map(move |axis| (grid, axis))) {
            span[axis] /= grid[axis];
            slot = slot * grid[axis] + at[axis] / span[axis];
            at[axis] %= span[axis];
        }
        slot
    };
    let name = format!("{}-{}.slots", record.text("dims"), record.text("node_grid"));
    set.files.entry(name.clone()).or_insert_with(|| listed((0..dims.iter().product()).map(slot)));
    Ok(name)
}
