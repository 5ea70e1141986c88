//! Merges points that differ only by a mesh generator's errors or by rounding.
//!
//! No single tolerance suits a graded mesh, so each point has its own, from the elements that touch
//! it. Two points are one vertex if each is within the other's tolerance.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::disjoint_sets::DisjointSets;
use super::vector::{Vector, difference, dot};
use crate::mesh::error::MeshProblem;

/// The share of the distance to the element's nearest other corner that counts as no distance.
const SPACING_FRACTION: f64 = 0.05;
/// The relative error of a coordinate once held in single precision or printed with seven digits.
const ROUNDING: f64 = 1e-6;
/// The error that arithmetic in double precision leaves, relative to the largest coordinate.
const DOUBLE_ROUNDING: f64 = 1e-13;
/// However coarse the rounding, a tolerance stops short of half way to the next corner.
const LARGEST_FRACTION: f64 = 0.4;
/// Sets this small are compared pair by pair.
const LEAF_POINTS: usize = 20;
/// Far more corners than meet at any real vertex. It bounds the work on a file of garbage.
const MAX_POINTS_IN_ONE_PLACE: usize = 2000;
const PARALLEL_POINTS: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    absolute: f32,
    /// Applies to each coordinate apart: in a thin layer far from the origin, rounding along the
    /// wall can exceed the layer's thickness.
    relative: f32,
}

impl Tolerance {
    /// For one of the `corners` of an element.
    #[inline]
    pub fn at_corner(corners: &[Vector], corner: usize) -> Self {
        let here = corners[corner];
        let others = (0..corners.len()).filter(|&other| other != corner);
        let steps = others.map(|other| difference(corners[other], here));
        let squares = steps.clone().map(|step| dot(step, step));
        let mut absolute = SPACING_FRACTION * squares.fold(f64::INFINITY, f64::min).sqrt();
        let mut relative = ROUNDING;
        if here.iter().any(|x| ROUNDING * x.abs() > absolute) {
            for step in steps {
                // The step may be mostly rounding, so trust only the parts that stand out from it.
                let ratios = [0, 1, 2].map(|axis| (step[axis] / here[axis]).abs());
                let largest = ratios.into_iter().fold(0.0, f64::max);
                let sure = (0..3).filter(|&axis| ratios[axis] >= largest.min(ROUNDING));
                let spacing = sure.map(|axis| step[axis].abs()).fold(0.0, f64::max);
                absolute = absolute.min(SPACING_FRACTION * spacing);
                relative = relative.min(LARGEST_FRACTION * largest);
            }
            absolute = (here.iter()).fold(absolute, |most, x| most.max(DOUBLE_ROUNDING * x.abs()));
        }
        Self { absolute: absolute as f32, relative: relative as f32 }
    }

    #[inline]
    pub fn min(self, other: Self) -> Self {
        Self {
            absolute: self.absolute.min(other.absolute),
            relative: self.relative.min(other.relative),
        }
    }

