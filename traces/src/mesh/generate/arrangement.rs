//! Which cell of the box each element is, and which way it is turned.

use std::array::from_fn;

use halocast_plan::mesh::Mesh;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::BoxMesh;
use crate::mesh::error::{MeshProblem, checked_elements};

pub(super) struct Arrangement<'a> {
    pub description: &'a BoxMesh,
    pub corners: usize,
    /// Cells along each axis; one along z in 2D.
    pub extent: [u32; 3],
    /// Each element's position in the box.
    pub cells: Vec<[u32; 3]>,
    /// Each element's index in `rotations`.
    turns: Vec<u8>,
    rotations: Vec<[u8; 8]>,
}

impl<'a> Arrangement<'a> {
    pub fn new(description: &'a BoxMesh) -> Result<Self, MeshProblem> {
        let extent = match description.elements[..] {
            [x, y, z] => [x, y, z],
            [_, _] if description.periodic[2] || description.grading[2] != 1.0 => {
                return Err(MeshProblem::Generator("a 2D box has no z direction"));
            }
            [x, y] => [x, y, 1],
            _ => return Err(MeshProblem::Generator("give two or three element counts")),
        };
        if !(description.grading.iter()).all(|ratio| ratio.is_finite() && *ratio > 0.0) {
            return Err(MeshProblem::Generator("a grading must be a positive ratio"));
        }
        let elements = extent.map(u64::from).into_iter().fold(1, u64::saturating_mul);
        let elements = checked_elements(elements)?;
        let [x, y, _] = extent;
        let cell = |index| [index % x, index / x % y, index / x / y];
        let dimensions = description.elements.len();
        let mut arrangement = Self {
            description,
            corners: 1 << dimensions,
            extent,
            cells: (0..elements as u32).map(cell).collect(),
            turns: vec![0; elements],
            rotations: rotations(dimensions),
        };
        if let Some(seed) = description.shuffle {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let choices = arrangement.rotations.len() as u8;
            arrangement.cells.shuffle(&mut random);
            (arrangement.turns).fill_with(|| random.random_range(0..choices));
        }
        Ok(arrangement)
    }

    /// The grid lines that cross at an element's corner.
    #[inline]
    pub fn grid_point(&self, element: usize, corner: usize) -> [u32; 3] {
        let offsets = self.rotations[usize::from(self.turns[element])][corner];
        from_fn(|axis| self.cells[element][axis] + u32::from(offsets >> axis & 1))
    }

    pub fn mesh(&self) -> Mesh {
        let BoxMesh { elements, periodic, .. } = self.description;
        let lines: [u32; 3] =
            from_fn(|axis| self.extent[axis] + u32::from(axis < elements.len() && !periodic[axis]));
        let vertex_count = lines.iter().product();
        let mut numbers: Vec<u32> = (0..vertex_count).collect();
        if let Some(seed) = self.description.shuffle {
            numbers.shuffle(&mut ChaCha8Rng::seed_from_u64(!seed));
        }
        let mut vertices = vec![0; self.cells.len() * self.corners];
        let each_element = vertices.par_chunks_mut(self.corners).enumerate();
        each_element.for_each(|(element, vertices)| {
            for (corner, vertex) in vertices.iter_mut().enumerate() {
                let point = self.grid_point(element, corner);
                let [x, y, z] = from_fn(|axis| point[axis] % lines[axis]);
                *vertex = numbers[(x + lines[0] * (y + lines[1] * z)) as usize];
            }
        });
        Mesh {
            corners: self.corners,
            vertices,
            vertex_count,
            fluid_elements: self.cells.len(),
            partition_keys: None,
        }
    }

    /// Each element's leaf after `depth` rounds of halving across the longest side.
    pub fn partition_keys(&self, depth: u32) -> Vec<u32> {
        let mut elements: Vec<_> = (self.cells.iter().copied().zip(0..))
            .map(|(cell, element)| Keyed { cell, element, key: 0 })
            .collect();
        bisect(&mut elements, depth, 0);
        let mut keys = vec![0; elements.len()];
        for keyed in elements {
            keys[keyed.element as usize] = keyed.key;
        }
        keys
    }
}

struct Keyed {
    cell: [u32; 3],
    element: u32,
    key: u32,
}

fn bisect(elements: &mut [Keyed], depth: u32, key: u32) {
    if depth == 0 {
        return elements.iter_mut().for_each(|keyed| keyed.key = key);
    }
    let (mut low, mut high) = ([u32::MAX; 3], [0; 3]);
    for keyed in &*elements {
        low = from_fn(|axis| low[axis].min(keyed.cell[axis]));
        high = from_fn(|axis| high[axis].max(keyed.cell[axis]));
    }
    let longest = (0..3).max_by_key(|&axis| high[axis] - low[axis]);
    let axis = longest.unwrap_or_default();
    let half = elements.len() / 2;
    elements.select_nth_unstable_by_key(half, |keyed| (keyed.cell[axis], keyed.cell));
    let (first, second) = elements.split_at_mut(half);
    rayon::join(|| bisect(first, depth - 1, 2 * key), || bisect(second, depth - 1, 2 * key + 1));
}

/// The 4 rotations of a square or the 24 of a cube, identity first, as permutations of corners.
fn rotations(dimensions: usize) -> Vec<[u8; 8]> {
    const QUARTER_TURN_ABOUT_Z: [u8; 8] = [1, 3, 0, 2, 5, 7, 4, 6];
    const QUARTER_TURN_ABOUT_X: [u8; 8] = [2, 3, 6, 7, 0, 1, 4, 5];
    let quarter_turns = &[QUARTER_TURN_ABOUT_Z, QUARTER_TURN_ABOUT_X][..dimensions - 1];
    let mut found = vec![from_fn(|corner| corner as u8)];
    let mut next = 0;
    while let Some(&rotation) = found.get(next) {
        for quarter_turn in quarter_turns {
            let turned = rotation.map(|corner| quarter_turn[usize::from(corner)]);
            if !found.contains(&turned) {
                found.push(turned);
            }
        }
        next += 1;
    }
    found
}
