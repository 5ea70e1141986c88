//! Which rank owns which part of space.

use std::hash::{Hash, Hasher};

use halocast_plan::boxes::Grid;
use halocast_plan::particles::decomposition::Decomposition;
use halocast_plan::particles::domain::AXIS_NAMES;
use halocast_plan::units::Rank;

use super::MigrationError;
use super::tree::{Fork, grow};
use crate::Error;
use crate::mpi::Communicator;

/// Faces this close, relative to the largest coordinate, are one face that was computed in two ways.
const ROUNDING: f64 = 16.0 * f64::EPSILON;

/// A box, which holds its lower faces and not its upper ones. It is empty if two of them coincide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds<const DIMENSIONS: usize = 3> {
    /// The lowest corner.
    pub lower: [f64; DIMENSIONS],
    /// The highest corner.
    pub upper: [f64; DIMENSIONS],
}

impl Bounds {
    pub(super) fn is_empty(&self) -> bool {
        (0..3).any(|axis| self.lower[axis] == self.upper[axis])
    }
}

/// A box for each rank. Together they fill one larger box, the domain, in any arrangement.
#[derive(Clone, Debug)]
pub struct Boxes {
    pub(super) dimensions: usize,
    pub(super) periodic: [bool; 3],
    pub(super) domain: Bounds,
    pub(super) all: Vec<Bounds>,
    pub(crate) tree: Vec<Fork>,
    pub(super) grid: Option<Grid>,
    reach: [f64; 3],
}

impl Boxes {
    /// The boxes of all ranks, in 2 or 3 dimensions.
    pub fn new<const DIMENSIONS: usize>(
        boxes: &[Bounds<DIMENSIONS>],
        periodic: [bool; DIMENSIONS],
    ) -> Result<Self, MigrationError> {
        if !(2..=3).contains(&DIMENSIONS) {
            return Err(MigrationError::Dimensions(DIMENSIONS));
        }
        let in_space = |(rank, &Bounds { lower, upper }): (u32, &Bounds<DIMENSIONS>)| {
            let is_sound = |(low, high): (&f64, &f64)| low <= high && (high - low).is_finite();
            let bounds = Bounds { lower: padded(lower, 0.0), upper: padded(upper, 1.0) };
            lower
                .iter()
                .zip(&upper)
                .all(is_sound)
                .then_some(bounds)
                .ok_or(MigrationError::Bounds(Rank(rank)))
        };
        let mut all = (0..).zip(boxes).map(in_space).collect::<Result<Vec<_>, _>>()?;
        let mut domain = Bounds { lower: [0.0; 3], upper: [0.0; 3] };
        for axis in 0..3 {
            [domain.lower[axis], domain.upper[axis]] = merge_close_faces(&mut all, axis)?;
        }
        Ok(Self {
            dimensions: DIMENSIONS,
            periodic: padded(periodic, false),
            tree: grow(&all, domain, DIMENSIONS)?,
            grid: grid_of(&all),
            domain,
            all,
            reach: [0.0; 3],
        })
    }

    /// The same, where each rank knows only its `own` box. Collective.
    pub fn from_own<const DIMENSIONS: usize>(
        communicator: &Communicator<'_>,
        own: Bounds<DIMENSIONS>,
        periodic: [bool; DIMENSIONS],
    ) -> Result<Self, Error> {
        let all = communicator.gather_from_all([own.lower, own.upper].map(|at| padded(at, 0.0)))?;
        let cut = |corner: [f64; 3]| std::array::from_fn(|axis| corner[axis.min(2)]);
        let bounds =
            |[lower, upper]: [[f64; 3]; 2]| Bounds { lower: cut(lower), upper: cut(upper) };
        let boxes = Self::new(&Vec::from_iter(all.into_iter().map(bounds)), periodic);
        communicator.agree(boxes.map_err(Error::from))
    }

    /// The boxes of `decomposition`, with the neighbours that it has for a `reach` in cells.
    pub fn of(decomposition: &Decomposition, reach: [u32; 3]) -> Result<Self, MigrationError> {
        let corners = (0..decomposition.ranks()).map(|rank| decomposition.bounds(Rank(rank)));
        let all = Vec::from_iter(corners.map(|[lower, upper]| Bounds { lower, upper }));
        // Gaps are whole cells, so half a cell keeps rounding out of the comparison.
        let distance = |axis: usize| {
            (f64::from(reach[axis].max(1)) - 0.5) * decomposition.domain().spacing(axis)
        };
        Self::new(&all, [true; 3])?.with_reach(&[0, 1, 2].map(distance))
    }

