//! Routes against what the theory of each topology says.

mod common;

use std::collections::BTreeSet;

use common::{all_pairs, endpoint, machine, node_path, path};
use halocast_models::{Endpoint, LinkId, Machine, Network, Tier};
use halocast_plan::units::{Node, Rate};

fn links_of(network: &Network, tier: Tier) -> impl Iterator<Item = LinkId> {
    (0..network.links()).map(LinkId).filter(move |&link| network.tier(link) == tier)
}

/// The distinct numbers of routes over the links of `tier`, rising.
fn loads(network: &Network, pairs: &[(Endpoint, Endpoint)], tier: Tier) -> Vec<u32> {
    let mut counts = vec![0; network.links() as usize];
    for &(from, to) in pairs {
        network.route(from, to, &mut |link| counts[link.index()] += 1);
    }
    let distinct: BTreeSet<u32> =
        links_of(network, tier).map(|link| counts[link.index()]).collect();
    distinct.into_iter().collect()
}

fn shift(nodes: u32, by: u32) -> Vec<(Endpoint, Endpoint)> {
    (0..nodes).map(|node| (endpoint(node, 0), endpoint((node + by) % nodes, 0))).collect()
}

fn total_capacity(network: &Network, tier: Tier) -> f64 {
    links_of(network, tier).map(|link| network.capacity(link).0).sum()
}

fn tiers(network: &Network, from: u32, to: u32) -> Vec<Tier> {
    node_path(network, from, to).into_iter().map(|link| network.tier(link)).collect()
}

/// Rebuilds the switches from the routes alone: where one link follows another, the first's head
/// is the second's tail. A route that jumped between two switches would merge them.
fn switches_on_routes(machine: &Machine) -> usize {
    let network = machine.network().unwrap();
    let mut parent: Vec<usize> = (0..2 * network.links() as usize).collect();
    let root = |parent: &[usize], mut end: usize| {
        while parent[end] != end {
            end = parent[end];
        }
        end
    };
    let mut heads = BTreeSet::new();
    for (from, to) in all_pairs(machine) {
        let links = path(&network, from, to);
        assert_eq!(network.hops(from, to) as usize, links.len() - 1);
        for pair in links.windows(2) {
            let (head, tail) = (2 * pair[0].index(), 2 * pair[1].index() + 1);
            let (head_root, tail_root) = (root(&parent, head), root(&parent, tail));
            parent[head_root.max(tail_root)] = head_root.min(tail_root);
            heads.insert(head);
        }
    }
    heads.iter().map(|&head| root(&parent, head)).collect::<BTreeSet<_>>().len()
}

/// Nodes, NICs, the fabric, and its switches counted on paper.
const SHAPES: [(u32, u32, &str, u32); 9] = [
    (5, 2, "topology = 'flat'", 1),
    (16, 1, "topology = 'fat-tree', children = 4, taper = 2", 4 + 2),
    (14, 2, "topology = 'fat-tree', children = 4, rails = 2", 8 + 4),
    (30, 1, "topology = 'fat-tree', children = [4, 3], taper = [2, 3]", 8 + 3 * 2 + 2),
    (
        24,
        1,
        "topology = 'dragonfly', nodes_per_group = 6, switches_per_group = 3, global_links = 2",
        12,
    ),
    (
        22,
        2,
        "topology = 'dragonfly', nodes_per_group = 8, switches_per_group = 4, rails = 2, local_links = 2",
        12,
    ),
    (
        24,
        1,
        "topology = 'dragonfly+', nodes_per_group = 6, leaves_per_group = 3, spines_per_group = 2, global_links = 2",
        20,
    ),
    (24, 2, "topology = 'torus', dimensions = [4, 3, 2]", 24),
    (5, 2, "topology = 'torus', dimensions = [1, 5]", 5),
];

#[test]
fn static_routes_are_walks_through_the_real_switches() {
    for (nodes, nics, fabric, switches) in SHAPES {
        let machine = machine(nodes, nics, &format!("routing = 'static', {fabric}"));
        assert_eq!(machine.network().unwrap().switches(), switches, "{fabric}");
        let found = switches_on_routes(&machine);
        assert_eq!(found, switches as usize, "{fabric}");
    }
}

