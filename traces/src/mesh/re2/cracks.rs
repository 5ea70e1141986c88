//! Finds corners that have strayed from the vertex where they belong.
//!
//! A face with no neighbor and no boundary condition proves nothing, since a solver's user code may
//! set conditions later. Two such faces that agree in all corners but one are a crack.

use rustc_hash::{FxHashMap, FxHashSet};

use super::point_table::mix;
use super::vector::distance;
use super::{Face, Geometry};
use crate::mesh::error::MeshProblem;
use crate::mesh::reference_element::face_corners;

/// Fills the places that a face has no vertex for, and sorts last.
const NONE: u32 = u32::MAX;

pub(super) fn check(
    geometry: &Geometry,
    boundary_faces: &FxHashSet<Face>,
) -> Result<(), MeshProblem> {
    let mut open = faces_without_neighbor(geometry)?;
    open.retain(|(_, face)| !boundary_faces.contains(face));
    if open.is_empty() {
        return Ok(());
    }
    let mut uses = vec![0u8; geometry.positions.len()];
    for &vertex in &geometry.vertices {
        uses[vertex as usize] = uses[vertex as usize].saturating_add(1);
    }
    let mut by_other_vertices = FxHashMap::default();
    for (vertices, face) in open {
        for (corner, &vertex) in vertices[..geometry.corners / 2].iter().enumerate() {
            let mut others = vertices;
            others[corner] = NONE;
            others.sort_unstable();
            let Some((earlier, wanted)) = by_other_vertices.insert(others, (face, vertex)) else {
                continue;
            };
            let [here, there, hinge] = [vertex, wanted, others[0]].map(|v| geometry.position(v));
            // Sound edges in 2D share one vertex too, and at a sharp tip they nearly coincide.
            let is_crack = geometry.dimensions() == 3
                || (distance(here, there) < 0.5 * distance(hinge, there)
                    && uses[vertex as usize].min(uses[wanted as usize]) == 1);
            if is_crack && face.element != earlier.element {
                return Err(MeshProblem::Geometry(format!(
                    "{face} meets {earlier} except for one corner, \
                     which is at {here:?} in the first and at {there:?} in the second"
                )));
            }
        }
    }
    Ok(())
}

/// Each with its vertices in ascending order.
fn faces_without_neighbor(geometry: &Geometry) -> Result<Vec<([u32; 4], Face)>, MeshProblem> {
    let faces_of = |element| (0..2 * geometry.dimensions()).map(move |side| Face { element, side });
    let unbalanced = unbalanced_vertices(geometry);
    let mut faces = Vec::new();
    for face in (geometry.elements_touching(&unbalanced).into_iter()).flat_map(faces_of) {
        let mut listed = geometry.face_vertices(face);
        let mut vertices = [(); 4].map(|()| listed.next().unwrap_or(NONE));
        vertices.sort_unstable();
        if unbalanced[vertices[0] as usize] {
            faces.push((vertices, face));
        }
    }
    faces.sort_unstable();
    let mut open = Vec::new();
    for same in faces.chunk_by(|a, b| a.0 == b.0) {
        match *same {
            [alone] => open.push(alone),
            [(_, a), (_, b), (_, c), ..] => {
                let reason = format!("{a}, {b} and {c} are in one place, so elements overlap");
                return Err(MeshProblem::Geometry(reason));
            }
            _ => {}
        }
    }
    Ok(open)
}

/// Marks the least vertex of each face without a neighbor, which leaves few faces to sort. The
/// hashes of the two sides of an inner face cancel.
fn unbalanced_vertices(geometry: &Geometry) -> Vec<bool> {
    let mut balance = vec![0u32; geometry.positions.len()];
    let mut hashes = Vec::new();
    // Hashing a batch before touching the table lets the cache misses overlap.
    for batch in geometry.vertices.chunks(256 * geometry.corners) {
        for vertices in batch.chunks_exact(geometry.corners) {
            let mut mixed = [0; 8];
            for (mixed, &vertex) in mixed.iter_mut().zip(vertices) {
                *mixed = mix(0, mix(1 << 40, vertex.into()));
            }
            hashes.extend((0..2 * geometry.dimensions()).map(|side| {
                let (mut least, mut sum) = (NONE, 0u64);
                for &corner in face_corners(geometry.corners, side) {
                    least = least.min(vertices[corner]);
                    sum = sum.wrapping_add(mixed[corner]);
                }
                // Mixed again, or two faces with the same stray corner would cancel each other.
                (least, mix(0, sum) as u32)
            }));
        }
        for (least, hash) in hashes.drain(..) {
            balance[least as usize] ^= hash;
        }
    }
    balance.into_iter().map(|hash| hash != 0).collect()
}
