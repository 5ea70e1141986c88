//! SimGrid's own example platforms, from the folder that `HALOCAST_SHARED` names.

mod common;

use common::{endpoint, node_path};
use halocast_models::Machine;

#[test]
fn simgrid_examples_read_as_documented() {
    let Some(shared) = std::env::var_os("HALOCAST_SHARED") else {
        eprintln!("skipped: HALOCAST_SHARED is not set");
        return;
    };
    let folder = std::path::Path::new(&shared).join("samples/simgrid");
    // Hosts, switches, and the links and microseconds from the first host to the last.
    for (file, hosts, switches, links, microseconds) in [
        ("cluster_backbone.xml", 100, 1, 3, 600.0),
        ("cluster_fat_tree.xml", 16, 6, 4, 200.0),
        ("cluster_torus.xml", 12, 12, 3, 150.0),
    ] {
        let machine = Machine::load(folder.join(file)).unwrap();
        let network = machine.network().unwrap();
        let path = node_path(&network, 0, hosts - 1);
        assert_eq!((machine.nodes, network.switches(), path.len()), (hosts, switches, links));
        assert_eq!(network.capacity(path[0]).0, 125e6);
        let hops = network.hops(endpoint(0, 0), endpoint(hosts - 1, 0));
        assert!((network.hop_latency().0 * f64::from(hops) * 1e6 - microseconds).abs() < 1e-9);
    }
    let refusal = Machine::load(folder.join("cluster_dragonfly.xml")).unwrap_err();
    assert!(refusal.to_string().contains("cluster_dragonfly.xml:5: topology=\"DRAGONFLY\""));
}
