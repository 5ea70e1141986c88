//! Cuts along the layers of elements.
//!
//! Walking from face to face while keeping track of each element's orientation unfolds a piece
//! onto a grid. That recovers a structured block exactly, however it is numbered, and the layers of
//! an extruded mesh. Graph methods find such flat cuts only roughly.

use super::cells::{Cell, NO_CELL, Turn};
use super::improve::Window;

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
        let mut frames: Vec<Option<Turn>> = vec![None; cells.len()];
        let mut positions = vec![[0i32; 3]; cells.len()];
        let mut order = Vec::with_capacity(cells.len());
        let (mut extents, mut regular) = ([0; 3], true);
        for root in 0..cells.len() {
            if order.len() == cells.len() {
                break;
            }
            if frames[root].is_some() {
                continue;
            }
            frames[root] = Some(Turn::NONE);
            let first = order.len();
            order.push(root as u32);
            let (mut next, mut low, mut high) = (first, [0; 3], [0; 3]);
            while let Some(&index) = order.get(next) {
                next += 1;
                let (cell, position) = (&cells[index as usize], positions[index as usize]);
                let frame = frames[index as usize].unwrap_or(Turn::NONE);
                for axis in 0..3 {
                    low[axis] = position[axis].min(low[axis]);
                    high[axis] = position[axis].max(high[axis]);
                }
                // Going in the grid's order, not the cell's, makes a periodic seam flat.
                for (direction, &face) in frame.directions().iter().enumerate() {
                    let neighbour = cell.neighbours[usize::from(face)];
                    if neighbour == NO_CELL {
                        continue;
                    }
                    let turned = frame.then(cell.turns[usize::from(face)]);
                    match frames[neighbour as usize] {
                        Some(known) => regular &= known == turned,
                        None => {
                            frames[neighbour as usize] = Some(turned);
                            let mut beside = position;
                            beside[direction / 2] += 2 * (direction as i32 & 1) - 1;
                            positions[neighbour as usize] = beside;
                            order.push(neighbour);
                        }
                    }
                }
            }
            // Separate components follow each other along the diagonal.
            for &index in &order[first..] {
                for axis in 0..3 {
                    positions[index as usize][axis] += extents[axis] as i32 - low[axis];
                }
            }
            for axis in 0..3 {
                extents[axis] += (high[axis] - low[axis]) as usize + 1;
            }
        }
        Self {
            order,
            positions,
            extents,
            regular,
        }
    }

    /// Whether the piece is a brick but for a step on each side, so that no cut beats a flat one.
    pub fn is_brick(&self) -> bool {
        let core: f64 = self
            .extents
            .iter()
            .map(|&extent| (extent as f64 - 2.0).max(1.0))
            .product();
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
        for axes in [
            [long, middle, short],
            [middle, long, short],
            [short, long, middle],
        ] {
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
        let best = (0..tried)
            .min_by_key(|&candidate| cuts[candidate])
            .unwrap_or(0);
        candidates
            .iter_mut()
            .for_each(|bits| *bits = (*bits >> best ^ best as u8) & 1);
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
