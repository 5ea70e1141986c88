//! Generated meshes read back with the connectivity that their grid indices give.

mod mesh_support;

use std::f64::consts::PI;

use halocast_plan::mesh::Mesh;
use halocast_traces::mesh::generate::{BoxMesh, Re2Version};
use halocast_traces::mesh::{self, ByteOrder, MeshError, MeshProblem};
use mesh_support::same_connectivity;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn shuffled(elements: &[u32], periodic: &str) -> BoxMesh {
    BoxMesh {
        periodic: ['x', 'y', 'z'].map(|axis| periodic.contains(axis)),
        shuffle: Some(7),
        ..BoxMesh::new(elements)
    }
}

fn through_file(boxed: &BoxMesh, name: &str) -> Mesh {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    boxed.write(&path).unwrap();
    mesh::read(&path).unwrap()
}

fn deformed(boxed: &BoxMesh, deform: impl FnMut([f64; 3]) -> [f64; 3]) -> Result<Mesh, MeshError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("deformed.re2");
    boxed.write_deformed_re2(&path, deform).unwrap();
    mesh::read(&path)
}

#[track_caller]
fn assert_survives(boxed: &BoxMesh, deform: impl FnMut([f64; 3]) -> [f64; 3]) {
    let mesh = deformed(boxed, deform).unwrap();
    assert!(same_connectivity(&mesh, &boxed.mesh().unwrap()), "{boxed:?}");
}

#[test]
fn an_unshuffled_box_is_numbered_with_x_fastest() {
    let mesh = BoxMesh::new(&[2, 1]).mesh().unwrap();
    assert_eq!(mesh.vertices, [0, 1, 3, 4, 1, 2, 4, 5]);
}

#[test]
fn every_format_version_and_byte_order_gives_the_same_mesh() {
    use Re2Version::*;
    let cases: [(&[u32], _, _); 6] = [
        (&[5, 4, 3], "", 6 * 5 * 4),
        (&[5, 4, 3], "xyz", 5 * 4 * 3),
        (&[1, 3, 1], "y", 2 * 3 * 2),
        (&[1, 1, 1], "", 8),
        (&[6, 3], "", 7 * 4),
        (&[6, 3], "xy", 6 * 3),
    ];
    for (elements, periodic, vertex_count) in cases {
        for byte_order in [ByteOrder::Little, ByteOrder::Big] {
            let mut boxed = shuffled(elements, periodic);
            boxed.byte_order = byte_order;
            let expected = boxed.mesh().unwrap();
            assert_eq!(expected.vertex_count, vertex_count);
            for name in ["a.co2", "a.CON", "a.Ma2", "a.map"] {
                assert_eq!(through_file(&boxed, name).vertices, expected.vertices);
            }
            for version in [V001, V002, V003, V004] {
                boxed.re2_version = version;
                assert!(same_connectivity(&through_file(&boxed, "a.RE2"), &expected));
            }
        }
    }
}

#[test]
fn map_keys_halve_the_box() {
    let keys = through_file(&BoxMesh::new(&[4, 2]), "a.map").partition_keys;
    let halves: Vec<_> = keys.unwrap().iter().map(|key| key / 4).collect();
    assert_eq!(halves, [0, 0, 1, 1, 0, 0, 1, 1]);
}

#[test]
fn a_million_single_precision_elements_name_partners_by_integer() {
    let mut boxed = BoxMesh::new(&[1000, 1000]);
    (boxed.periodic, boxed.re2_version) = ([true, true, false], Re2Version::V001);
    assert_eq!(through_file(&boxed, "a.re2").vertex_count, 1_000_000);
}

#[test]
fn corners_merge_despite_noise_in_every_copy() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for boxed in [shuffled(&[24, 24, 24], "xz"), shuffled(&[24, 24], "y")] {
        assert_survives(&boxed, |point| point.map(|x| x + random.random_range(-0.01..0.01) / 24.0));
    }
}

