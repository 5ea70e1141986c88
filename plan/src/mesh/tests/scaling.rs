use super::{Scrambled, words};
use crate::mesh::{MeshError, MeshSharing, partition};
use crate::sharing::Sharing;
use crate::units::Rank;

#[test]
fn a_scaled_box_sends_within_a_tenth_of_the_larger_box() {
    for (small, large, periodic, ranks) in [
        (&[4, 4, 4][..], &[30, 30, 30][..], 0, 100),
        (&[6, 3, 3], &[50, 25, 25], 3, 7),
        (&[5, 5], &[173, 173], 1, 60),
    ] {
        let (small, large) = (
            Scrambled::new(small, periodic).mesh,
            Scrambled::new(large, periodic).mesh,
        );
        for order in [1, 3, 7] {
            let real = MeshSharing::new(&large, &partition(&large, ranks).unwrap(), order).unwrap();
            let scaled =
                MeshSharing::scaled(&small, ranks, order, large.elements() as u64).unwrap();
            let ratio = words(&scaled) as f64 / words(&real) as f64;
            assert!(
                (0.9..1.1).contains(&ratio),
                "{ranks} ranks at order {order}: {ratio}"
            );
            assert_eq!(scaled.totals().local_points, real.totals().local_points);
            assert_eq!(scaled.totals().unique_points, real.totals().unique_points);
        }
    }
}

#[test]
fn eight_billion_elements_on_eight_ranks_share_three_planes() {
    let sharing =
        MeshSharing::scaled(&Scrambled::new(&[2, 2, 2], 0).mesh, 8, 7, 2000u64.pow(3)).unwrap();
    assert_eq!(sharing.points(Rank(3)).local, 8000u64.pow(3));
    assert_eq!(sharing.totals().unique_points, 14_001u64.pow(3));
    assert_eq!(
        sharing.totals().shared_points,
        14_001u64.pow(3) - 14_000u64.pow(3)
    );
}

#[test]
fn impossible_sizes_are_refused() {
    let mesh = Scrambled::new(&[3, 3, 3], 0).mesh;
    let error = |ranks, elements| MeshSharing::scaled(&mesh, ranks, 3, elements).unwrap_err();
    assert_eq!(
        error(2, 26),
        MeshError::ScaledDown {
            wanted: 26,
            elements: 27
        }
    );
    assert_eq!(
        error(101, 100),
        MeshError::MoreRanksThanElements {
            ranks: 101,
            elements: 100
        }
    );
    assert!(matches!(
        error(2, u64::MAX),
        MeshError::TooManyElements { .. }
    ));
    assert!(matches!(
        error(u32::MAX, 1 << 36),
        MeshError::TooManyRanksToScale { .. }
    ));
}
