use halocast_plan::choices::{Algorithm, Choices, Discovery};
use halocast_plan::layout::Layout;
use halocast_plan::particles::flow::Count;
use halocast_plan::particles::migration::{Migration, Migrations};
use halocast_plan::plan::{Plan, Stage};
use halocast_plan::workload::Workload;

use super::*;

/// Eight slabs on two nodes, in which rank 0 sends three particles to `to`. Gives the messages and
/// bytes of each listed exchange, and the number of library calls.
fn stages(to: u32, algorithm: Algorithm, discovery: Discovery) -> (Vec<(u64, u64)>, usize) {
    let mut slabs = swarm(Source::LandauDamping, 1, 80, DecompositionKind::Bricks);
    slabs.domain.cells = [8, 1, 1];
    let boxes = Arc::new(slabs.decomposition(8, 0).unwrap());
    let counts = [Count { from: Rank(0), to: Rank(to), particles: 3 }];
    let migration = Migration::of_particles(&slabs, boxes, vec![10; 8], &counts);
    let workload = Workload::Migrations(Migrations::once(migration, discovery));
    let choices = Choices { algorithm, ..Choices::default() };
    let plan = Plan::new(&workload, choices, &Layout::block(8, 4).unwrap()).unwrap();
    let listed = plan.stages.iter().filter_map(|stage| match stage {
        Stage::Exchange { table, .. } => Some((table.total().messages, table.total().bytes.0)),
        _ => None,
    });
    let calls = plan.stages.iter().filter(|stage| matches!(stage, Stage::Library { .. }));
    (listed.collect(), calls.count())
}

#[test]
fn each_discovery_sends_what_its_protocol_says() {
    let (payload, count, ring) = ((1, 240), (1, 8), (16, 128));
    let direct = |to, discovery| stages(to, Algorithm::Pairwise, discovery);
    assert_eq!(direct(1, Discovery::Neighbor), (vec![ring, payload], 1));
    assert_eq!(direct(3, Discovery::Neighbor), (vec![ring, count, payload], 2));
    assert_eq!(direct(3, Discovery::Dense), (vec![payload], 0));
    assert_eq!(direct(3, Discovery::Alltoall), (vec![payload], 1));
    assert_eq!(direct(3, Discovery::ReduceScatter), (vec![count, payload], 1));
    assert_eq!(direct(3, Discovery::Rma), (vec![count, payload], 2));
    assert_eq!(direct(3, Discovery::Nbx), (vec![count, payload], 1));
    assert_eq!(direct(3, Discovery::NodeAwareNbx), (vec![(1, 16), (0, 0), (0, 0), payload], 1));
}

#[test]
fn the_crystal_router_sends_every_count_and_no_empty_payload() {
    // Rank 3 is the mirror image of rank 0 in the second hop.
    let (counts, nothing) = ((8, 64), (0, 0));
    let expected = vec![counts, nothing, counts, (1, 240), counts, nothing];
    assert_eq!(stages(3, Algorithm::CrystalRouter, Discovery::Neighbor), (expected, 1));
}
