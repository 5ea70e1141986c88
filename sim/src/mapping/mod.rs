//! Maps any traffic onto the hardware.
//!
//! The ranks are first divided among the nodes: as bricks if they form a grid, and otherwise by recursive
//! bisection down the groups and switches, which annealing then improves. Each node's ranks are seated
//! down its own hierarchy, and last, whole nodes are swapped to relieve the busiest cables.

pub mod balance;
mod block;
mod divide;
mod inside;
mod lattice;
mod links;
mod refine;
mod tasks;

use halocast_plan::error::PlanError;
use halocast_plan::graph::{Edge, Graph};
use halocast_plan::layout::Layout;
use halocast_plan::table::MessageTable;
use halocast_plan::units::Node;
use rayon::prelude::*;

use self::divide::{Bin, Divider};
use self::inside::Seating;
use self::lattice::Lattice;
use self::links::Stream;
use self::refine::Division;
use self::tasks::Tasks;
use crate::site::Site;

/// The routes that the swapping of nodes may compute, for each rank and in any case.
const ROUTES_PER_RANK: u64 = 20;
const LEAST_ROUTES: u64 = 200_000;

/// Among fewer ranks, most pairs are neighbours on some grid by chance.
const LEAST_SURE_GRID: usize = 1024;

/// The job's nodes in the order of the hierarchy, so that neighbours in the list are close.
struct Nodes {
    numbers: Vec<u32>,
    bins: Vec<Bin>,
}

impl Nodes {
    fn of(site: &Site<'_>, block: &Layout) -> Self {
        let bin = |node| Bin::of_node(site, node, block.ranks_on(Node(node)).len() as u32);
        let mut nodes: Vec<_> = (0..block.nodes()).map(|node| (node, bin(node))).collect();
        nodes.sort_unstable_by_key(|(_, bin)| bin.path);
        let (numbers, bins) = nodes.into_iter().unzip();
        Self { numbers, bins }
    }
}

/// A layout of the slots of `block` that suits the messages of `tables`.
pub fn map(
    site: &Site<'_>,
    block: &Layout,
    tables: &[&MessageTable],
    seed: u64,
) -> Result<Layout, PlanError> {
    let (tasks, nodes) = (Tasks::new(block.ranks(), tables), Nodes::of(site, block));
    let division = among_nodes(&tasks, &nodes.bins, seed);
    let (machine, per_node) = (site.machine, block.ranks_per_node());
    let positions = (0..per_node).map(|position| machine.node.position(position, per_node));
    let seating = Seating {
        node: &machine.node,
        nic_rate: machine.nic.rate.value.0,
        positions: positions.collect(),
    };
    // No node gains from doing better than the busiest would with its NICs evenly loaded.
    let enough =
        division.busiest() / 2.0 / seating.nic_rate / f64::from(machine.node.nics.min(per_node));
    let seat = |part: u32| {
        let mut seated = seating.by_hierarchy(&division, part, Divider::quick(seed));
        seating.relieve(&division, part, &mut seated, enough);
        seated
    };
    let seated: Vec<_> = (0..block.nodes()).into_par_iter().map(seat).collect();
    let mut crews = vec![Vec::new(); seated.len()];
    nodes.numbers.iter().zip(seated).for_each(|(&node, crew)| crews[node as usize] = crew);

    let sizes: Vec<usize> = crews.iter().map(Vec::len).collect();
    let budget = LEAST_ROUTES.max(ROUTES_PER_RANK * u64::from(block.ranks()));
    let homes = links::relieve(site, &streams(&tasks, &crews, &seating), &sizes, budget, seed);
    let mut slots = vec![0; tasks.len()];
    for (crew, home) in crews.iter().zip(homes) {
        for (&task, holder) in crew.iter().zip(block.ranks_on(Node(home))) {
            slots[tasks.ranks[task as usize].index()] = block.slots()[holder.index()];
        }
    }
    block.rearranged(slots)
}

/// The tasks of each of `bins`.
fn among_nodes<'a>(tasks: &'a Tasks, bins: &[Bin], seed: u64) -> Division<'a> {
    let size =
        Some(bins[0].size).filter(|&size| size > 1 && bins.iter().all(|bin| bin.size == size));
    let bricks = size.and_then(|size| Lattice::find(tasks)?.bricks(size));
    let bricks =
        bricks.map(|(parts, is_round)| (in_hierarchy(tasks, &parts, bins, seed), is_round));
    let bricks = match bricks {
        Some((bricks, true)) if tasks.len() >= LEAST_SURE_GRID => return bricks,
        other => other.map(|(bricks, _)| bricks),
    };
    let all: Vec<u32> = (0..tasks.len() as u32).collect();
    let graph = tasks.graph(&all, |_| 1, Some);
    let mut division = Division::new(tasks, Divider::thorough(seed).divide(&graph, all, bins));
    division.refine(seed);
    let is_beaten = |bricks: &Division<'_>| {
        division.total() < bricks.total() && division.busiest() < bricks.busiest()
    };
    bricks.filter(|bricks| !is_beaten(bricks)).unwrap_or(division)
}

/// Puts `parts` of equal size into `bins`, by bisecting the graph of the parts.
fn in_hierarchy<'a>(tasks: &'a Tasks, parts: &[u32], bins: &[Bin], seed: u64) -> Division<'a> {
    let mut members = vec![Vec::new(); bins.len()];
    (0..).zip(parts).for_each(|(task, &part)| members[part as usize].push(task));
    let division = Division::new(tasks, members);
    let all: Vec<u32> = (0..bins.len() as u32).collect();
    let neighbours: Vec<_> = all.par_iter().map(|&part| division.neighbours(part)).collect();
    let strongest =
        neighbours.iter().filter_map(|all| all.first()).fold(1.0, |most, tie| tie.1.max(most));
    let mut graph = Graph::default();
    for ties in neighbours {
        let edges = ties
            .iter()
            .map(|&(to, bytes)| Edge { to, weight: (16.0 * bytes / strongest + 0.499) as u32 });
        graph.push(1, edges.filter(|edge| edge.weight > 0));
    }
    let singles: Vec<_> = bins.iter().map(|&bin| Bin { size: 1, ..bin }).collect();
    division.reordered(&Divider::thorough(seed).divide(&graph, all, &singles).concat())
}

/// What each crew sends to the others, by the NICs at both ends.
fn streams(tasks: &Tasks, crews: &[Vec<u32>], seating: &Seating<'_>) -> Vec<Vec<Stream>> {
    let mut ends = vec![[0; 2]; tasks.len()];
    for (crew, members) in (0..).zip(crews) {
        members
            .iter()
            .zip(&seating.positions)
            .for_each(|(&task, at)| ends[task as usize] = [crew, at.nic]);
    }
    let of_crew = |members: &Vec<u32>| {
        let mut bytes = rustc_hash::FxHashMap::<_, f64>::default();
        for &task in members {
            let [crew, nic] = ends[task as usize];
            for tie in tasks.ties(task) {
                let [to, their_nic] = ends[tie.to as usize];
                if to != crew {
                    *bytes.entry((to, [nic, their_nic])).or_default() += f64::from(tie.bytes) / 2.0;
                }
            }
        }
        bytes.into_iter().map(|((to, nics), bytes)| Stream { to, nics, bytes }).collect()
    };
    crews.par_iter().map(of_crew).collect()
}
