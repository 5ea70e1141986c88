//! The parts of a machine that ranks can share.

use clap::ValueEnum;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::teams::Teams;
use crate::units::Rank;

/// A kind of part, from the nearest to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    /// A last-level cache
    Cache,
    /// A NUMA domain
    Numa,
    /// A processor package
    Socket,
    /// A node
    Node,
    /// A switch that has nodes
    Switch,
    /// A pod or dragonfly group of switches
    Group,
}

/// The parts to which a job's slots belong. What is left empty counts as one part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    /// The cache, NUMA domain and socket of each slot, by any numbers that differ within a node. A
    /// shorter list repeats, so one node's slots can stand for all.
    pub of_slot: Vec<[u32; 3]>,
    /// The switch and the group of each node, by any numbers that differ within the job.
    pub of_node: Vec<[u32; 2]>,
}

impl Layout {
    /// A number that is equal for two ranks exactly if they share their part at `level`.
    pub fn part(&self, rank: Rank, level: Level) -> u64 {
        let (Hardware { of_slot, of_node }, node) = (self.hardware(), self.node(rank));
        let inside = |index: usize| {
            let slot = (self.slots()[rank.index()] as usize).checked_rem(of_slot.len());
            u64::from(node.0) << 32 | slot.map_or(0, |slot| u64::from(of_slot[slot][index]))
        };
        let above = |index: usize| of_node.get(node.index()).map_or(0, |parts| parts[index].into());
        match level {
            Level::Cache => inside(0),
            Level::Numa => inside(1),
            Level::Socket => inside(2),
            Level::Node => node.0.into(),
            Level::Switch => above(0),
            Level::Group => above(1),
        }
    }

    /// Sorts `ranks` into their parts at `level`. Parts and their ranks keep the order of `ranks`.
    pub fn split(&self, ranks: &[Rank], level: Level) -> Vec<Vec<Rank>> {
        let (mut numbers, mut parts) = (FxHashMap::default(), Vec::new());
        for &rank in ranks {
            let number = *numbers.entry(self.part(rank, level)).or_insert_with(|| {
                parts.push(Vec::new());
                parts.len() - 1
            });
            parts[number].push(rank);
        }
        parts
    }

    /// The ranks of each part at `level`, in slot order.
    pub fn teams(&self, level: Level) -> Teams {
        Teams::new(self.ranks(), self.split(self.ranks_by_slot(), level))
    }
}
