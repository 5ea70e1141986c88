//! The links and routes of a machine, whatever its topology.

use halocast_plan::units::{Node, Rate, Seconds};

use super::dragonfly::DragonflyRoutes;
use super::dragonfly_plus::DragonflyPlusRoutes;
use super::fat_tree_routes::FatTreeRoutes;
use super::flat::FlatRoutes;
use super::graph_routes::GraphRoutes;
use super::groups::PooledRoutes;
use super::links::{Block, Inventory};
use super::torus::TorusRoutes;
use super::{Endpoint, Groups, LinkId, Routing, Tier, Topology};
use crate::error::require;
use crate::{Entry, Inconsistency, Machine};

/// A machine's links and the routes over them. Only a graph needs tables for them.
#[derive(Clone, Debug)]
pub struct Network {
    routes: Routes,
    inventory: Inventory,
    hop_latency: Seconds,
}

#[derive(Clone, Debug)]
enum Routes {
    Flat(FlatRoutes),
    FatTree(FatTreeRoutes),
    Dragonfly(DragonflyRoutes),
    DragonflyPlus(DragonflyPlusRoutes),
    PooledGroups(PooledRoutes),
    Torus(TorusRoutes),
    Graph(GraphRoutes),
}

impl Network {
    pub(crate) fn new(machine: &Machine) -> Result<Self, Inconsistency> {
        let fabric = &machine.fabric;
        let is_simgrid = fabric.routing == Routing::SimGrid;
        require(is_simgrid || !fabric.half_duplex, "fabric.duplex", || {
            r#"half duplex needs `routing = "simgrid"`; set that, or remove this key"#.to_owned()
        })?;
        let has_groups = matches!(fabric.topology, Topology::Dragonfly(_));
        require(!is_simgrid || (!has_groups && machine.node.nics == 1), "fabric.routing", || {
            r#"SimGrid's routes need one NIC per node and no dragonfly; write "static""#.to_owned()
        })?;
        let mut inventory = Inventory { half_duplex: fabric.half_duplex, ..Inventory::default() };
        let links = &mut inventory;
        let routes = match &fabric.topology {
            Topology::Flat(flat) => Routes::Flat(FlatRoutes::new(flat, machine, links)?),
            Topology::FatTree(tree) => Routes::FatTree(FatTreeRoutes::new(tree, machine, links)?),
            Topology::Dragonfly(wiring) if fabric.routing == Routing::Adaptive => {
                Routes::PooledGroups(PooledRoutes::new(wiring, machine, links)?)
            }
            Topology::Dragonfly(wiring) => match &wiring.spines_per_group {
                None => Routes::Dragonfly(DragonflyRoutes::new(wiring, machine, links)?),
                Some(spines) => Routes::DragonflyPlus(DragonflyPlusRoutes::new(
                    wiring,
                    spines.value,
                    machine,
                    links,
                )?),
            },
            Topology::Torus(torus) => Routes::Torus(TorusRoutes::new(torus, machine, links)?),
            Topology::Graph(graph) => Routes::Graph(GraphRoutes::new(graph, machine, links)?),
        };
        Ok(Self { routes, inventory, hop_latency: fabric.hop_latency.value })
    }

    /// Calls `visit` with each link from `from` to `to`, in order and none twice, and returns the
    /// hops. Both endpoints must be the machine's. From an endpoint to itself there are no links.
    #[inline]
    pub fn route(&self, from: Endpoint, to: Endpoint, visit: &mut impl FnMut(LinkId)) -> u32 {
        if from == to {
            return 0;
        }
        match &self.routes {
            Routes::Flat(routes) => routes.route(from, to, visit),
            Routes::FatTree(routes) => routes.route(from, to, visit),
            Routes::Dragonfly(routes) => routes.route(from, to, visit),
            Routes::DragonflyPlus(routes) => routes.route(from, to, visit),
            Routes::PooledGroups(routes) => routes.route(from, to, visit),
            Routes::Torus(routes) => routes.route(from, to, visit),
            Routes::Graph(routes) => routes.route(from, to, visit),
        }
    }

    /// What [`route`](Self::route) returns: the switches crossed, or for SimGrid the cables.
    #[inline]
    pub fn hops(&self, from: Endpoint, to: Endpoint) -> u32 {
        // Once inlined, the arithmetic for links that nothing reads is dropped.
        self.route(from, to, &mut |_| {})
    }

    /// The time of one hop.
    #[inline]
    pub fn hop_latency(&self) -> Seconds {
        self.hop_latency
    }

    /// How many links there are; every [`LinkId`] is below this.
    pub fn links(&self) -> u32 {
        self.inventory.links()
    }

    #[inline]
    fn block(&self, link: LinkId) -> &Block {
        let blocks = &self.inventory.blocks;
        &blocks[blocks.partition_point(|block| block.end <= link.0)]
    }

    /// What `link`, one of this network's, can carry.
    #[inline]
    pub fn capacity(&self, link: LinkId) -> Rate {
        self.block(link).capacity
    }

    /// The part of the fabric that `link`, one of this network's, belongs to.
    #[inline]
    pub fn tier(&self, link: LinkId) -> Tier {
        self.block(link).tier
    }

    /// The values that the capacity of `tier` rests on; none if no route uses the tier.
    pub fn tier_values(&self, tier: Tier) -> &[Entry] {
        let block = self.inventory.blocks.iter().find(|block| block.tier == tier);
        block.map_or(&[], |block| &block.rests_on)
    }

    /// How many switches there are.
    pub fn switches(&self) -> u32 {
        self.inventory.switches
    }

    /// The consecutive nodes under one switch, then in one pod or group, and so on below the
    /// whole machine. Each size divides the next, except that the last switch of a dragonfly group
    /// may be partly filled. Empty for a flat fabric, a torus or a graph.
    pub fn group_sizes(&self) -> &[u32] {
        &self.inventory.group_sizes
    }

    /// A number that the nodes under one switch share at `level` 0, those of one pod or group at 1,
    /// and so on. `None` where that would be the whole machine.
    pub fn group(&self, node: Node, level: usize) -> Option<u32> {
        if let Routes::Graph(routes) = &self.routes {
            return routes.group(node, level);
        }
        let sizes = self.group_sizes().get(level..).filter(|sizes| !sizes.is_empty())?;
        // A part goes by its first node, as the last switch of a group may be partly filled.
        Some(node.0 - sizes.iter().rev().fold(node.0, |within, size| within % size))
    }

    /// A number that differs between nodes which only an assumed switch joins.
    pub fn island(&self, node: Node) -> Option<u32> {
        match &self.routes {
            Routes::Graph(routes) => routes.island(node),
            _ => None,
        }
    }

    /// The groups of a dragonfly or dragonfly+ that routes adaptively; otherwise `None`.
    pub fn adaptive_groups(&self) -> Option<&Groups> {
        match &self.routes {
            Routes::PooledGroups(routes) => Some(routes.groups()),
            _ => None,
        }
    }
}