#[test]
fn routes_run_from_nic_to_nic_and_repeat_no_link() {
    for (nodes, nics, fabric, _) in SHAPES {
        for routing in ["static", "adaptive"] {
            let machine = machine(nodes, nics, &format!("routing = '{routing}', {fabric}"));
            assert_eq!(Machine::from_toml(&machine.to_toml(), "copy").unwrap(), machine);
            let network = machine.network().unwrap();
            let mut ends = BTreeSet::new();
            for (from, to) in all_pairs(&machine) {
                let links = path(&network, from, to);
                assert_eq!(links.iter().collect::<BTreeSet<_>>().len(), links.len());
                assert!(links.iter().all(|link| link.0 < network.links()));
                for (end, link) in [(from, links[0]), (to, links[links.len() - 1])] {
                    assert_eq!(
                        (network.tier(link), network.capacity(link)),
                        (Tier::Nic, Rate(10e9))
                    );
                    ends.insert((link, end.node, end.nic));
                }
            }
            let nic_links: BTreeSet<_> = ends.iter().map(|end| end.0).collect();
            assert_eq!([ends.len(), nic_links.len()], [2 * (nodes * nics) as usize; 2]);
            assert_eq!(node_path(&network, 1, 1), []);
        }
    }
}

#[test]
fn a_backbone_carries_everything() {
    let machine = machine(6, 1, "backbone_rate = '40 Gb/s'");
    let network = machine.network().unwrap();
    assert_eq!(loads(&network, &all_pairs(&machine), Tier::Backbone), [30]);
    assert_eq!(total_capacity(&network, Tier::Backbone), 5e9);
    assert_eq!(network.tier_values(Tier::Backbone)[0].key, "fabric.backbone_rate");
}

#[test]
fn d_mod_k_never_blocks_a_shift_on_a_full_tree() {
    for uplinks in ["taper = 1", "parents = [1, 2, 4], cables = [1, 2, 2]"] {
        let fabric =
            format!("topology = 'fat-tree', routing = 'static', children = [4, 4, 4], {uplinks}");
        let network = machine(64, 1, &fabric).network().unwrap();
        for by in 1..64 {
            for tier in [Tier::LeafUplink, Tier::SpineUplink] {
                assert_eq!(loads(&network, &shift(64, by), tier).last(), Some(&1));
            }
        }
    }
}

#[test]
fn all_to_all_loads_a_tapered_tree_evenly() {
    // A leaf sends 4 x 60 messages over 2 cables, a pod 16 x 48 over 4.
    for (routing, leaf, spine) in [("static", 120, 192), ("adaptive", 240, 768)] {
        let fabric = format!(
            "topology = 'fat-tree', routing = '{routing}', children = [4, 4], taper = [2, 2]"
        );
        let machine = machine(64, 1, &fabric);
        let (network, pairs) = (machine.network().unwrap(), all_pairs(&machine));
        assert_eq!(loads(&network, &pairs, Tier::LeafUplink), [leaf]);
        assert_eq!(loads(&network, &pairs, Tier::SpineUplink), [spine]);
        assert_eq!(total_capacity(&network, Tier::LeafUplink), 2.0 * 640e9 / 2.0);
        assert_eq!(total_capacity(&network, Tier::SpineUplink), 2.0 * 640e9 / 4.0);
        assert_eq!(network.group_sizes(), [4, 16]);
    }
}

#[test]
fn a_taper_is_exact_when_cables_do_not_divide_it() {
    let fabric = "topology = 'fat-tree', routing = 'static', children = 3, taper = '2:1'";
    let network = machine(6, 1, fabric).network().unwrap();
    assert_eq!(total_capacity(&network, Tier::LeafUplink), 2.0 * 60e9 / 2.0);
}

#[test]
fn pools_that_cannot_limit_are_left_out_and_still_count_as_hops() {
    use Tier::{LeafUplink, Nic, SpineUplink};
    for (taper, expected) in [
        ("[1, 1]", &[Nic, Nic][..]),
        ("[2, 1]", &[Nic, LeafUplink, LeafUplink, Nic]),
        ("[1, 2]", &[Nic, SpineUplink, SpineUplink, Nic]),
        ("[0.5, 2]", &[Nic, Nic]),
    ] {
        let fabric = format!("topology = 'fat-tree', children = [4, 4], taper = {taper}");
        let network = machine(64, 1, &fabric).network().unwrap();
        assert_eq!(tiers(&network, 0, 63), expected, "{taper}");
        assert_eq!([3, 4, 16].map(|to| network.hops(endpoint(0, 0), endpoint(to, 0))), [1, 3, 5]);
    }
}

