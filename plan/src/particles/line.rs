//! Where the particles of a stretch of one axis go in one step.

use super::law::{Law, normal_below, normal_density};

/// Displacements further than this many deviations from their mean are taken never to happen.
pub(super) const TAIL: f64 = 7.0;

#[derive(Clone, Copy)]
struct Knot {
    at: f64,
    density: f64,
    /// The mean position after the step.
    lands: f64,
    /// The mass from the start of the stretch.
    mass: f64,
}

/// A stretch in straight pieces, over each of which the flow has a closed form.
#[derive(Default)]
pub(super) struct Line {
    knots: Vec<Knot>,
    spread: f64,
}

impl Line {
    /// Becomes the stretch from `start` to `end` of the line along `axis` through `through`.
    pub(super) fn lay(
        &mut self,
        law: &Law,
        axis: usize,
        [start, end]: [f64; 2],
        through: [f64; 3],
    ) {
        let pieces = ((end - start) / law.straight_length(axis)).ceil().max(1.0);
        self.spread = law.spread(axis);
        self.knots.clear();
        for index in 0..=pieces as u32 {
            let at = start + (end - start) * f64::from(index) / pieces;
            let density = law.density(axis, at, through);
            let mass = self.knots.last().map_or(0.0, |before| {
                before.mass + (before.density + density) / 2.0 * (at - before.at)
            });
            self.knots.push(Knot {
                at,
                density,
                lands: at + law.mean_move(axis, at, through),
                mass,
            });
        }
    }

    /// The least and the greatest position after the step.
    pub(super) fn landing_range(&self) -> [f64; 2] {
        let lands = self.knots.iter().map(|knot| knot.lands);
        let (least, greatest) =
            (lands.clone().fold(f64::MAX, f64::min), lands.fold(f64::MIN, f64::max));
        [least - TAIL * self.spread, greatest + TAIL * self.spread]
    }

    /// The mass that is below `face` after the step.
    pub(super) fn mass_landing_below(&self, face: f64) -> f64 {
        let mut mass = 0.0;
        for pair in self.knots.windows(2) {
            let [first, last] = [pair[0], pair[1]].map(|knot| (face - knot.lands) / self.spread);
            let whole = pair[1].mass - pair[0].mass;
            mass += match (first.min(last), first.max(last)) {
                (TAIL.., _) => whole,
                (_, greatest) if greatest <= -TAIL => 0.0,
                (least, greatest) if greatest - least < 1e-3 => {
                    whole * normal_below(first.midpoint(last))
                }
                // Integrating the smaller side keeps the digits of a thin tail.
                _ if first + last > 0.0 => whole - weighted_chance(pair, -first, -last),
                _ => weighted_chance(pair, first, last),
            };
        }
        mass
    }
}

/// The integral over a piece of its density times the normal distribution function, whose argument
/// runs evenly from `first` to `last`.
#[inline]
fn weighted_chance(pair: &[Knot], first: f64, last: f64) -> f64 {
    // The distribution function, integrated once and twice.
    let integrals = |value: f64| {
        let (below, density) = match value.abs() < TAIL {
            true => (normal_below(value), normal_density(value)),
            false => (f64::from(value > 0.0), 0.0),
        };
        let once = value * below + density;
        (once, (value * once + below) / 2.0)
    };
    let (start, end, run) = (integrals(first), integrals(last), last - first);
    let by_parts = pair[1].density * end.0
        - pair[0].density * start.0
        - (pair[1].density - pair[0].density) * (end.1 - start.1) / run;
    by_parts * (pair[1].at - pair[0].at) / run
}
