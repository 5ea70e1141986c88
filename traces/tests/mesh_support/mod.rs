//! Helpers for the tests of the mesh readers.

use std::collections::HashSet;

use halocast_plan::mesh::Mesh;

/// Whether one mesh becomes the other when its vertices are renumbered one to one.
pub fn same_connectivity(a: &Mesh, b: &Mesh) -> bool {
    let pairs: HashSet<_> = a.vertices.iter().zip(&b.vertices).collect();
    let used = |mesh: &Mesh| {
        assert!(mesh.vertices.iter().all(|&vertex| vertex < mesh.vertex_count));
        mesh.vertices.iter().collect::<HashSet<_>>().len()
    };
    let counts = [used(a), used(b), a.vertex_count as usize, b.vertex_count as usize];
    (a.corners, a.vertices.len()) == (b.corners, b.vertices.len()) && counts == [pairs.len(); 4]
}