#[test]
fn a_rail_joins_the_same_nic_of_neighbouring_nodes() {
    for fabric in [
        "topology = 'fat-tree', children = 4, rails = 2",
        "topology = 'dragonfly+', nodes_per_group = 8, leaves_per_group = 4, rails = 2",
    ] {
        let network = machine(8, 4, fabric).network().unwrap();
        let hops = |node, nic| network.hops(endpoint(0, 1), endpoint(node, nic));
        assert_eq!([hops(3, 1), hops(3, 3), hops(3, 0), hops(0, 0), hops(4, 1)], [1, 1, 3, 3, 3]);
    }
}

#[test]
fn all_to_all_loads_global_links_evenly() {
    // 8 x 8 messages from one group to another over 2 cables, or to the 4 others over a pool.
    for shape in [
        "topology = 'dragonfly', switches_per_group = 4",
        "topology = 'dragonfly+', leaves_per_group = 4",
    ] {
        for (routing, load) in [("static", 32), ("adaptive", 256)] {
            let fabric =
                format!("{shape}, routing = '{routing}', nodes_per_group = 8, global_links = 2");
            let machine = machine(40, 1, &fabric);
            let network = machine.network().unwrap();
            assert_eq!(loads(&network, &all_pairs(&machine), Tier::GlobalLink), [load]);
            assert_eq!(network.group_sizes(), [2, 8]);
            let groups = network.adaptive_groups();
            let facts = groups
                .map(|groups| (groups.count(), groups.group_of(Node(17)), groups.pair_capacity()));
            assert_eq!(facts, (routing == "adaptive").then_some((5, 2, Rate(20e9))));
        }
    }
}

#[test]
fn local_pools_appear_when_a_switch_has_more_nics_than_neighbours() {
    use Tier::{GlobalLink, LocalLink, Nic};
    let fabric = |switches| {
        format!("topology = 'dragonfly', nodes_per_group = 12, switches_per_group = {switches}")
    };
    let narrow = machine(24, 1, &fabric(3)).network().unwrap();
    assert_eq!(tiers(&narrow, 0, 3), [Nic, Nic]);
    assert_eq!(tiers(&narrow, 0, 4), [Nic, LocalLink, LocalLink, Nic]);
    assert_eq!(tiers(&narrow, 0, 12), [Nic, LocalLink, GlobalLink, GlobalLink, LocalLink, Nic]);
    assert_eq!(narrow.capacity(node_path(&narrow, 0, 4)[1]), Rate(20e9));
    let wide = machine(24, 1, &fabric(4)).network().unwrap();
    assert_eq!(tiers(&wide, 0, 12), [Nic, GlobalLink, GlobalLink, Nic]);
}

#[test]
fn torus_routes_are_shortest() {
    for routing in ["static", "adaptive"] {
        let machine = machine(
            60,
            1,
            &format!("topology = 'torus', routing = '{routing}', dimensions = [4, 5, 3]"),
        );
        let network = machine.network().unwrap();
        for (from, to) in all_pairs(&machine) {
            let distance = [(1, 4), (4, 5), (20, 3)].map(|(stride, extent)| {
                let apart = (from.node.0 / stride % extent).abs_diff(to.node.0 / stride % extent);
                apart.min(extent - apart)
            });
            assert_eq!(network.hops(from, to), 1 + distance.iter().sum::<u32>());
        }
        assert_eq!(switches_on_routes(&machine), 60);
    }
}

#[test]
fn all_to_all_loads_an_odd_torus_evenly() {
    // A link of a k-ary n-cube with odd k carries k^(n-1) (k^2 - 1) / 8 routes.
    let machine = machine(125, 1, "topology = 'torus', routing = 'static', dimensions = [5, 5, 5]");
    assert_eq!(loads(&machine.network().unwrap(), &all_pairs(&machine), Tier::TorusLink), [75]);
}

#[test]
fn adaptive_routes_use_every_dimension_order_and_both_ways_at_a_tie() {
    let distinct_paths = |routing: &str, to: u32| {
        let fabric = format!("topology = 'torus', routing = '{routing}', dimensions = [4, 4, 4]");
        let network = machine(64, 128, &fabric).network().unwrap();
        let between_routers = |nic| {
            let mut links = path(&network, endpoint(0, nic), endpoint(to, nic));
            links.retain(|&link| network.tier(link) == Tier::TorusLink);
            links
        };
        (0..128).map(between_routers).collect::<BTreeSet<_>>().len()
    };
    let (diagonal, opposite) = (1 + 4 + 16, 2);
    assert_eq!([diagonal, opposite].map(|to| distinct_paths("adaptive", to)), [6, 2]);
    assert_eq!([diagonal, opposite].map(|to| distinct_paths("static", to)), [1, 1]);
}
