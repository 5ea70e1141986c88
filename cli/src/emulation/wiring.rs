//! The links of a machine that a job's nodes use, and the way of each packet through them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use halocast_models::{Endpoint, Machine};
use halocast_plan::units::{Node, Rate};

/// A link has a queue for each pair of nodes that uses it, and the kernel's filter holds 4,095 of them.
const MOST_NODES: u32 = 64;

/// Here even one TCP stream with a core to itself falls behind the shaper.
const FASTEST_LINK: Rate = Rate(10e9 / 8.0);

/// Below this, starting MPI and its barriers take minutes.
const SLOWEST_LINK: Rate = Rate(100e3 / 8.0);

/// What all NICs together may carry for each CPU, with the links still the limit.
const TRAFFIC_PER_CPU: Rate = Rate(1e9 / 8.0);

/// A place that a packet comes from or goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    Node(u32),
    /// An index into [`Wiring::links`].
    Link(usize),
}

/// One direction of a cable, or of a pool of cables.
pub struct Link {
    pub rate: Rate,
    /// The source and the destination of each route through it.
    pub pairs: Vec<(u32, u32)>,
}

/// Some nodes of a machine, with the model's own links and routes.
pub struct Wiring {
    pub nodes: u32,
    pub links: Vec<Link>,
    /// Where a packet goes next, by where it has been and its destination.
    pub next: BTreeMap<(Stop, u32), Stop>,
    /// The packets that go elsewhere, by where they have been, their source and their destination.
    pub exceptions: BTreeMap<(Stop, u32, u32), Stop>,
}

impl Wiring {
    pub fn new(machine: &Machine, chosen: &[Node]) -> Result<Self> {
        let nodes = chosen.len() as u32;
        ensure!(nodes <= MOST_NODES, "at most {MOST_NODES} nodes can be emulated, not {nodes}");
        ensure!(
            chosen.iter().all(|node| node.0 < machine.nodes),
            "{} has only {} nodes to emulate; use fewer, or others",
            machine.name,
            machine.nodes
        );
        let (name, nics) = (&machine.name, machine.node.nics);
        ensure!(
            nics == 1,
            "an emulated node has one NIC, but those of {name} have {nics}; write a machine file \
             like examples/emulated-tree.toml"
        );
        let (network, mut numbers) = (machine.network()?, BTreeMap::new());
        let mut wiring =
            Self { nodes, links: Vec::new(), next: BTreeMap::new(), exceptions: BTreeMap::new() };
        let pairs = (0..nodes).flat_map(|from| (0..nodes).map(move |to| (from, to)));
        for (from, to) in pairs.filter(|(from, to)| from != to) {
            let [source, destination] =
                [from, to].map(|node| Endpoint { node: chosen[node as usize], nic: 0 });
            let mut links = Vec::new();
            network.route(source, destination, &mut |link| links.push(link));
            let mut stops = vec![Stop::Node(from)];
            for link in links {
                let (rate, tier) = (network.capacity(link), network.tier(link));
                ensure!(
                    (SLOWEST_LINK.0..=FASTEST_LINK.0).contains(&rate.0),
                    "a {tier} of {name} carries {rate}, but emulated links carry from {SLOWEST_LINK} \
                     to {FASTEST_LINK}; write a machine file like examples/emulated-tree.toml"
                );
                let index = *numbers.entry(link).or_insert_with(|| {
                    wiring.links.push(Link { rate, pairs: Vec::new() });
                    wiring.links.len() - 1
                });
                wiring.links[index].pairs.push((from, to));
                stops.push(Stop::Link(index));
            }
            stops.push(Stop::Node(to));
            for step in stops.windows(2) {
                if *wiring.next.entry((step[0], to)).or_insert(step[1]) != step[1] {
                    wiring.exceptions.insert((step[0], from, to), step[1]);
                }
            }
        }
        Ok(wiring)
    }

    /// Why the times may be the host's and not the links', if they may.
    pub fn overload(&self, machine: &Machine, cpus: u32) -> Option<String> {
        let total = Rate(machine.nic.rate.value.0 * f64::from(self.nodes));
        let most = Rate(TRAFFIC_PER_CPU.0 * f64::from(cpus));
        (self.nodes > 1 && total.0 > most.0).then(|| {
            format!(
                "the emulated NICs carry {total} together, and this host's CPUs keep up with about \
                 {most}, so they may set the times; lower nic.rate, or use fewer nodes"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_packet_crosses_the_links_of_its_route() {
        for fabric in [
            "backbone_rate = '30 Mb/s'",
            "topology = 'fat-tree'\nchildren = [3, 2]\ntaper = [2, 3]",
            "topology = 'fat-tree'\nchildren = 4\ntaper = 2\nrouting = 'static'",
            "topology = 'dragonfly'\nnodes_per_group = 4\nswitches_per_group = 2\nrouting = 'static'",
            "topology = 'torus'\ndimensions = [4, 4]",
        ] {
            let text =
                format!("format = 1\nnodes = 16\n[nic]\nrate = '8 Mb/s'\n[fabric]\n{fabric}");
            let machine = Machine::from_toml(&text, "test").unwrap();
            let (wiring, network) = (
                Wiring::new(&machine, &Vec::from_iter((0..13).map(Node))).unwrap(),
                machine.network().unwrap(),
            );
            let mut stop_of_link = BTreeMap::new();
            for (from, to) in (0..169).map(|pair| (pair / 13, pair % 13)).filter(|(a, b)| a != b) {
                let step =
                    |at| *wiring.exceptions.get(&(at, from, to)).unwrap_or(&wiring.next[&(at, to)]);
                let [source, destination] =
                    [from, to].map(|node| Endpoint { node: Node(node), nic: 0 });
                let mut at = Stop::Node(from);
                network.route(source, destination, &mut |link| {
                    at = step(at);
                    assert_eq!(*stop_of_link.entry(link).or_insert(at), at, "{fabric}");
                    assert!(matches!(at, Stop::Link(index) if wiring.links[index].rate == network.capacity(link)));
                });
                assert_eq!(step(at), Stop::Node(to), "{fabric}");
            }
            assert_eq!(stop_of_link.len(), wiring.links.len());
        }
    }
}
