//! Every route, run on data in one process.

use std::collections::BTreeSet;
use std::sync::Arc;

use halocast_plan::boxes::BoxMesh;
use halocast_plan::checker::{self, Delivery};
use halocast_plan::choices::{Algorithm, Buffers, Choices};
use halocast_plan::layout::Layout;
use halocast_plan::plan::Plan;
use halocast_plan::sharing::{PointTotals, RankPoints, Sharing};
use halocast_plan::table::Volume;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};
use halocast_plan::workload::Workload;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const WORD: Bytes = Bytes(8);
const ROUTES: [Algorithm; 4] =
    [Algorithm::Pairwise, Algorithm::CrystalRouter, Algorithm::ByAxis, Algorithm::NodeAware];

/// Points shared by arbitrary sets of ranks.
struct Groups {
    ranks: u32,
    groups: Vec<(Vec<Rank>, u64)>,
}

impl Sharing for Groups {
    fn ranks(&self) -> u32 {
        self.ranks
    }
    fn points(&self, _: Rank) -> RankPoints {
        RankPoints::default()
    }
    fn totals(&self) -> PointTotals {
        PointTotals::default()
    }
    fn for_each_group(&self, rank: Rank, visit: &mut dyn FnMut(&[Rank], u64)) {
        let own = self.groups.iter().filter(|(ranks, _)| ranks.contains(&rank));
        own.for_each(|(ranks, points)| visit(ranks, *points));
    }
}

fn shuffled(count: u32, random: &mut ChaCha8Rng) -> Vec<u32> {
    let mut numbers: Vec<u32> = (0..count).collect();
    numbers.shuffle(random);
    numbers
}

fn workloads(ranks: u32, random: &mut ChaCha8Rng) -> Vec<Workload> {
    let on_box = |periodic| {
        Workload::on_box(BoxMesh::per_rank(&[3; 3], ranks, [periodic; 3], 1).unwrap(), WORD)
    };
    let group = |_| {
        let mut members = shuffled(ranks, random);
        members.truncate(random.random_range(2..=ranks as usize));
        members.sort_unstable();
        (members.into_iter().map(Rank).collect(), random.random_range(1..4))
    };
    let groups = (0..if ranks > 1 { 12 } else { 0 }).map(group).collect();
    let message = |_| Message {
        from: Rank(random.random_range(0..ranks)),
        to: Rank(random.random_range(0..ranks)),
        bytes: WORD * random.random_range(1..9),
    };
    let traffic = Workload::traffic(ranks, (0..3 * ranks).map(message).collect());
    let any_groups = Workload::on_mesh(Arc::new(Groups { ranks, groups }), WORD);
    [on_box(false), on_box(true), any_groups, traffic].map(Result::unwrap).into()
}

/// Runs every legal route on every kind of workload, with ranks at random on nodes of several sizes.
fn for_each_run(
    contribution: impl Fn(usize, Rank, usize) -> f64 + Copy,
    mut check: impl FnMut(Algorithm, u32, Vec<Delivery>),
) {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for ranks in (1..=13).chain([16, 27, 32]) {
        for workload in workloads(ranks, &mut random) {
            for (per_node, buffers) in
                [(1, Buffers::Host), (3, Buffers::Staged), (4, Buffers::Device)]
            {
                let slots = shuffled(ranks, &mut random);
                let layout = Layout::new(u32::div_ceil(ranks, per_node), per_node, slots).unwrap();
                for algorithm in
                    ROUTES.into_iter().filter(|&route| workload.outline().allows(route).is_ok())
                {
                    let choices = Choices { algorithm, buffers, ..Choices::default() };
                    let plan = Plan::new(&workload, choices, &layout).unwrap();
                    let deliveries = checker::run(&workload, &plan, &layout, WORD, contribution);
                    check(algorithm, ranks, deliveries.unwrap());
                }
            }
        }
    }
}

#[test]
fn every_destination_gets_each_contribution_once() {
    let contribution =
        |demand, origin: Rank, word| (1u64 << origin.0) as f64 * (1 + demand + 7 * word) as f64;
    for_each_run(contribution, |algorithm, ranks, deliveries| {
        for (demand, delivery) in deliveries.iter().enumerate() {
            assert!(delivery.values.keys().eq(&delivery.destinations), "{algorithm} on {ranks}");
            for (word, &value) in
                delivery.values.values().flat_map(|words| words.iter().enumerate())
            {
                let terms =
                    delivery.origins.iter().map(|&origin| contribution(demand, origin, word));
                assert_eq!(value, terms.sum::<f64>(), "{algorithm} on {ranks}");
            }
        }
    });
}

#[test]
fn copies_hold_the_same_bits_where_the_algorithm_promises_it() {
    let contribution =
        |demand, origin: Rank, word| [1e16, 1.0, -1e16][(demand + origin.index() + word) % 3];
    let mut crystal_differed = false;
    for_each_run(contribution, |algorithm, ranks, deliveries| {
        let same = deliveries.iter().all(|delivery| {
            let bits =
                |words: &Vec<f64>| words.iter().map(|word| word.to_bits()).collect::<Vec<_>>();
            delivery.values.values().map(bits).collect::<BTreeSet<_>>().len() == 1
        });
        if algorithm == Algorithm::CrystalRouter && !ranks.is_power_of_two() {
            crystal_differed |= !same;
        } else {
            assert!(same, "{algorithm} on {ranks}");
        }
    });
    assert!(crystal_differed, "these inputs are too tame to tell summation orders apart");
}

fn volume(mesh: BoxMesh, algorithm: Algorithm, ranks_per_node: u32) -> Volume {
    let layout = Layout::block(mesh.ranks(), ranks_per_node).unwrap();
    let choices = Choices { algorithm, ..Choices::default() };
    Plan::new(&Workload::on_box(mesh, WORD).unwrap(), choices, &layout).unwrap().volume()
}

#[test]
fn volumes_of_a_periodic_box_follow_from_its_faces() {
    // 8,000 ranks span several blocks of a table. Each has 7 points to a side.
    let mesh = || BoxMesh::per_rank(&[2; 3], 8000, [true; 3], 3).unwrap();
    let per_rank = |messages: u64, words: u64| Volume {
        messages: 8000 * messages,
        bytes: WORD * (8000 * words),
    };
    assert_eq!(volume(mesh(), Algorithm::Pairwise, 1), per_rank(26, 6 * 49 + 12 * 7 + 8));
    assert_eq!(volume(mesh(), Algorithm::ByAxis, 1), per_rank(6, 6 * 49));
    assert_eq!(volume(mesh(), Algorithm::Allreduce, 1), per_rank(1, 120u64.pow(3) - 100u64.pow(3)));
}

#[test]
fn the_crystal_router_sends_in_every_hop_even_when_empty() {
    let line = BoxMesh::on_grid(&[4096, 1, 1], [4096, 1, 1], [false; 3], 1).unwrap();
    assert_eq!(volume(line, Algorithm::CrystalRouter, 1).messages, 4096 * 12);
}

#[test]
fn node_aware_sends_each_point_once_between_two_nodes() {
    let mesh = BoxMesh::per_rank(&[2; 3], 8, [false; 3], 3).unwrap();
    let choices = Choices { algorithm: Algorithm::NodeAware, ..Choices::default() };
    let plan =
        Plan::new(&Workload::on_box(mesh, WORD).unwrap(), choices, &Layout::block(8, 4).unwrap());
    assert_eq!(plan.unwrap().hops[1].total(), Volume { messages: 2, bytes: WORD * (2 * 13 * 13) });
}
