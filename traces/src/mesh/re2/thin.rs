//! Refuses periodic directions so thin that vertex numbers no longer tell edges or faces apart.

use rustc_hash::FxHashMap;

use super::disjoint_sets::DisjointSets;
use super::periodic::Join;
use super::{Face, Geometry};
use crate::mesh::error::MeshProblem;

/// `numbers` are the vertices' numbers after the `joins`.
pub(super) fn check(
    geometry: &Geometry,
    joins: &[Join],
    numbers: &[u32],
) -> Result<(), MeshProblem> {
    if let Some(element) = geometry.first_collapsed_element(|vertex| numbers[vertex as usize]) {
        let reason = format!("element {} is joined to itself", element + 1);
        return Err(MeshProblem::ThinPeriodic(reason));
    }
    let mut periodic = vec![false; numbers.len()];
    for &vertex in joins.iter().flatten().flatten() {
        periodic[vertex as usize] = true;
    }
    let faces: Vec<Face> = (geometry.elements_touching(&periodic).into_iter())
        .flat_map(|element| (0..2 * geometry.dimensions()).map(move |side| Face { element, side }))
        .collect();
    let surroundings = Surroundings { geometry, joins, numbers, periodic, faces };
    surroundings.check::<2>("edges")?;
    if geometry.dimensions() == 3 {
        surroundings.check::<4>("faces")?;
    }
    Ok(())
}

struct Surroundings<'a> {
    geometry: &'a Geometry,
    joins: &'a [Join],
    numbers: &'a [u32],
    /// Whether each vertex is on a periodic face.
    periodic: Vec<bool>,
    /// The faces of the elements with such a vertex.
    faces: Vec<Face>,
}

/// The edges of a face if `N` is 2, or the face itself, each as its vertices in the face's order.
fn parts<const N: usize>(ring: &[u32]) -> impl Iterator<Item = [u32; N]> {
    let count = if N == ring.len() { 1 } else { ring.len() };
    (0..count).map(|start| std::array::from_fn(|at| ring[(start + at) % ring.len()]))
}

fn sorted<const N: usize>(mut vertices: [u32; N]) -> [u32; N] {
    vertices.sort_unstable();
    vertices
}

impl Surroundings<'_> {
    /// Parts of `N` vertices may have the same numbers only if periodic faces join those parts.
    fn check<const N: usize>(&self, name: &str) -> Result<(), MeshProblem> {
        let mut indices = FxHashMap::default();
        let mut joined = Vec::new();
        for [ring, opposite] in self.joins {
            for pair in parts::<N>(ring).zip(parts::<N>(opposite)) {
                joined.push([pair.0, pair.1].map(|part| {
                    let next = indices.len() as u32;
                    *indices.entry(sorted(part)).or_insert(next)
                }));
            }
        }
        let sets = DisjointSets::new(indices.len());
        joined.into_iter().for_each(|[a, b]| sets.join(a, b));
        let (classes, _) = sets.into_numbers();

        let mut first_with_numbers = FxHashMap::default();
        let mut ring = Vec::new();
        for &face in &self.faces {
            ring.clear();
            ring.extend(self.geometry.face_vertices(face));
            for part in parts::<N>(&ring).map(sorted) {
                if !part.iter().any(|&vertex| self.periodic[vertex as usize]) {
                    continue;
                }
                let numbers = sorted(part.map(|vertex| self.numbers[vertex as usize]));
                let (other, element) =
                    *(first_with_numbers.entry(numbers)).or_insert((part, face.element));
                let class = |part| indices.get(part).map(|&index| classes[index as usize]);
                if other != part && (class(&part).is_none() || class(&part) != class(&other)) {
                    return Err(MeshProblem::ThinPeriodic(format!(
                        "different {name} of elements {} and {} get the same vertices",
                        element + 1,
                        face.element + 1
                    )));
                }
            }
        }
        Ok(())
    }
}
