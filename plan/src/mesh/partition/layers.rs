//! Cuts along the layers of elements.
//!
//! Walking from face to face while keeping track of each element's orientation unfolds a piece
//! onto a grid. That recovers a structured block exactly, however it is numbered, and the layers of
//! an extruded mesh. Graph methods find such flat cuts only roughly.

use std::hint::select_unpredictable;

use super::cells::{Cell, Turn, link};
use crate::graph::Window;
use crate::mesh::{Mesh, MeshError};

/// A structured box. In 2D the last axis is one element deep.
#[derive(Clone, Copy)]
pub(in crate::mesh) struct Grid {
    pub sizes: [u32; 3],
    pub periodic: [bool; 3],
}

/// The box that `mesh` is, in whatever order and orientation its elements come, if it is one.
pub(in crate::mesh) fn grid_of(mesh: &Mesh) -> Result<Option<Grid>, MeshError> {
    let (cells, _) = link(mesh)?;
    let Unfolding { positions, extents, regular, .. } = Unfolding::new(&cells);
    if !regular
        || extents.iter().fold(1usize, |volume, &extent| volume.saturating_mul(extent))
            != cells.len()
    {
        return Ok(None);
    }
    // Faces across each axis, seen from both sides.
    let mut faces = [0; 3];
    for (cell, position) in cells.iter().zip(&positions) {
        for neighbour in cell.linked() {
            (0..3).for_each(|axis| {
                faces[axis] += usize::from(position[axis] != positions[neighbour as usize][axis])
            });
        }
    }
    let periodic = faces.map(|faces| faces == 2 * cells.len());
    let is_whole = |axis: usize| {
        periodic[axis] || faces[axis] == 2 * (cells.len() - cells.len() / extents[axis])
    };
    Ok((0..3)
        .all(is_whole)
        .then_some(Grid { sizes: extents.map(|extent| extent as u32), periodic }))
}

/// A piece laid out on a grid.
pub(super) struct Unfolding {
    /// The cells, breadth first.
    pub order: Vec<u32>,
    positions: Vec<[i32; 3]>,
    extents: [usize; 3],
    /// Whether all paths to a cell agree on its orientation.
    regular: bool,
}

impl Unfolding {
    pub fn new(cells: &[Cell]) -> Self {
        // The loop over faces has no branches, which would be guessed wrong. A missing neighbour
        // is one more cell that has been seen, and each push is kept only if its cell is new.
        let mut frames = vec![Turn::UNKNOWN; cells.len() + 1];
        frames[cells.len()] = Turn::NONE;
        let mut order = vec![0u32; cells.len() + 1];
        let mut queued_positions = vec![[0i32; 3]; cells.len() + 1];
        let mut positions = vec![[0i32; 3]; cells.len()];
        let (mut extents, mut regular) = ([0; 3], true);
        let (mut root, mut end) = (0, 0);
        while end < cells.len() {
            while frames[root] != Turn::UNKNOWN {
                root += 1;
            }
            (frames[root], order[end], queued_positions[end]) = (Turn::NONE, root as u32, [0; 3]);
            let (first, mut next, mut low, mut high) = (end, end, [0; 3], [0; 3]);
            end += 1;
            while next < end {
                let (index, position) = (order[next] as usize, queued_positions[next]);
                let (cell, frame) = (&cells[index], frames[index]);
                next += 1;
                for axis in 0..3 {
                    low[axis] = position[axis].min(low[axis]);
                    high[axis] = position[axis].max(high[axis]);
                }
                // Going in the grid's order, not the cell's, makes a periodic seam flat.
                for direction in 0..6 {
                    let face = usize::from(frame.directions()[direction]);
                    let neighbour = (cell.neighbours[face] as usize).min(cells.len());
                    let (known, turned) = (frames[neighbour], frame.then(cell.turns[face]));
                    let is_new = known == Turn::UNKNOWN;
                    regular &= is_new | (known == turned) | (neighbour == cells.len());
                    frames[neighbour] = select_unpredictable(is_new, turned, known);
                    let mut beside = position;
                    beside[direction / 2] += 2 * (direction as i32 & 1) - 1;
                    (order[end], queued_positions[end]) = (neighbour as u32, beside);
                    end += usize::from(is_new);
                }
            }
            // Separate components follow each other along the diagonal.
            for (&index, position) in order[first..end].iter().zip(&queued_positions[first..end]) {
                for axis in 0..3 {
                    positions[index as usize][axis] =
                        position[axis] + extents[axis] as i32 - low[axis];
                }
            }
            for axis in 0..3 {
                extents[axis] += (high[axis] - low[axis]) as usize + 1;
            }
        }
        order.pop();
        Self { order, positions, extents, regular }
    }

