//! Mesh files that are cut short, damaged, or saved in unusual ways.

mod mesh_support;

use std::fs;

use halocast_plan::mesh::Mesh;
use halocast_traces::mesh::generate::{BoxMesh, Re2Version};
use halocast_traces::mesh::{self, MeshError};
use mesh_support::same_connectivity;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const NAMES: [&str; 5] = ["a.re2", "a.co2", "a.con", "a.ma2", "a.map"];

fn example() -> BoxMesh {
    BoxMesh { periodic: [true, false, false], shuffle: Some(1), ..BoxMesh::new(&[3, 2, 2]) }
}

fn bytes_of(boxed: &BoxMesh, name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    boxed.write(&folder.path().join(name)).unwrap();
    fs::read(folder.path().join(name)).unwrap()
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Mesh, MeshError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    mesh::read(&folder.path().join(name))
}

#[track_caller]
fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, cause: &str) {
    let message = read(name, bytes).unwrap_err().to_string();
    assert!(message.contains(name) && message.contains(cause), "{message}");
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for name in NAMES {
        let bytes = bytes_of(&example(), name);
        // Text needs no line end after its last number.
        let needed = bytes.len() - usize::from(bytes.is_ascii());
        for length in (0..needed).rev().step_by(if bytes.is_ascii() { 1 } else { 3 }) {
            assert_refused(name, &bytes[..length], if length > 136 { "truncated" } else { "" });
        }
    }
    // Without its boundary section the mesh would silently lose its periodicity.
    assert_refused("a.re2", &bytes_of(&example(), "a.re2")[..84 + 12 * 200 + 8], "boundary");
}

#[test]
fn a_damaged_byte_in_a_re2_file_gives_an_error_or_the_right_mesh() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for re2_version in [Re2Version::V001, Re2Version::V004] {
        let boxed = BoxMesh { re2_version, ..example() };
        let (clean, expected) = (bytes_of(&boxed, "a.re2"), boxed.mesh().unwrap());
        for _ in 0..2000 {
            let mut bytes = clean.clone();
            let at = random.random_range(0..bytes.len());
            bytes[at] ^= random.random_range(1..=u8::MAX);
            if let Ok(mesh) = read("a.re2", &bytes) {
                assert!(same_connectivity(&mesh, &expected), "{re2_version:?}, byte {at}");
            }
        }
    }
}

#[test]
fn heavy_damage_gives_an_error_or_a_well_formed_mesh() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for name in NAMES {
        for boxed in [example(), BoxMesh::new(&[4, 3])] {
            let clean = bytes_of(&boxed, name);
            for _ in 0..300 {
                let mut bytes = clean.clone();
                for _ in 0..random.random_range(1..6) {
                    let [to, from] = [(); 2].map(|()| random.random_range(0..clean.len()));
                    bytes[to] = if random.random() { clean[from] } else { random.random() };
                }
                if let Ok(mesh) = read(name, &bytes) {
                    assert_eq!(mesh.elements(), 12);
                    assert!(same_connectivity(&mesh, &mesh));
                }
            }
        }
    }
}

#[test]
fn periodic_records_count_in_any_section_and_must_agree() {
    let periodic = bytes_of(&example(), "a.re2");
    let walls = BoxMesh { periodic: [false; 3], ..example() };
    let section = &periodic[84 + 12 * 200 + 8..];
    let both = [&bytes_of(&walls, "a.re2"), section].concat();
    assert_eq!(read("a.re2", both).unwrap().vertex_count, 3 * 3 * 3);

    let mut one_sided = periodic.clone();
    let letter = one_sided.windows(3).rposition(|text| text == b"P  ");
    one_sided[letter.unwrap()] = b'W';
    assert_refused("a.re2", one_sided, "which is not periodic");
}

#[test]
fn headers_that_claim_too_much_are_refused() {
    let mut bytes = bytes_of(&example(), "a.re2");
    bytes[5..14].copy_from_slice(b"100000000");
    assert_refused("a.re2", &bytes, "100000000 elements");
    assert_refused("a.con", "#v001 100000000 100000000 8\n", "cannot hold");
    assert_refused("a.con", "#v002 9000000000 1 8\n", "limits");
}

#[test]
fn text_records_may_be_in_any_order_with_gaps_in_their_numbers() {
    let text = "\u{feff}#v001 2 1 4\r\n\r\n2,20,30,50,2000000000\r\n1\t10\t20\t40\t50";
    let mesh = read("a.con", text).unwrap();
    assert!(same_connectivity(&mesh, &BoxMesh::new(&[2, 1]).mesh().unwrap()));
    assert_eq!(mesh.fluid_elements, 1);
}

#[test]
fn inconsistent_records_are_named() {
    for (second, cause) in [
        ("1 2 3 5 6", "line 3: found element 1 a second time"),
        ("3 2 3 5 6", "found 3, expected an element number from 1 to 2"),
        ("2 0 3 5 6", "a vertex number of 1 or more"),
        ("2 2 3 5 x", "found `x`"),
        ("2 2 3 5 6 7", "expected 5 numbers"),
        ("2 2 3 5 6\n3 3 4 6 7", "line 4"),
    ] {
        assert_refused("a.con", format!("#v001 2 2 4\n1 1 2 4 5\n{second}\n"), cause);
    }
    assert_refused("a.con", "#v001 1 2 4\n1 1 2 3 4\n", "2 fluid elements");
    assert_refused("a.con", "#v001 1 1 3\n1 1 2 3\n", "4 or 8 corners");
    assert_refused("a.map", "1 4 0 1 4 4 0\n9 1 2 3 4\n", "partition key");
    assert_refused("a.co2", [bytes_of(&example(), "a.co2"), vec![0; 4]].concat(), "4 more bytes");
    assert_refused("a.re2", bytes_of(&example(), "a.co2"), "byte-order mark");
    assert_refused("a.co2", bytes_of(&example(), "a.ma2"), "header");
    assert_refused("a.msh", "", "must end in .re2");
}
