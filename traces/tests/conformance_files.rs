//! Real meshes and matrices, found through `HALOCAST_SHARED`, against counts made independently.

mod mesh_support;

use std::collections::HashSet;
use std::path::PathBuf;

use halocast_plan::units::Bytes;
use halocast_traces::{matrix_market, mesh};
use mesh_support::same_connectivity;

fn shared_folder() -> Option<PathBuf> {
    let folder = std::env::var_os("HALOCAST_SHARED").map(PathBuf::from);
    if folder.is_none() {
        eprintln!("skipped: HALOCAST_SHARED is not set");
    }
    folder
}

#[test]
fn real_meshes_have_their_reference_counts_in_every_format() {
    let Some(shared) = shared_folder() else {
        return;
    };
    // Name, formats, then corners, elements, fluid elements, vertices and edges.
    let meshes = [
        ("ethier", "re2 co2", [8, 32, 32, 53, 128]),
        ("uniform", "re2 ma2", [8, 125, 125, 216, 540]),
        ("mv_cyl2d", "re2", [4, 150, 150, 176, 325]),
        ("mv_cyl3d", "re2 co2", [8, 150, 150, 352, 826]),
        ("mv_cyl3d_be", "re2 co2", [8, 150, 150, 352, 826]),
        ("conj_ht", "re2 co2", [8, 192, 96, 243, 675]),
        ("eddy2d", "re2 co2", [4, 256, 256, 256, 512]),
        ("tgv", "re2 co2", [8, 512, 512, 512, 1536]),
        ("channel512", "re2 map", [8, 512, 512, 576, 1664]),
        ("singlerod", "map", [8, 2560, 2560, 3168, 8864]),
        ("pb146", "co2", [8, 62132, 62132, 72117, 207122]),
    ];
    for (name, formats, expected) in meshes {
        let mut first = None;
        for format in formats.split(' ') {
            let mesh = mesh::read(&shared.join(format!("meshes/{name}.{format}"))).unwrap();
            let mut edges = HashSet::new();
            for element in mesh.vertices.chunks(mesh.corners) {
                for (corner, &a) in element.iter().enumerate() {
                    let ends = [1, 2, 4].into_iter().filter_map(|bit| element.get(corner ^ bit));
                    edges.extend(ends.map(|&b| (a.min(b), a.max(b))));
                }
            }
            let vertices = mesh.vertex_count as usize;
            let counts =
                [mesh.corners, mesh.elements(), mesh.fluid_elements, vertices, edges.len()];
            assert_eq!(counts, expected, "{name}.{format}");
            assert_eq!(mesh.partition_keys.is_some(), format.starts_with("ma"));
            let first = first.get_or_insert_with(|| mesh.clone());
            assert!(same_connectivity(first, &mesh), "{name}.{format}");
        }
    }
}

#[test]
fn real_matrices_have_their_reference_counts() {
    let Some(shared) = shared_folder() else {
        return;
    };
    // Entries after mirroring, less those on the diagonal.
    for (name, ranks, messages) in [("bisection_N1", 272, 36992), ("sphere3", 258, 1794 - 258)] {
        let path = shared.join(format!("samples/matrix/{name}.mtx"));
        let traffic = matrix_market::read(&path, Some(Bytes(8))).unwrap();
        let distinct: HashSet<_> = traffic.messages.iter().map(|m| (m.from, m.to)).collect();
        assert_eq!(traffic.ranks, ranks);
        assert_eq!((traffic.messages.len(), distinct.len()), (messages, messages));
        assert!(traffic.messages.iter().all(|m| m.bytes == Bytes(8)));
    }
}