    /// Makes neighbours of all boxes that are no further apart along each axis than `reach`, and not
    /// only of those that touch. Particles may still go further, at the price of more messages.
    pub fn with_reach(mut self, reach: &[f64]) -> Result<Self, MigrationError> {
        if reach.len() != self.dimensions {
            return Err(MigrationError::OtherDimensions {
                boxes: self.dimensions,
                positions: reach.len(),
            });
        }
        if let Some(axis) = reach.iter().position(|distance| distance.is_nan() || *distance < 0.0) {
            return Err(MigrationError::Reach(AXIS_NAMES[axis]));
        }
        self.reach[..reach.len()].copy_from_slice(reach);
        Ok(self)
    }

    /// The other ranks whose boxes are within reach of that of `rank`, ascending.
    pub fn neighbors(&self, rank: Rank) -> Vec<Rank> {
        let (own, Bounds { lower, upper }) = (self.all[rank.index()], self.domain);
        let is_near = |other: &Bounds, axis: usize| {
            let direct = |one: &Bounds, next: &Bounds| next.lower[axis] - one.upper[axis];
            let around = |one: &Bounds, next: &Bounds| {
                (upper[axis] - one.upper[axis]) + (next.lower[axis] - lower[axis])
            };
            direct(&own, other).max(direct(other, &own)) <= self.reach[axis]
                || self.periodic[axis]
                    && around(&own, other).min(around(other, &own)) <= self.reach[axis]
        };
        let others = (0..).map(Rank).zip(&self.all);
        let others = others
            .filter(|(other, bounds)| *other != rank && !bounds.is_empty() && !own.is_empty());
        others
            .filter(|(_, bounds)| (0..3).all(|axis| is_near(bounds, axis)))
            .map(|(other, _)| other)
            .collect()
    }
}

impl Hash for Boxes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.dimensions, self.periodic, self.reach.map(f64::to_bits)).hash(state);
        let corners = self.all.iter().flat_map(|bounds| [bounds.lower, bounds.upper]);
        corners.for_each(|corner| corner.map(f64::to_bits).hash(state));
    }
}

fn padded<T: Copy, const DIMENSIONS: usize>(values: [T; DIMENSIONS], otherwise: T) -> [T; 3] {
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(otherwise))
}

/// Moves each face onto the lowest that differs from it only by rounding, and returns the domain's.
fn merge_close_faces(boxes: &mut [Bounds], axis: usize) -> Result<[f64; 2], MigrationError> {
    let owners = boxes.iter_mut().filter(|bounds| !bounds.is_empty());
    let mut faces = Vec::from_iter(
        owners.flat_map(|Bounds { lower, upper }| [&mut lower[axis], &mut upper[axis]]),
    );
    faces.sort_unstable_by(|one, other| one.total_cmp(other));
    let ends = |faces: &[&mut f64]| {
        [faces.first(), faces.last()].map(|face| face.map_or(0.0, |face| **face))
    };
    let [first, last] = ends(&faces);
    let (tolerance, mut merged) = (ROUNDING * first.abs().max(last.abs()), first);
    for face in &mut faces {
        if **face - merged > tolerance {
            merged = **face;
        }
        **face = merged;
    }
    let is_sound = first < merged && (merged - first).is_finite();
    is_sound.then_some([first, merged]).ok_or(MigrationError::Extent(AXIS_NAMES[axis]))
}

/// The ranks along each axis, if the boxes form a grid. With z fastest, as `MPI_Cart_create` numbers
/// them, the sides come in reverse, since a route only needs the strides.
fn grid_of(boxes: &[Bounds]) -> Option<Grid> {
    let with_order = |axes: [usize; 3]| {
        let level = |axis: usize| {
            boxes.iter().take_while(|other| other.lower[axis] == boxes[0].lower[axis]).count()
        };
        let strides = [1, level(axes[1]).min(level(axes[2])), level(axes[2])];
        let sides = [strides[1], strides[2] / strides[1], boxes.len() / strides[2]];
        let is_in_line = |(rank, bounds): (usize, &Bounds)| {
            axes.into_iter().enumerate().all(|(place, axis)| {
                let first = boxes[rank / strides[place] % sides[place] * strides[place]];
                (first.lower[axis], first.upper[axis]) == (bounds.lower[axis], bounds.upper[axis])
            })
        };
        let is_grid = sides.iter().product::<usize>() == boxes.len()
            && boxes.iter().enumerate().all(is_in_line);
        is_grid.then(|| sides.map(|side| side as u32))
    };
    with_order([0, 1, 2]).or_else(|| with_order([2, 1, 0]))
}
