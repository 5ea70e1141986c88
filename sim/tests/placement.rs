//! Placements, by the bytes that they leave between nodes.

use halocast_models::Machine;
use halocast_plan::boxes::BoxMesh;
use halocast_plan::choices::{Allocation, Choices, Placement};
use halocast_plan::layout::Layout;
use halocast_plan::plan::Plan;
use halocast_plan::units::{Bytes, Node};
use halocast_plan::workload::Workload;
use halocast_sim::placement::arrange;
use halocast_sim::site::Site;

fn placed(
    rule: Placement,
    elements: [u64; 3],
    ranks: u32,
    per_node: u32,
    seed: u64,
) -> (Workload, Layout) {
    let machine = Machine::load("generic").unwrap();
    let workload =
        Workload::on_box(BoxMesh::per_rank(&elements, ranks, [true; 3], 3).unwrap(), Bytes(8))
            .unwrap();
    let block = Layout::block(ranks, per_node).unwrap();
    let site = Site::new(&machine, &block, Allocation::Contiguous, 0).unwrap();
    let layout = arrange(rule, &site, &block, &workload, seed).unwrap();
    (workload, layout)
}

/// The faces that ranks of different groups of `nodes` nodes share, counted from both sides.
fn cut_faces((workload, layout): &(Workload, Layout), nodes: u32) -> usize {
    let plan = Plan::new(workload, Choices::default(), layout).unwrap();
    let faces = plan.hops[0].messages().filter(|message| message.bytes >= Bytes(800));
    faces.filter(|face| layout.node(face.from).0 / nodes != layout.node(face.to).0 / nodes).count()
}

#[test]
fn bricks_are_cubes_on_nodes_and_under_switches() {
    let best = placed(Placement::Best, [3; 3], 32 * 32 * 32, 64, 0);
    assert_eq!(cut_faces(&best, 1), 512 * 6 * 16);
    // The 32 nodes of a leaf hold 16 x 16 x 8 ranks.
    assert_eq!(cut_faces(&best, 32), 16 * 2 * (256 + 128 + 128));
}

#[test]
fn bricks_stack_flat_ranks() {
    let (_, layout) = placed(Placement::Best, [12, 12, 3], 512, 4, 0);
    let ranks: Vec<u32> = layout.ranks_on(Node(0)).iter().map(|rank| rank.0).collect();
    assert_eq!(ranks, [0, 64, 128, 192]);
}

#[test]
fn nodes_that_no_brick_tiles_are_still_compact() {
    let best = cut_faces(&placed(Placement::Best, [3; 3], 8000, 104, 0), 1);
    let cubes = 8000.0 * 6.0 / 104f64.cbrt();
    assert!((best as f64) < 1.25 * cubes, "{best} against {cubes}");
}

#[test]
fn cyclic_deals_ranks_to_nodes_in_turn() {
    assert_eq!(placed(Placement::Cyclic, [3; 3], 7, 3, 0).1.slots(), [0, 3, 6, 1, 4, 2, 5]);
}

#[test]
fn a_random_placement_follows_its_seed() {
    let random = |seed| placed(Placement::Random, [3; 3], 64, 8, seed).1;
    assert_eq!(random(1), random(1));
    assert_ne!(random(1), random(2));
}