    #[inline]
    fn covers(self, from: f64, to: f64) -> bool {
        let gap = (to - from).abs();
        gap <= f64::from(self.absolute) || gap <= f64::from(self.relative) * from.abs()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub position: Vector,
    pub tolerance: Tolerance,
    pub number: u32,
}

/// Takes points numbered by their index. Returns each one's vertex, and each vertex's position.
pub(super) fn merge_close_points(
    mut points: Vec<Point>,
) -> Result<(Vec<u32>, Vec<Vector>), MeshProblem> {
    let sets = DisjointSets::new(points.len());
    let mut with_neighbors = tighten_tolerances(&mut points)?;
    visit_close_pairs(&mut with_neighbors, [true; 3], &|a, b| {
        sets.join(a.number, b.number);
    })?;
    drop(with_neighbors);
    let (numbers, vertex_count) = sets.into_numbers();
    let mut positions = vec![[0.0; 3]; vertex_count as usize];
    for point in points {
        positions[numbers[point.number as usize] as usize] = point.position;
    }
    Ok((numbers, positions))
}

/// Returns the points that are close to another, each with the least tolerance around it.
/// Otherwise two large elements would be joined through a thin layer between them.
fn tighten_tolerances(points: &mut [Point]) -> Result<Vec<Point>, MeshProblem> {
    const ALONE: u32 = u32::MAX;
    // Floats that are not negative have the order of their bits.
    let least: Vec<_> = (points.iter().map(|_| [ALONE; 2].map(AtomicU32::new))).collect();
    visit_close_pairs(points, [true; 3], &|a, b| {
        let tolerance = a.tolerance.min(b.tolerance);
        for [absolute, relative] in [a, b].map(|point| &least[point.number as usize]) {
            absolute.fetch_min(tolerance.absolute.to_bits(), Relaxed);
            relative.fetch_min(tolerance.relative.to_bits(), Relaxed);
        }
    })?;
    let tightened = points.iter().filter_map(|point| {
        let bits = (least[point.number as usize].each_ref()).map(|bits| bits.load(Relaxed));
        let [absolute, relative] = bits.map(f32::from_bits);
        (bits[0] != ALONE)
            .then_some(Point { tolerance: Tolerance { absolute, relative }, ..*point })
    });
    Ok(tightened.collect())
}

/// Visits every close pair at least once. A pair lies on one side of the median plane, or both its
/// points reach that plane and are told apart along the remaining `axes`.
fn visit_close_pairs(
    points: &mut [Point],
    mut axes: [bool; 3],
    visit: &(impl Fn(&Point, &Point) + Sync),
) -> Result<(), MeshProblem> {
    let count = points.len();
    let Some(axis) = (count > LEAF_POINTS).then(|| widest_axis(points, axes)).flatten() else {
        return compare_all_pairs(points, visit);
    };
    let along = |a: &Point, b: &Point| a.position[axis].total_cmp(&b.position[axis]);
    let plane = points.select_nth_unstable_by(count / 2, along).1.position[axis];
    let reaches = |point: &&Point| point.tolerance.covers(point.position[axis], plane);
    let mut at_plane: Vec<Point> = points.iter().filter(reaches).copied().collect();
    if at_plane.len() < count {
        let (low, high) = points.split_at_mut(count / 2);
        let search = |half| visit_close_pairs(half, axes, visit);
        let (low, high) = match count >= PARALLEL_POINTS {
            true => rayon::join(|| search(low), || search(high)),
            false => (search(low), search(high)),
        };
        low.and(high)?;
    }
    axes[axis] = false;
    visit_close_pairs(&mut at_plane, axes, visit)
}

/// Judged from a sample, since the choice affects only speed.
fn widest_axis(points: &[Point], axes: [bool; 3]) -> Option<usize> {
    let (mut low, mut high) = (points[0].position, points[0].position);
    for point in points.iter().step_by(1 + points.len() / 32) {
        for (axis, &x) in point.position.iter().enumerate() {
            (low[axis], high[axis]) = (low[axis].min(x), high[axis].max(x));
        }
    }
    let widths = difference(high, low);
    let open = (0..3).filter(|&axis| axes[axis]);
    open.max_by(|&a, &b| widths[a].total_cmp(&widths[b]))
}

fn compare_all_pairs(points: &[Point], visit: &impl Fn(&Point, &Point)) -> Result<(), MeshProblem> {
    if points.len() > MAX_POINTS_IN_ONE_PLACE {
        return Err(MeshProblem::Geometry(format!(
            "over {MAX_POINTS_IN_ONE_PLACE} corners lie near {:?}, so elements overlap",
            points[0].position
        )));
    }
    for (index, a) in points.iter().enumerate() {
        for b in &points[..index] {
            let covers = |from: &Point, to: &Point| {
                (0..3).fold(true, |all, axis| {
                    all & from.tolerance.covers(from.position[axis], to.position[axis])
                })
            };
            if covers(a, b) && covers(b, a) {
                visit(a, b);
            }
        }
    }
    Ok(())
}
