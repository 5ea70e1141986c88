//! SimGrid platforms against SimGrid 3.32.

mod common;

use std::collections::HashMap;

use common::{all_pairs, endpoint, node_path, path, platform};
use halocast_models::{Machine, Tier};
use halocast_plan::units::{Bytes, Rate, Seconds};

fn read(attributes: &str) -> Machine {
    Machine::from_simgrid(&platform(attributes), "site.xml").unwrap()
}

/// Hashes all routes in order, with links numbered from 1 as they first appear and 0 after each
/// route. Two simulators agree on it when their routes share links in the same way.
fn fingerprint(machine: &Machine) -> u64 {
    let network = machine.network().unwrap();
    let mut numbers = HashMap::new();
    let mut hash = 0_u64;
    for (from, to) in all_pairs(machine) {
        for link in path(&network, from, to) {
            let next = numbers.len() as u64 + 1;
            hash = hash.wrapping_mul(1_000_003).wrapping_add(*numbers.entry(link).or_insert(next));
        }
        hash = hash.wrapping_mul(1_000_003);
    }
    hash
}

#[test]
fn routes_are_those_of_simgrid() {
    // The fingerprints are of `Host::route_to` in SimGrid 3.32.
    for (topology, shape, sharing, expected) in [
        ("FLAT", "", "SPLITDUPLEX", 0x7925_1ab1_4db5_42ba),
        ("FLAT", "", "SHARED", 0xb24d_e213_ea9e_5e40),
        ("FAT_TREE", "3;4,4,4;1,2,4;1,1,1", "SPLITDUPLEX", 0xd51c_ae96_9fea_0fba),
        ("FAT_TREE", "3;4,4,4;1,2,4;1,1,1", "SHARED", 0x1d14_f7c0_d6cf_cee0),
        ("FAT_TREE", "2;4,4;1,2;1,2", "SPLITDUPLEX", 0xbb2f_7f8f_34c7_7719),
        ("FAT_TREE", "3;2,3,4;2,3,2;2,3,2", "SPLITDUPLEX", 0xc3b6_bcea_fe01_828f),
        ("FAT_TREE", "3;3,2,2;1,2,2;3,2,4", "SHARED", 0xb6f8_f004_0006_256b),
        ("TORUS", "4,4,4", "SPLITDUPLEX", 0xb3c9_516d_7224_9e76),
        ("TORUS", "6,5", "SHARED", 0xd768_93aa_f9c8_f324),
        ("TORUS", "2,3,1,4,2", "SPLITDUPLEX", 0xfda9_ddd1_fcc2_cf98),
    ] {
        let machine = read(&format!(
            "radical='0-63' topology='{topology}' topo_parameters='{shape}' sharing_policy='{sharing}'"
        ));
        assert_eq!(fingerprint(&machine), expected, "{topology} {shape} {sharing}");
        assert_eq!(Machine::from_toml(&machine.to_toml(), "copy").unwrap(), machine);
        let network = machine.network().unwrap();
        for (from, to) in all_pairs(&machine) {
            let cables = path(&network, from, to).len() as f64;
            assert_eq!(
                network.hop_latency() * f64::from(network.hops(from, to)),
                Seconds(2e-6) * cables
            );
        }
    }
}

#[test]
fn a_flat_cluster_has_its_backbone_and_no_software_costs() {
    let machine = read("radical='0-3,7, 10-12' bb_bw='2GiBps' bb_lat='0.005ms'");
    assert_eq!((machine.nodes, machine.node.cores), (8, 1));
    let network = machine.network().unwrap();
    let capacities: Vec<_> =
        node_path(&network, 0, 7).iter().map(|&link| network.capacity(link).0).collect();
    assert_eq!(capacities, [1e9, 2_147_483_648.0, 1e9]);
    assert_eq!(network.hops(endpoint(0, 0), endpoint(7, 0)), 1);
    assert!((network.hop_latency().0 - 9e-6).abs() < 1e-18);
    let costs = &machine.host.network;
    assert_eq!(
        costs.latency.value + costs.send_overhead.value + costs.receive_overhead.value,
        Seconds(0.0)
    );
    assert_eq!(
        (costs.rank_rate.value, costs.eager_limit.value),
        (Rate(f64::INFINITY), Bytes(u64::MAX))
    );
    assert!(machine.entries().iter().all(|entry| entry.spread == 1.0));

    let fat_pipe = read("radical='0-3' bb_bw='2GBps' bb_sharing_policy='FATPIPE'");
    assert_eq!(fat_pipe.network().unwrap().tier_values(Tier::Backbone), []);
}

#[test]
fn what_would_change_the_answer_is_refused() {
    for (attributes, expected) in [
        (
            "radical='0-3' limiter_link='1GBps'",
            "limiter_link=\"1GBps\": limiter links are not modelled",
        ),
        ("radical='0-3' topology='DRAGONFLY'", "only FLAT, FAT_TREE and TORUS"),
        ("radical='0-3' sharing_policy='FATPIPE'", "write \"SPLITDUPLEX\" or \"SHARED\""),
        ("radical='0-3' bb_bw='1MBps' bb_sharing_policy='FATPIPE'", "at least bw"),
        ("radical='0-3' bb_bw='1 GB'", "write a rate"),
        ("radical='0-3' bandwidth='1GBps'", "unknown attribute"),
        ("radical='3-0'", "rising ranges"),
        ("radical='0-3,3'", "host 3 is listed twice"),
        ("radical='0-4294967295'", "at most"),
        (
            "radical='0-3' topology='TORUS' topo_parameters='2,3'",
            "4 hosts and topo_parameters needs 6",
        ),
        ("radical='0-3' topology='FAT_TREE' topo_parameters='2;2,2;1;1,1'", "a number per level"),
        ("radical='0-3'/><cluster id='d'", "a second cluster"),
        ("radical='0-3'/><host id='h'", "<host>"),
        ("radical='0-3'/><prop id='network/model' value='ns-3'", "not modelled"),
        ("radical=0-3", "not well-formed"),
    ] {
        let message =
            Machine::from_simgrid(&platform(attributes), "site.xml").unwrap_err().to_string();
        assert!(message.starts_with("site.xml:5: ") && message.contains(expected), "{message}");
    }
    let nested = Machine::from_simgrid(&"<zone>".repeat(100_000), "site.xml");
    assert!(nested.unwrap_err().to_string().contains("too many elements"));
}