    /// Whether the piece is a brick but for a step on each side, so that no cut beats a flat one.
    pub fn is_brick(&self) -> bool {
        let core: f64 = self.extents.iter().map(|&extent| (extent as f64 - 2.0).max(1.0)).product();
        self.regular && core <= self.order.len() as f64
    }

    /// The sides and the number of cut faces of the best cut across an axis of the grid.
    pub fn best_cut(&self, cells: &[Cell], window: Window) -> (Vec<u8>, u32) {
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.extents[axis]));
        let [long, middle, short] = axes;
        // One bit for each candidate: three axes, with side 0 at either end.
        let mut candidates = vec![0u8; cells.len()];
        let mirrored = window.mirrored(cells.len() as u32);
        let mut tried = 0;
        for axes in [[long, middle, short], [middle, long, short], [short, long, middle]] {
            if tried == 0 || 2 * self.extents[axes[0]] > self.extents[long] / 2 {
                self.mark(axes, [window, mirrored], tried, &mut candidates);
                tried += 2;
            }
        }
        let mut cuts = [0u32; 6];
        for (cell, &own) in cells.iter().zip(&candidates) {
            for &neighbour in &cell.neighbours {
                let mut crossed = own & !*candidates.get(neighbour as usize).unwrap_or(&own);
                while crossed != 0 {
                    cuts[crossed.trailing_zeros() as usize] += 1;
                    crossed &= crossed - 1;
                }
            }
        }
        let best = (0..tried).min_by_key(|&candidate| cuts[candidate]).unwrap_or(0);
        candidates.iter_mut().for_each(|bits| *bits = (*bits >> best ^ best as u8) & 1);
        (candidates, cuts[best])
    }

    /// For each window, sets a bit on all cells past the first few in the order of `axes`.
    fn mark(
        &self,
        axes: [usize; 3],
        windows: [Window; 2],
        first_bit: usize,
        candidates: &mut [u8],
    ) {
        let mut before = vec![0u32; self.extents[axes[0]] + 1];
        for position in &self.positions {
            before[position[axes[0]] as usize + 1] += 1;
        }
        for layer in 1..before.len() {
            before[layer] += before[layer - 1];
        }
        let layers =
            windows.map(|window| before.partition_point(|&count| count <= window.middle()) - 1);
        let mut straddling = [Vec::new(), Vec::new()];
        for (index, (position, bits)) in self.positions.iter().zip(&mut *candidates).enumerate() {
            let layer = position[axes[0]] as usize;
            for end in 0..2 {
                *bits |= u8::from(layer >= layers[end]) << (first_bit + end);
                if layer == layers[end] {
                    let within = (position[axes[1]] as u64) << 32 | position[axes[2]] as u64;
                    straddling[end].push((within, index as u32));
                }
            }
        }
        for (end, layer) in straddling.iter_mut().enumerate() {
            let (window, start) = (windows[end], before[layers[end]]);
            let whole = [start, start + layer.len() as u32]
                .into_iter()
                .find(|&count| window.excess(count) == 0);
            let taken = (whole.unwrap_or(window.middle()) - start) as usize;
            if 0 < taken && taken < layer.len() {
                layer.select_nth_unstable(taken);
            }
            for &(_, index) in &layer[..taken] {
                candidates[index as usize] ^= 1 << (first_bit + end);
            }
        }
    }
}
