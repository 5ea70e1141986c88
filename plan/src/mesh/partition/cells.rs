//! A piece of a mesh as elements linked through their faces.
//!
//! A direction is twice an axis, plus one if it points to the axis's high end. It also names the
//! face that it points to.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::mesh::reorder::Reordered;
use crate::mesh::stars::{Holder, Scratch, Stars};
use crate::mesh::{Mesh, MeshError};

/// In place of a neighbour, at a face on the boundary of the piece.
pub(super) const NO_CELL: u32 = u32::MAX;

/// An element within a piece.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    /// What the cell is called outside the piece.
    pub label: u32,
    /// The position in the piece of the cell in each direction.
    pub neighbours: [u32; 6],
    /// How that cell is turned against this one.
    pub turns: [Turn; 6],
}

/// For each of three axes, the direction in another element that runs to the axis's low end, as
/// three digits in base 6.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Turn(u8);

const TURNS: usize = 216;

static DIRECTIONS: [[u8; 6]; TURNS] = {
    let mut table = [[0; 6]; TURNS];
    let mut entry = 0;
    while entry < TURNS * 6 {
        let (turn, direction) = (entry / 6, entry % 6);
        table[turn][direction] =
            (turn / [1, 6, 36][direction / 2] % 6) as u8 ^ (direction as u8 & 1);
        entry += 1;
    }
    table
};

static PRODUCTS: [[Turn; TURNS]; TURNS] = {
    let mut table = [[Turn::NONE; TURNS]; TURNS];
    let mut entry = 0;
    while entry < TURNS * TURNS {
        let (first, second) = (&DIRECTIONS[entry / TURNS], &DIRECTIONS[entry % TURNS]);
        table[entry / TURNS][entry % TURNS] = Turn::new([
            second[first[0] as usize],
            second[first[2] as usize],
            second[first[4] as usize],
        ]);
        entry += 1;
    }
    table
};

impl Turn {
    pub const NONE: Self = Self::new([0, 2, 4]);

    /// No turn at all has this value.
    pub const UNKNOWN: Self = Self(u8::MAX);

    const fn new([r, s, t]: [u8; 3]) -> Self {
        Self(r + 6 * s + 36 * t)
    }

    /// What each direction becomes.
    pub fn directions(self) -> &'static [u8; 6] {
        &DIRECTIONS[usize::from(self.0)]
    }

    /// This turn followed by `next`.
    pub fn then(self, next: Self) -> Self {
        PRODUCTS[usize::from(self.0)][usize::from(next.0)]
    }
}

impl Cell {
    pub fn linked(&self) -> impl Iterator<Item = u32> {
        self.neighbours.into_iter().filter(|&neighbour| neighbour != NO_CELL)
    }
}

/// The whole mesh as one piece, and the element that each label stands for.
pub(super) fn link(mesh: &Mesh) -> Result<(Vec<Cell>, Vec<u32>), MeshError> {
    let reordered = Reordered::in_clusters(mesh);
    let (stars, mesh) = (Stars::new(&reordered), &reordered.mesh);
    let faces = || (0..mesh.elements() * 6).into_par_iter();
    let neighbours: Vec<_> = faces().map(|_| AtomicU32::new(NO_CELL)).collect();
    let turns: Vec<_> = faces().map(|_| AtomicU8::new(Turn::NONE.0)).collect();
    stars.map_runs(|vertices| {
        let mut scratch = Scratch::default();
        vertices.into_iter().try_for_each(|vertex| {
            stars.for_each_entity(vertex, &mut scratch, |dimension, holders| {
                if let (&[one, other], true) = (holders, dimension + 1 == mesh.dimension()) {
                    for (from, to) in [(one, other), (other, one)] {
                        let (direction, turn) = crossing(mesh, from, to);
                        let face = from.element as usize * 6 + direction;
                        neighbours[face].store(to.element, Relaxed);
                        turns[face].store(turn.0, Relaxed);
                    }
                }
            })
        })
    })?;
    drop(stars);
    let cell = |element: usize| Cell {
        label: element as u32,
        neighbours: std::array::from_fn(|face| neighbours[element * 6 + face].load(Relaxed)),
        turns: std::array::from_fn(|face| Turn(turns[element * 6 + face].load(Relaxed))),
    };
    Ok(((0..mesh.elements()).into_par_iter().map(cell).collect(), reordered.elements))
}

/// The direction from one holder of a face to the other, and the turn on the way.
fn crossing(mesh: &Mesh, from: Holder, to: Holder) -> (usize, Turn) {
    let step = |holder: Holder, axis: u8| {
        mesh.corners_of(holder.element)[usize::from(holder.corner ^ 1 << axis)]
    };
    let side = |holder: Holder, axis: u8| holder.corner >> axis & 1;
    let (normal, to_normal) = (from.axes.trailing_ones() as u8, to.axes.trailing_ones() as u8);
    let (to_first, to_last) = (to.axes.trailing_zeros() as u8, to.axes.ilog2() as u8);
    let mut directions = [0, 2, 4];
    for axis in 0..mesh.dimension() as u8 {
        let to_axis = if axis == normal {
            to_normal
        } else if step(from, axis) == step(to, to_first) {
            to_first
        } else {
            to_last
        };
        let reversed = side(from, axis) ^ side(to, to_axis) ^ u8::from(axis == normal);
        directions[usize::from(axis)] = 2 * to_axis + reversed;
    }
    (usize::from(2 * normal + side(from, normal)), Turn::new(directions))
}

/// Makes two pieces of the cells on side 0 and side 1, each in the order of `order`.
pub(super) fn split(cells: &[Cell], order: &[u32], sides: &[u8]) -> [Vec<Cell>; 2] {
    // Each cell's new position, with its side in the top bit. The last stands for no cell.
    let mut places = vec![NO_CELL; cells.len() + 1];
    let mut counts = [0u32; 2];
    for &cell in order {
        let side = sides[cell as usize];
        places[cell as usize] = counts[usize::from(side)] | u32::from(side) << 31;
        counts[usize::from(side)] += 1;
    }
    let mut pieces = counts.map(|count| Vec::with_capacity(count as usize));
    for &index in order {
        let (mut cell, side_bit) = (cells[index as usize], places[index as usize] & 1 << 31);
        for neighbour in &mut cell.neighbours {
            let place = places[(*neighbour as usize).min(cells.len())] ^ side_bit;
            *neighbour = select_unpredictable(place < NO_CELL >> 1, place, NO_CELL);
        }
        pieces[(side_bit >> 31) as usize].push(cell);
    }
    pieces
}
