//! A graph of switches as routes see it: vertices, and bundles of cables between them.
//!
//! For static routes a vertex is a switch. For pooled routes, the switches that stand side by side
//! above the same leaves or pods are one vertex, which turns a fat tree into a plain tree.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use halocast_plan::units::Node;
use rustc_hash::FxHashMap;

use super::graph::{Switch, distances, leaves, neighbours};
use super::graph_paths::Paths;
use crate::error::require;
use crate::{Hosts, Inconsistency, Tier};

/// The most entries that all tables of paths may come to hold, at 4 bytes each.
const MAX_TABLE_ENTRIES: usize = 1 << 28;

const NOWHERE: u32 = u32::MAX;

/// All that joins two vertices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bundle {
    pub(super) tier: Tier,
    /// That of its lower end, from 0 at the leaves.
    pub(super) level: u32,
    /// The counted cables.
    pub(super) cables: u32,
    /// Their capacity over `link_rate`.
    pub(super) counted: f64,
    /// The nodes that its uncounted links serve.
    pub(super) served: f64,
}

/// One direction of a bundle.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exit {
    pub(super) to: u32,
    /// Among the map's `kinds`.
    pub(super) kind: u32,
    /// Among the exits of its kind.
    pub(super) index: u32,
    pub(super) climbs: bool,
}

/// Where one rail of a node meets the fabric.
#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    pub(super) leaf: u32,
    /// Ports are numbered leaf by leaf, as d-mod-k needs.
    pub(super) number: u32,
    /// Another than the port's own, if the node lacks that one.
    pub(super) rail: u32,
}

#[derive(Debug)]
pub(super) struct Map {
    pub(super) rails: u32,
    /// By node and then rail.
    pub(super) ports: Vec<Port>,
    /// For each vertex, by ascending neighbour.
    pub(super) exits: Vec<Vec<Exit>>,
    pub(super) is_assumed: Vec<bool>,
    /// Each kind of bundle, with the number of its exits.
    pub(super) kinds: Vec<(Bundle, u32)>,
    pub(super) real_switches: u32,
    /// Leaves with the same neighbours share one table of paths.
    table_of_leaf: Vec<u32>,
    tables: Vec<(u32, OnceLock<Paths>)>,
}

impl Map {
    pub(super) fn new(
        switches: &[Switch],
        hosts: &Hosts,
        pooled: bool,
    ) -> Result<Self, Inconsistency> {
        let (rails, ports) = ports(switches, hosts)?;
        let neighbours = neighbours(switches);
        let reach = distances(&neighbours, leaves(switches).take(1));
        let name = |switch: u32| &switches[switch as usize].name;
        let cut_off = leaves(switches).find(|&leaf| reach[leaf as usize] == NOWHERE);
        require(cut_off.is_none(), "fabric.topology", || {
            let ends: Vec<_> = leaves(switches).take(1).chain(cut_off).map(name).collect();
            format!("no path leads from `{}` to `{}`; add the links between them", ends[0], ends[1])
        })?;
        let levels = distances(&neighbours, leaves(switches));
        let vertices = match pooled {
            true => pool(&neighbours, &levels),
            false => (0..switches.len() as u32).collect(),
        };
        let mut is_assumed = vec![true; switches.len()];
        for (switch, &vertex) in switches.iter().zip(&vertices) {
            is_assumed[vertex as usize] &= switch.assumed;
        }
        let (exits, kinds) = bundle(switches, &vertices, &levels);

        let (mut table_of_leaf, mut tables) = (vec![0; switches.len()], Vec::new());
        let mut by_neighbours = FxHashMap::default();
        for leaf in leaves(switches) {
            let neighbours: Vec<_> = exits[leaf as usize].iter().map(|exit| exit.to).collect();
            table_of_leaf[leaf as usize] = *by_neighbours.entry(neighbours).or_insert_with(|| {
                tables.push((leaf, OnceLock::new()));
                tables.len() as u32 - 1
            });
        }
        require(tables.len() * switches.len() <= MAX_TABLE_ENTRIES, "fabric.topology", || {
            let (leaves, switches) = (tables.len(), switches.len());
            format!(
                "{leaves} differently wired leaves among {switches} switches are too many to \
                 route; keep the hosts of one partition"
            )
        })?;
        let real_switches = switches.iter().filter(|switch| !switch.assumed).count() as u32;
        Ok(Self { rails, ports, exits, is_assumed, kinds, real_switches, table_of_leaf, tables })
    }

