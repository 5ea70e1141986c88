//! The wiring of a fat tree.

use halocast_plan::units::Rate;

use super::Topology;
use super::links::{bounded_product, check_rails};
use crate::error::require;
use crate::file::Section;
use crate::{Entry, Inconsistency, Machine, MachineError, Routing, Value};

pub(super) const MAX_LEVELS: usize = 16;

/// Levels of switches, listed from the leaves up. The last leaf or pod may be partly filled.
#[derive(Clone, Debug, PartialEq)]
pub struct FatTree {
    /// Nodes per leaf, leaves per pod, and so on. If these hold fewer nodes than the machine has,
    /// one more level joins them all.
    pub children: Value<Vec<u32>>,
    /// The cables from each level to the next.
    pub uplinks: Uplinks,
    /// The leaves over which a node's NICs are dealt. They meet at the level above.
    pub rails: Value<u32>,
    /// A cable between switches, per direction.
    pub link_rate: Value<Rate>,
}

/// Two ways to say how much capacity leads up a tree.
#[derive(Clone, Debug, PartialEq)]
pub enum Uplinks {
    /// A switch's capacity down over its capacity up, from the leaves; 1 beyond the list's end.
    Tapered(Value<Vec<f64>>),
    /// Every cable. Each list has an entry per level, of which the first is for a NIC.
    Counted {
        /// The switches above that each NIC or switch is joined to.
        parents: Value<Vec<u32>>,
        /// The cables to each of them.
        cables: Value<Vec<u32>>,
    },
}

pub(super) fn read(
    section: &mut Section,
    _: u32,
    nic_rate: Rate,
) -> Result<Topology, MachineError> {
    let children = section.value("children", vec![32])?;
    let taper = section.value("taper", vec![1.0])?;
    let parents: Option<Value<Vec<u32>>> = section.optional("parents")?;
    let levels = parents.as_ref().map_or(1, |parents| parents.value.len());
    let cables = section.value("cables", vec![1; levels])?;
    let uplinks = match parents {
        Some(_) if section.has("taper") => {
            return Err(section.error("taper", "`parents` already sets the taper; remove one"));
        }
        None if section.has("cables") => {
            return Err(
                section.error("cables", "this needs `parents`; add that, or give only `taper`")
            );
        }
        Some(parents) => Uplinks::Counted { parents, cables },
        None => Uplinks::Tapered(taper),
    };
    Ok(Topology::FatTree(FatTree {
        children,
        uplinks,
        rails: section.value("rails", 1)?,
        link_rate: section.value("link_rate", nic_rate)?,
    }))
}

/// The cables that `capacity` needs.
pub(super) fn whole_cables(capacity: f64, link_rate: Rate) -> f64 {
    let needed = capacity / link_rate.0;
    // The margin keeps a rounding error from adding a cable.
    if needed.is_finite() { (needed - 1e-9).ceil().max(1.0) } else { 1.0 }
}

/// A level of switches, and the cables that reach it from below.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    /// NICs or switches below each switch.
    pub(super) children: u32,
    /// Switches of this level above each child.
    pub(super) parents: u32,
    /// Between a child and a parent.
    pub(super) cables: u32,
    pub(super) cable_rate: Rate,
}

impl FatTree {
    pub(super) fn entries(&self) -> Vec<Entry> {
        let mut entries = vec![self.children.entry(), self.rails.entry()];
        entries.extend(self.capacity_entries());
        if let Uplinks::Tapered(_) = self.uplinks {
            entries.push(self.link_rate.entry());
        }
        entries
    }

    /// What sets the uplinks' capacity, given the capacity below them.
    pub(super) fn capacity_entries(&self) -> Vec<Entry> {
        match &self.uplinks {
            Uplinks::Tapered(taper) => vec![taper.entry()],
            Uplinks::Counted { parents, cables } => {
                vec![parents.entry(), cables.entry(), self.link_rate.entry()]
            }
        }
    }

    /// `children` with the implied top level, and with NICs in place of nodes.
    fn fan_outs(&self, machine: &Machine) -> Result<Vec<u32>, Inconsistency> {
        let mut children = self.children.value.clone();
        let rails = self.rails.value;
        check_rails(rails, machine.node.nics)?;
        require((1..MAX_LEVELS).contains(&children.len()), "fabric.children", || {
            format!("list from 1 to {} levels", MAX_LEVELS - 1)
        })?;
        let held = bounded_product(&children)?;
        if held < machine.nodes || (rails > 1 && children.len() == 1) {
            children.push(machine.nodes.div_ceil(held));
        }
        bounded_product(&[bounded_product(&children)?, machine.node.nics])?;
        children[0] *= machine.node.nics / rails;
        if let Some(leaves) = children.get_mut(1) {
            *leaves *= rails;
        }
        Ok(children)
    }

    /// The levels from the leaves up.
    pub(super) fn levels(&self, machine: &Machine) -> Result<Vec<Level>, Inconsistency> {
        let fan_outs = self.fan_outs(machine)?;
        let count = fan_outs.len();
        let mut levels: Vec<Level> = (fan_outs.into_iter())
            .map(|children| Level {
                children,
                parents: 1,
                cables: 1,
                cable_rate: self.link_rate.value,
            })
            .collect();
        levels[0].cable_rate = machine.nic.rate.value;
        match &self.uplinks {
            Uplinks::Tapered(taper) => {
                let beyond_top = taper.value.get(count - 1..).unwrap_or_default();
                require(beyond_top.iter().all(|&taper| taper == 1.0), "fabric.taper", || {
                    format!(
                        "a tree of {count} level(s) has {} set(s) of uplinks to taper; shorten \
                         this list, or add a level to `children`",
                        count - 1
                    )
                })?;
                for index in 1..count {
                    let taper = taper.value.get(index - 1).copied().unwrap_or(1.0);
                    let below = levels[index - 1];
                    let capacity = below.cable_rate.0 * f64::from(below.children) / taper;
                    // Whole cables, slowed so that together they have just the tapered capacity.
                    let cables = whole_cables(capacity, self.link_rate.value);
                    levels[index].parents = cables as u32;
                    levels[index].cable_rate = Rate(capacity / cables);
                }
            }
            Uplinks::Counted { parents, cables } => {
                for (key, list) in [("fabric.parents", parents), ("fabric.cables", cables)] {
                    require(list.value.len() == count, key, || {
                        format!("this tree has {count} level(s); give one number for each")
                    })?;
                    let is_simgrid = machine.fabric.routing == Routing::SimGrid;
                    require(list.value[0] == 1 || is_simgrid, key, || {
                        "a NIC has one cable, so start with 1; for more, set node.nics and `rails`"
                            .to_owned()
                    })?;
                }
                for (index, level) in levels.iter_mut().enumerate() {
                    (level.parents, level.cables) = (parents.value[index], cables.value[index]);
                }
            }
        }
        Ok(levels)
    }
}
