//! Walking routes, for the tests of several files.
#![allow(dead_code, reason = "each test file uses its own part")]

use halocast_models::{Endpoint, LinkId, Machine, Network};
use halocast_plan::units::Node;

/// A machine with NICs of 10 GB/s, and `fabric` as the inside of an inline table.
pub fn machine(nodes: u32, nics: u32, fabric: &str) -> Machine {
    let text = format!(
        "format = 1\nnodes = {nodes}\nnode.nics = {nics}\nnic.rate = '10 GB/s'\nfabric = {{ {fabric} }}"
    );
    Machine::from_toml(&text, "test.toml").unwrap()
}

/// A SimGrid platform whose cluster starts on line 4 and has `attributes` on line 5.
pub fn platform(attributes: &str) -> String {
    format!(
        "<?xml version='1.0'?>\n<!DOCTYPE platform SYSTEM 'https://simgrid.org/simgrid.dtd'>\n\
         <platform version='4.1'>\n<cluster id='c' prefix='n' suffix='' speed='1Gf' bw='8Gbps' lat='2us'\n\
         {attributes}/>\n</platform>"
    )
}

pub fn endpoint(node: u32, nic: u32) -> Endpoint {
    Endpoint { node: Node(node), nic }
}

pub fn path(network: &Network, from: Endpoint, to: Endpoint) -> Vec<LinkId> {
    let mut links = Vec::new();
    let hops = network.route(from, to, &mut |link| links.push(link));
    assert_eq!(hops, network.hops(from, to));
    links
}

/// The path between the first NICs of two nodes.
pub fn node_path(network: &Network, from: u32, to: u32) -> Vec<LinkId> {
    path(network, endpoint(from, 0), endpoint(to, 0))
}

/// Every ordered pair of different endpoints.
pub fn all_pairs(machine: &Machine) -> Vec<(Endpoint, Endpoint)> {
    let nics = machine.node.nics;
    let all = (0..machine.nodes * nics).map(|index| endpoint(index / nics, index % nics));
    let pairs = all.clone().flat_map(|from| all.clone().map(move |to| (from, to)));
    pairs.filter(|(from, to)| from != to).collect()
}