    /// The shortest paths to `leaf`, which are found when they are first needed.
    #[inline]
    pub(super) fn paths_to(&self, leaf: u32) -> &Paths {
        let (first_leaf, paths) = &self.tables[self.table_of_leaf[leaf as usize] as usize];
        paths.get_or_init(|| Paths::new(self, *first_leaf))
    }

    /// The last switch above `node` before an assumed one, if there is such.
    pub(super) fn island(&self, node: Node) -> Option<u32> {
        let mut vertex = self.ports[node.index() * self.rails as usize].leaf;
        loop {
            let above = self.exits[vertex as usize].iter().find(|exit| exit.climbs)?.to;
            if self.is_assumed[above as usize] {
                return Some(vertex);
            }
            vertex = above;
        }
    }

    /// The vertex `level` steps above the leaf of `node`'s first rail, if that is not the top.
    pub(super) fn group(&self, node: Node, level: usize) -> Option<u32> {
        let above = |vertex: u32| self.exits[vertex as usize].iter().find(|exit| exit.climbs);
        let leaf = self.ports[node.index() * self.rails as usize].leaf;
        let vertex = (0..level).try_fold(leaf, |vertex, _| Some(above(vertex)?.to))?;
        let exits = &self.exits[vertex as usize];
        let is_sideways = |exit: &Exit| {
            matches!(self.kinds[exit.kind as usize].0.tier, Tier::LocalLink | Tier::GlobalLink)
        };
        exits.iter().any(|exit| exit.climbs || is_sideways(exit)).then_some(vertex)
    }
}

/// The number of rails, and every port.
fn ports(switches: &[Switch], hosts: &Hosts) -> Result<(u32, Vec<Port>), Inconsistency> {
    let (names, numbers) = (hosts.names(), hosts.numbers());
    require(!names.is_empty(), "hosts", || {
        r#"a graph's nodes need names, such as `hosts = "n[1-64]"` above the first [table]"#.into()
    })?;
    let rails = switches.iter().map(|switch| switch.hosts.len()).max().unwrap_or(0).max(1);
    require(names.len() * rails <= 4 * super::graph::MAX_PORTS, "hosts", || {
        format!("these are too many for {rails} rails each; keep the hosts of one partition")
    })?;
    let mut ports = vec![Port { leaf: NOWHERE, number: 0, rail: 0 }; names.len() * rails];
    let mut count = 0;
    for (switch, leaf) in switches.iter().zip(0..) {
        for (hosts, rail) in switch.hosts.iter().zip(0..) {
            for host in hosts {
                let problem = |problem| Inconsistency {
                    key: "hosts",
                    problem: format!("switch `{}` lists `{host}`, {problem}", switch.name),
                };
                let node = numbers.get(&**host).ok_or_else(|| problem("which is not here"))?;
                let port = &mut ports[*node as usize * rails + rail as usize];
                if port.leaf != NOWHERE {
                    return Err(problem("whose rail has a switch already; remove one"));
                }
                *port = Port { leaf, number: count, rail };
                count += 1;
            }
        }
    }
    for (ports, name) in ports.chunks_mut(rails).zip(names) {
        let first = ports.iter().position(|port| port.leaf != NOWHERE);
        require(first.is_some(), "hosts", || format!("no switch lists `{name}`; add it to one"))?;
        for rail in 0..rails {
            if ports[rail].leaf == NOWHERE {
                ports[rail] = ports[rail.checked_sub(1).or(first).unwrap_or(0)];
            }
        }
    }
    Ok((rails as u32, ports))
}

