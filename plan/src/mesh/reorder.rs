//! Puts neighbouring elements and vertices near each other in memory.
//!
//! A mesh's own order may be random, and a large one then misses the cache at every step.

use rayon::prelude::*;

use super::Mesh;

/// Each sweep widens the clusters by two or three elements.
const CLUSTERING_SWEEPS: usize = 2;

/// Some elements of a mesh in a new order, with their vertices numbered as they first appear.
pub(super) struct Reordered {
    pub mesh: Mesh,
    /// Each element's and each vertex's number in the original.
    pub elements: Vec<u32>,
    pub vertices: Vec<u32>,
}

impl Reordered {
    /// `mesh.fluid_elements` of the result is right only if fluid comes first in `elements`.
    pub fn new(original: &Mesh, elements: Vec<u32>) -> Self {
        let mut corners = vec![0; elements.len() * original.corners];
        corners
            .par_chunks_mut(original.corners)
            .zip(&elements)
            .for_each(|(corners, &element)| corners.copy_from_slice(original.corners_of(element)));
        // Each holds the new number plus one, once there is one.
        let mut numbers = vec![0u32; original.vertex_count as usize];
        let mut vertices = Vec::new();
        for vertex in &mut corners {
            let number = &mut numbers[*vertex as usize];
            if *number == 0 {
                vertices.push(*vertex);
                *number = vertices.len() as u32;
            }
            *vertex = *number - 1;
        }
        let mesh = Mesh {
            corners: original.corners,
            vertices: corners,
            vertex_count: vertices.len() as u32,
            fluid_elements: elements
                .iter()
                .filter(|&&element| (element as usize) < original.fluid_elements)
                .count(),
            partition_keys: None,
        };
        Self { mesh, elements, vertices }
    }

    /// All elements, in order of their keys.
    pub fn by_key(original: &Mesh, keys: impl Iterator<Item = u32>) -> Self {
        let mut keyed: Vec<_> =
            keys.zip(0u64..).map(|(key, element)| u64::from(key) << 32 | element).collect();
        keyed.par_sort_unstable();
        Self::new(original, keyed.into_iter().map(|entry| entry as u32).collect())
    }

    /// All elements, in clusters that have spread from the lowest vertex numbers.
    pub fn in_clusters(original: &Mesh) -> Self {
        let mut labels: Vec<_> = (0..original.vertex_count).collect();
        let mut keys = vec![0; original.elements()];
        for _ in 0..CLUSTERING_SWEEPS {
            for (corners, key) in original.vertices.chunks_exact(original.corners).zip(&mut keys) {
                *key =
                    corners.iter().map(|&vertex| labels[vertex as usize]).fold(u32::MAX, u32::min);
                corners.iter().for_each(|&vertex| labels[vertex as usize] = *key);
            }
        }
        Self::by_key(original, keys.into_iter())
    }
}
