//! `.re2` files hold coordinates and no vertex numbers, so connectivity is worked out here.

mod cracks;
mod disjoint_sets;
mod file;
pub(super) mod layout;
mod merge;
mod periodic;
mod point_table;
mod thin;
mod vector;

use std::fmt;
use std::path::Path;

use halocast_plan::mesh::Mesh;
use rayon::prelude::*;

use self::vector::Vector;
use super::error::MeshProblem;
use super::reference_element::{dimensions, face_corners};

pub(super) fn read(path: &Path) -> Result<Mesh, MeshProblem> {
    let contents = file::read(path)?;
    let (numbers, positions) = merge::merge_close_points(contents.points)?;
    let mut geometry =
        Geometry { corners: contents.corners, vertices: contents.corner_points, positions };
    renumber(&mut geometry.vertices, &numbers);
    drop(numbers);
    if let Some(element) = geometry.first_collapsed_element(|vertex| vertex) {
        let reason = format!("element {} has two corners in one place", element + 1);
        return Err(MeshProblem::Geometry(reason));
    }
    cracks::check(&geometry, &contents.boundary_faces)?;

    let mut vertex_count = geometry.positions.len() as u32;
    if !contents.periodic_partners.is_empty() {
        let joins = periodic::match_corners(&geometry, &contents.periodic_partners)?;
        let numbers;
        (numbers, vertex_count) = periodic::number_vertices(&geometry, &joins);
        thin::check(&geometry, &joins, &numbers)?;
        renumber(&mut geometry.vertices, &numbers);
    }
    Ok(Mesh {
        corners: geometry.corners,
        vertices: geometry.vertices,
        vertex_count,
        fluid_elements: contents.fluid_elements,
        partition_keys: None,
    })
}

fn renumber(vertices: &mut [u32], numbers: &[u32]) {
    (vertices.par_iter_mut()).for_each(|vertex| *vertex = numbers[*vertex as usize]);
}

/// One face of one element, both counted from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Face {
    element: usize,
    side: usize,
}

impl fmt::Display for Face {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (face, element) = (self.side + 1, self.element + 1);
        write!(formatter, "face {face} of element {element}")
    }
}

/// The mesh as it lies in space, before periodic partners are joined.
struct Geometry {
    corners: usize,
    /// Each element's vertices in tensor order.
    vertices: Vec<u32>,
    positions: Vec<Vector>,
}

impl Geometry {
    fn dimensions(&self) -> usize {
        dimensions(self.corners)
    }

    fn element(&self, element: usize) -> &[u32] {
        &self.vertices[element * self.corners..][..self.corners]
    }

    fn face_vertices(&self, face: Face) -> impl Iterator<Item = u32> {
        let vertices = self.element(face.element);
        (face_corners(self.corners, face.side).iter()).map(|&corner| vertices[corner])
    }

    fn position(&self, vertex: u32) -> Vector {
        self.positions[vertex as usize]
    }

    /// The elements, in order, with a vertex that is marked.
    fn elements_touching(&self, marked: &[bool]) -> Vec<usize> {
        let elements = self.vertices.par_chunks(self.corners).enumerate();
        elements
            .filter(|(_, vertices)| vertices.iter().any(|&vertex| marked[vertex as usize]))
            .map(|(element, _)| element)
            .collect()
    }

    /// The first element to which `number` gives one vertex twice.
    fn first_collapsed_element(&self, number: impl Fn(u32) -> u32 + Sync) -> Option<usize> {
        (self.vertices.par_chunks(self.corners)).position_first(|vertices| {
            let mut numbers = [0; 8];
            for (slot, &vertex) in numbers.iter_mut().zip(vertices) {
                *slot = number(vertex);
            }
            (1..vertices.len()).any(|corner| numbers[..corner].contains(&numbers[corner]))
        })
    }
}