/// Each switch's vertex. Switches with children in common become one, level by level, provided that
/// any two of those children share one of them, so that no path gets shorter.
fn pool(neighbours: &[Vec<u32>], levels: &[u32]) -> Vec<u32> {
    let mut vertices: Vec<u32> = (0..levels.len() as u32).collect();
    let mut by_level = vertices.clone();
    by_level.sort_by_key(|&switch| levels[switch as usize]);
    let mut leaders = vertices.clone();
    let leader = |leaders: &mut [u32], mut switch: u32| {
        while leaders[switch as usize] != switch {
            leaders[switch as usize] = leaders[leaders[switch as usize] as usize];
            switch = leaders[switch as usize];
        }
        switch as usize
    };
    // For each leader: its switches, its children, and the fewest parents of any of those.
    let mut sets = vec![(0, 0, usize::MAX); levels.len()];
    let (mut children_of, mut has_hub) = (vec![0; levels.len()], vec![false; levels.len()]);
    for row in by_level.chunk_by(|&one, &other| levels[one as usize] == levels[other as usize]) {
        let level = levels[row[0] as usize];
        let mut pairs = Vec::new();
        for &parent in row {
            let below =
                neighbours[parent as usize].iter().filter(|&&to| levels[to as usize] < level);
            pairs.extend(below.map(|&child| (vertices[child as usize], parent)));
        }
        pairs.sort_unstable();
        pairs.dedup();
        for pair in pairs.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let [one, other] = [pair[0].1, pair[1].1].map(|parent| leader(&mut leaders, parent));
            leaders[one.max(other)] = one.min(other) as u32;
        }
        for parents in pairs.chunk_by(|one, other| one.0 == other.0) {
            let (_, children, fewest) = &mut sets[leader(&mut leaders, parents[0].1)];
            (*children, *fewest) = (*children + 1, parents.len().min(*fewest));
            parents.iter().for_each(|&(_, parent)| children_of[parent as usize] += 1);
        }
        for &switch in row {
            let leader = leader(&mut leaders, switch);
            sets[leader].0 += 1;
            has_hub[leader] |= children_of[switch as usize] == sets[leader].1;
        }
        for &switch in row {
            let leader = leader(&mut leaders, switch);
            let (size, _, fewest) = sets[leader];
            if has_hub[leader] || fewest > size / 2 {
                vertices[switch as usize] = leader as u32;
            }
        }
    }
    vertices
}

/// Each vertex's exits, and their kinds.
fn bundle(
    switches: &[Switch],
    vertices: &[u32],
    levels: &[u32],
) -> (Vec<Vec<Exit>>, Vec<(Bundle, u32)>) {
    let mut bundles = BTreeMap::new();
    for (switch, &from) in switches.iter().zip(vertices) {
        let uncounted = switch.links.iter().filter(|link| link.cables.is_none()).count();
        for link in switch.links.iter().filter(|link| vertices[link.to as usize] != from) {
            let to = vertices[link.to as usize];
            let (here, there) = (levels[from as usize], levels[to as usize]);
            let tier = match (here.min(there), here == there) {
                (0, true) => Tier::LocalLink,
                (0, false) => Tier::LeafUplink,
                (_, true) if link.cables.is_some() => Tier::GlobalLink,
                _ => Tier::SpineUplink,
            };
            let empty =
                Bundle { tier, level: here.min(there), cables: 0, counted: 0.0, served: 0.0 };
            let bundle = bundles.entry((from.min(to), from.max(to))).or_insert(empty);
            match link.cables {
                Some(cables) => {
                    bundle.cables = bundle.cables.saturating_add(cables);
                    bundle.counted += f64::from(cables) * link.speed;
                }
                None => bundle.served += f64::from(switch.serves) / uncounted as f64,
            }
        }
    }
    let (mut exits, mut kinds) = (vec![Vec::new(); switches.len()], Vec::new());
    let mut known = FxHashMap::default();
    for ((one, other), bundle) in bundles {
        let Bundle { tier, level, cables, counted, served } = bundle;
        let key = (tier, level, cables, counted.to_bits(), served.to_bits());
        let kind = *known.entry(key).or_insert_with(|| {
            kinds.push((bundle, 0));
            kinds.len() as u32 - 1
        });
        for (from, to) in [(one, other), (other, one)] {
            let (index, climbs) =
                (kinds[kind as usize].1, levels[to as usize] > levels[from as usize]);
            exits[from as usize].push(Exit { to, kind, index, climbs });
            kinds[kind as usize].1 += 1;
        }
    }
    (exits, kinds)
}
