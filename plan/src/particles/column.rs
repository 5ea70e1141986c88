//! Where the trap's particles go along z, given that the cloud was cut off at the box.
//!
//! A particle's height is linear in its first height and its first speed, which are independent and
//! normal. Counted in their deviations, the particles between two heights that land below a third
//! are a convex polygon, and their mass is the integral of the standard normal density over it.

use super::law::{normal_below, normal_density};
use super::line::TAIL;

/// The nodes and weights of the four-point Gauss-Legendre rule on 0 to 1.
const RULE: [(f64, f64); 4] = [
    (0.069_431_844_202_973_71, 0.173_927_422_568_726_93),
    (0.330_009_478_207_571_87, 0.326_072_577_431_273_07),
    (0.669_990_521_792_428_1, 0.326_072_577_431_273_07),
    (0.930_568_155_797_026_3, 0.173_927_422_568_726_93),
];

/// The deviations that one use of the rule may span. Its error is then near 10^-5.
const LONGEST_PIECE: f64 = 2.0;

/// A first height and a first speed, or what one deviation of each adds to a later height.
type Point = [f64; 2];

/// The motion along z up to one step, and in it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fall {
    /// The height of the trap's centre.
    pub(super) centre: f64,
    /// The first height at which the cloud was cut off, in deviations.
    pub(super) cut: f64,
    pub(super) before: Point,
    pub(super) after: Point,
}

/// The particles between two heights.
pub(super) struct Column {
    fall: Fall,
    corners: Vec<Point>,
    mass: f64,
    /// The least and the greatest height after the step.
    pub(super) landing_range: [f64; 2],
}

impl Column {
    /// Nothing if the cut takes no particles from these heights, whose moves are then normal.
    pub(super) fn new(fall: Fall, heights: [f64; 2]) -> Option<Self> {
        let [start, end] = heights.map(|height| height - fall.centre);
        let furthest = start.abs().max(end.abs()) + TAIL * fall.before[1].abs();
        if furthest < fall.cut * fall.before[0].abs() {
            return None;
        }
        let all = [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]]
            .map(|[height, speed]| [height * fall.cut, speed * TAIL]);
        let corners = above(&below(&all, fall.before, end), fall.before, start);
        let lands = corners.iter().map(|&corner| fall.centre + height_of(corner, fall.after));
        let landing_range = [f64::min, f64::max].map(|pick| lands.clone().reduce(pick));
        let landing_range = landing_range.map(|end| end.unwrap_or(heights[0]));
        Some(Self { fall, mass: mass_of(&corners), corners, landing_range })
    }

    /// The mass that is below `face` after the step.
    pub(super) fn mass_landing_below(&self, face: f64) -> f64 {
        let ([least, greatest], offset) = (self.landing_range, face - self.fall.centre);
        // Integrating the smaller side keeps the digits of a thin tail.
        match face < least.midpoint(greatest) {
            true => mass_of(&below(&self.corners, self.fall.after, offset)),
            false => self.mass - mass_of(&above(&self.corners, self.fall.after, offset)),
        }
    }
}

fn height_of(point: Point, slopes: Point) -> f64 {
    point[0] * slopes[0] + point[1] * slopes[1]
}

fn edges(corners: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    corners.iter().copied().zip(corners.iter().copied().cycle().skip(1))
}

fn between(one: Point, other: Point, part: f64) -> Point {
    [0, 1].map(|axis| one[axis] + part * (other[axis] - one[axis]))
}

/// The part of a polygon whose height is below `limit`.
fn below(corners: &[Point], slopes: Point, limit: f64) -> Vec<Point> {
    let mut kept = Vec::new();
    for (one, next) in edges(corners) {
        let [here, there] = [one, next].map(|corner| height_of(corner, slopes) - limit);
        kept.extend((here < 0.0).then_some(one));
        if (here < 0.0) != (there < 0.0) {
            kept.push(between(one, next, here / (here - there)));
        }
    }
    kept
}

fn above(corners: &[Point], slopes: Point, limit: f64) -> Vec<Point> {
    below(corners, slopes.map(|slope| -slope), -limit)
}

/// Integrates over the heights exactly, and over the speeds from each corner's to the next.
fn mass_of(corners: &[Point]) -> f64 {
    let mut speeds = Vec::from_iter(corners.iter().map(|corner| corner[1]));
    speeds.sort_by(f64::total_cmp);
    let mut mass = 0.0;
    for ends in speeds.windows(2).filter(|ends| ends[0] < ends[1]) {
        let spans = |(one, next): &(Point, Point)| {
            one[1].min(next[1]) <= ends[0] && ends[1] <= one[1].max(next[1])
        };
        let mut sides = edges(corners).filter(spans).map(|(one, next)| {
            [ends[0], ends[1]]
                .map(|speed| between(one, next, (speed - one[1]) / (next[1] - one[1])))
        });
        let (Some(left), Some(right)) = (sides.next(), sides.next()) else { continue };
        let run = ends[1] - ends[0];
        let longest =
            run.max((left[1][0] - left[0][0]).abs().max((right[1][0] - right[0][0]).abs()));
        let pieces = (longest / LONGEST_PIECE).ceil();
        for (piece, (node, weight)) in (0..pieces as u32).flat_map(|at| RULE.map(|one| (at, one))) {
            let part = (f64::from(piece) + node) / pieces;
            let [one, other] = [left, right].map(|[start, end]| between(start, end, part));
            let chance = (normal_below(one[0]) - normal_below(other[0])).abs();
            mass += weight * run / pieces * normal_density(one[1]) * chance;
        }
    }
    mass
}
