//! Unstructured meshes of quadrilaterals or hexahedra, and their partitions.

/// A mesh as its files give it: which vertices each element has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mesh {
    /// Vertices per element: 4 in 2D, 8 in 3D.
    pub corners: usize,
    /// Each element's vertex numbers in tensor order (r fastest), counted from 0 and below
    /// `vertex_count`. Periodic partners share a number.
    pub vertices: Vec<u32>,
    /// One more than the largest vertex number.
    pub vertex_count: u32,
    /// The fluid elements come first; any others are solid.
    pub fluid_elements: usize,
    /// Each element's leaf in the recursive bisection of a map file.
    pub partition_keys: Option<Vec<u32>>,
}

impl Mesh {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.vertices.len() / self.corners
    }
}
