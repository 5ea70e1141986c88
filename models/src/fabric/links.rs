//! The numbering of links, and what each can carry.

use std::fmt;

use halocast_plan::units::{Node, Rate};

use crate::error::require;
use crate::{Entry, Inconsistency, Machine};

/// Fifty times the links of the largest machine. It keeps every id within a `Divisor`'s range.
const MAX_LINKS: u32 = 1 << 27;

/// One NIC of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// The node, as the machine numbers it.
    pub node: Node,
    /// Counted from 0 within the node.
    pub nic: u32,
}

/// One direction of a cable, or of a pool of cables. Ids count from 0 without gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct LinkId(pub u32);

impl LinkId {
    /// The position in a table with one entry for each link.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The part of a fabric that a link belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Between a NIC and its switch.
    Nic,
    /// Between a leaf and the level above it.
    LeafUplink,
    /// Between two levels above the leaves.
    SpineUplink,
    /// What all traffic of a flat fabric shares.
    Backbone,
    /// Between switches of one dragonfly group.
    LocalLink,
    /// Between dragonfly groups.
    GlobalLink,
    /// Between neighbours on a torus.
    TorusLink,
}

impl Tier {
    /// Its name in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nic => "NIC",
            Self::LeafUplink => "leaf uplink",
            Self::SpineUplink => "spine uplink",
            Self::Backbone => "backbone",
            Self::LocalLink => "local link",
            Self::GlobalLink => "global link",
            Self::TorusLink => "torus link",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Consecutive links that are alike.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub(super) end: u32,
    pub(super) tier: Tier,
    pub(super) capacity: Rate,
    pub(super) rests_on: Vec<Entry>,
}

/// The ids of both directions of some cables, which are the same ids at half duplex.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cables {
    first_up: u32,
    first_down: u32,
}

impl Cables {
    #[inline]
    pub(super) fn up(self, cable: u32) -> LinkId {
        LinkId(self.first_up + cable)
    }

    #[inline]
    pub(super) fn down(self, cable: u32) -> LinkId {
        LinkId(self.first_down + cable)
    }
}

/// What a topology declares as it lays itself out.
#[derive(Clone, Debug, Default)]
pub(super) struct Inventory {
    pub(super) blocks: Vec<Block>,
    pub(super) switches: u32,
    pub(super) group_sizes: Vec<u32>,
    pub(super) half_duplex: bool,
}

/// The product of `factors`, unless it is more links or ports than any fabric has.
pub(super) fn bounded_product(factors: &[u32]) -> Result<u32, Inconsistency> {
    let product = factors.iter().fold(1, |product: u32, &factor| product.saturating_mul(factor));
    require(product <= MAX_LINKS, "fabric", || {
        format!("these counts make more than {MAX_LINKS} links or ports; lower them")
    })?;
    Ok(product)
}

impl Inventory {
    pub(super) fn links(&self) -> u32 {
        self.blocks.last().map_or(0, |block| block.end)
    }

    /// Adds the product of `counts` one-way links, and returns the id of the first.
    pub(super) fn add_links(
        &mut self,
        counts: &[u32],
        tier: Tier,
        capacity: Rate,
        rests_on: Vec<Entry>,
    ) -> Result<u32, Inconsistency> {
        let first = self.links();
        let end = bounded_product(&[first + bounded_product(counts)?])?;
        self.blocks.push(Block { end, tier, capacity, rests_on });
        Ok(first)
    }

    /// Adds the product of `counts` cables.
    pub(super) fn add_cables(
        &mut self,
        counts: &[u32],
        tier: Tier,
        capacity: Rate,
        rests_on: Vec<Entry>,
    ) -> Result<Cables, Inconsistency> {
        let count = bounded_product(counts)?;
        let directions = if self.half_duplex { 1 } else { 2 };
        let first_up = self.add_links(&[count, directions], tier, capacity, rests_on)?;
        Ok(Cables { first_up, first_down: first_up + (directions - 1) * count })
    }

    /// Adds a cable for each NIC of the machine.
    pub(super) fn add_nics(&mut self, machine: &Machine) -> Result<NicCables, Inconsistency> {
        let (per_node, rate) = (machine.node.nics, &machine.nic.rate);
        let counts = [machine.nodes, per_node];
        let cables = self.add_cables(&counts, Tier::Nic, rate.value, vec![rate.entry()])?;
        Ok(NicCables { cables, per_node })
    }
}

/// The cables between NICs and their switches.
#[derive(Clone, Copy, Debug)]
pub(super) struct NicCables {
    cables: Cables,
    per_node: u32,
}

impl NicCables {
    /// The endpoint's number among all of the machine's.
    #[inline]
    pub(super) fn index(self, endpoint: Endpoint) -> u32 {
        endpoint.node.0 * self.per_node + endpoint.nic
    }

    #[inline]
    pub(super) fn up(self, endpoint: Endpoint) -> LinkId {
        self.cables.up(self.index(endpoint))
    }

    #[inline]
    pub(super) fn down(self, endpoint: Endpoint) -> LinkId {
        self.cables.down(self.index(endpoint))
    }
}

/// Checks that a node's NICs can be dealt evenly over `rails` switches.
pub(super) fn check_rails(rails: u32, nics: u32) -> Result<(), Inconsistency> {
    require(nics.is_multiple_of(rails), "fabric.rails", || {
        format!("node.nics = {nics} cannot be dealt evenly over {rails} rails; use a divisor of it")
    })
}