#[test]
fn boundary_layers_merge_in_single_precision_far_from_the_origin() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut boxed = shuffled(&[8, 30, 8], "xz");
    (boxed.grading, boxed.re2_version) = ([1.0, 1e6, 1.0], Re2Version::V001);
    // One step of single precision is 1.2e-4 along the wall; the first layer is 4e-7 thick.
    assert_survives(&boxed, |[x, y, z]| {
        let mut far = |x| 2000.0 + x + random.random_range(-1e-4..1e-4);
        [far(x), y, far(z)]
    });
    // Here the wall is far away too, and its first layer is a few steps thick.
    boxed.grading = [1.0, 1e4, 1.0];
    assert_survives(&boxed, |[x, y, z]| {
        [100.0 * x, 64.0 + y + random.random_range(-3e-6..3e-6), 100.0 * z]
    });
}

#[test]
fn oblique_boundary_layers_merge() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let mut boxed = shuffled(&[9, 30, 7], "xz");
    boxed.grading = [1.0, 1e7, 1.0];
    assert_survives(&boxed, |[x, y, z]| {
        let turned = [0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y, z];
        turned.map(|x| x + 50.0 + random.random_range(-1e-10..1e-10))
    });
}

#[test]
fn thick_elements_do_not_join_through_a_thin_layer() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    assert_survives(&shuffled(&[4, 3, 4], ""), |[x, y, z]| {
        let y = [0.0, 1.0, 1.0001, 2.0][(3.0 * y).round() as usize];
        [x, y, z].map(|x| x + random.random_range(-1e-7..1e-7))
    });
}

#[test]
fn sectors_are_periodic_by_rotation_at_any_angle() {
    let boxes: [(&[u32], _); 4] =
        [(&[3, 8, 3], "y"), (&[3, 8, 3], "yz"), (&[1, 8, 1], "y"), (&[3, 8], "y")];
    for (elements, periodic) in boxes {
        for degrees in [1.0, 20.0, 90.0, 120.0, 180.0, 270.0, 360.0] {
            // A height of 1 makes the periodic faces square; -1 makes the elements left-handed.
            for height in [1.0, 0.01, -1.0] {
                assert_survives(&shuffled(elements, periodic), |[r, turn, z]| {
                    let (sin, cos) = (turn * degrees * PI / 180.0).sin_cos();
                    let [x, y, z] = [(1.0 + r) * cos + 3.0, (1.0 + r) * sin, height * z];
                    match elements.len() {
                        2 => [x, y, z],
                        _ => [0.6 * x - 0.8 * z, y, 0.8 * x + 0.6 * z],
                    }
                });
            }
        }
    }
}

#[test]
fn periodic_directions_under_three_elements_deep_are_refused() {
    for dimensions in [2, 3] {
        for (axis, name) in ["x", "y", "z"][..dimensions].iter().enumerate() {
            for (depth, width) in [(1, 1), (1, 4), (2, 1), (2, 4)] {
                let mut elements = vec![width; dimensions];
                elements[axis] = depth;
                let error = deformed(&shuffled(&elements, name), |point| point).unwrap_err();
                assert!(matches!(error.problem, MeshProblem::ThinPeriodic(_)), "{error}");
            }
        }
    }
}

#[test]
fn a_stray_corner_is_refused() {
    for elements in [&[4, 4, 4][..], &[4, 4]] {
        let mut moved = false;
        let error = deformed(&shuffled(elements, ""), |[x, y, z]| {
            let stray = (x, y) == (0.5, 0.5) && !moved;
            moved |= stray;
            [x + if stray { 0.05 } else { 0.0 }, y, z]
        });
        let message = error.unwrap_err().to_string();
        assert!(message.contains("except for one corner"), "{message}");
    }
}

#[test]
fn flat_elements_and_impossible_boxes_are_refused() {
    let flat = deformed(&BoxMesh::new(&[2, 2, 2]), |[x, y, _]| [x, y, 0.0]);
    let message = flat.unwrap_err().to_string();
    assert!(message.contains("element 1 has two corners in one place"));
    for elements in [&[4][..], &[4, 0, 4], &[u32::MAX; 3]] {
        assert!(BoxMesh::new(elements).mesh().is_err());
    }
}
