//! Boxes, against counts made from an id for every point.

use std::collections::{BTreeMap, BTreeSet};

use halocast_plan::boxes::BoxMesh;
use halocast_plan::error::PlanError;
use halocast_plan::sharing::{PointTotals, Sharing};
use halocast_plan::units::Rank;

const OPEN: [bool; 3] = [false; 3];

fn assert_matches_its_ids(mesh: &BoxMesh) {
    let ranks = || (0..mesh.ranks()).map(Rank);
    let mut holders: BTreeMap<i64, BTreeSet<Rank>> = BTreeMap::new();
    for rank in ranks() {
        let ids = mesh.ids(rank);
        assert_eq!(mesh.points(rank).local, ids.len() as u64);
        ids.into_iter().for_each(|id| _ = holders.entry(id).or_default().insert(rank));
    }
    let shared = || holders.values().filter(|ranks| ranks.len() > 1);
    let totals = PointTotals {
        local_points: ranks().map(|rank| mesh.points(rank).local).sum(),
        unique_points: holders.len() as u64,
        shared_points: shared().count() as u64,
    };
    assert_eq!(mesh.totals(), totals, "{mesh:?}");
    for rank in ranks() {
        let (mut expected, mut groups) = (BTreeMap::new(), BTreeMap::new());
        for ranks in shared().filter(|ranks| ranks.contains(&rank)) {
            *expected.entry(Vec::from_iter(ranks.iter().copied())).or_insert(0) += 1;
        }
        mesh.for_each_group(rank, &mut |ranks, points| {
            *groups.entry(ranks.to_vec()).or_insert(0) += points
        });
        assert_eq!(groups, expected, "rank {rank} of {mesh:?}");
        assert_eq!(mesh.points(rank).halo, expected.values().sum::<u64>());
    }
}

#[test]
fn groups_and_totals_match_the_ids() {
    for ranks in [1, 2, 3, 4, 5, 6, 8, 12, 27] {
        for order in [1, 2, 3] {
            for periodic in [OPEN, [true, false, false], [false, true, true], [true; 3]] {
                assert_matches_its_ids(
                    &BoxMesh::global(&[5, 3, 4], ranks, periodic, order).unwrap(),
                );
            }
            assert_matches_its_ids(&BoxMesh::per_rank(&[1, 1, 1], ranks, OPEN, order).unwrap());
            assert_matches_its_ids(
                &BoxMesh::per_rank(&[3, 2], ranks, [true, false, false], order).unwrap(),
            );
        }
    }
}

#[test]
fn the_example_of_dawgs_has_its_published_counts() {
    let totals = BoxMesh::per_rank(&[34; 3], 1, OPEN, 1).unwrap().totals();
    assert_eq!((totals.local_points, totals.unique_points), (314_432, 42_875));
}

#[test]
fn grids_are_near_cubes() {
    let grid = |ranks| BoxMesh::per_rank(&[2; 3], ranks, OPEN, 1).unwrap().grid();
    assert_eq!([7, 12, 80, 1_000_000].map(grid), [[7, 1, 1], [3, 2, 2], [5, 4, 4], [100; 3]]);
    assert_eq!(BoxMesh::global(&[4, 4, 64], 16, OPEN, 1).unwrap().grid(), [1, 1, 16]);
    assert_eq!(BoxMesh::global(&[32; 3], 64, OPEN, 1).unwrap().grid(), [4; 3]);
}

#[test]
fn counts_pass_32_bits() {
    let totals = BoxMesh::per_rank(&[100; 3], 4096, OPEN, 15).unwrap().totals();
    assert_eq!(totals.unique_points, 24_001u64.pow(3));
    assert_eq!(totals.local_points, 1600u64.pow(3) * 4096);
}

#[test]
fn impossible_boxes_are_refused() {
    for elements in [1, 2] {
        assert_eq!(
            BoxMesh::global(&[4, elements, 4], 1, [true; 3], 3),
            Err(PlanError::ThinPeriodicAxis { axis: 'y', elements })
        );
    }
    assert_eq!(
        BoxMesh::global(&[2; 3], 9, OPEN, 1),
        Err(PlanError::MoreRanksThanElements { ranks: 9, elements: 8 })
    );
    assert!(matches!(BoxMesh::global(&[4; 3], 7, OPEN, 1), Err(PlanError::NoGridFits { .. })));
    assert_eq!(BoxMesh::per_rank(&[2; 3], 1, OPEN, 16), Err(PlanError::Order(16)));
    assert_eq!(BoxMesh::per_rank(&[2, 0, 2], 1, OPEN, 1), Err(PlanError::BoxShape));
    assert!(matches!(BoxMesh::per_rank(&[u64::MAX; 3], 8, OPEN, 1), Err(PlanError::TooLarge(_))));
}
