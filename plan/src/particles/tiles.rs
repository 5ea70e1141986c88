//! The flow of a built-in scenario out of one rank's box.

use super::column::Column;
use super::decomposition::Decomposition;
use super::domain::Domain;
use super::law::Law;
use super::line::Line;
use crate::units::Rank;

/// The cells that hold a range of positions, counted on beyond the domain.
pub(super) fn cells_of(domain: &Domain, axis: usize, [start, end]: [f64; 2]) -> [i64; 2] {
    [domain.in_cells(axis, start).floor() as i64, domain.in_cells(axis, end).floor() as i64 + 1]
}

/// Integrates a law over one rank's box, in tiles within which the three axes are independent.
#[derive(Default)]
pub(super) struct Tiles {
    lines: [Line; 3],
    /// Takes the place of the line along z.
    column: Option<Column>,
    /// For each axis, the faces asked for so far, with the mass that lands below each.
    known: [Vec<(i64, f64)>; 3],
}

impl Tiles {
    pub(super) fn integrate(
        &mut self,
        law: &Law,
        [from, to]: [&Decomposition; 2],
        rank: Rank,
        add: &mut impl FnMut(Rank, f64),
    ) {
        let (domain, [lower, upper]) = (from.domain(), from.bounds(rank));
        let width = law.independent_width();
        let tiles = [0, 1].map(|axis| ((upper[axis] - lower[axis]) / width).ceil().max(1.0) as u32);
        self.column = law.column([lower[2], upper[2]]);
        if self.column.is_none() {
            self.lines[2].lay(law, 2, [lower[2], upper[2]], lower);
        }
        self.known[2].clear();
        for tile in (0..tiles[0]).flat_map(|x| (0..tiles[1]).map(move |y| [x, y])) {
            let [x, y] = [0, 1].map(|axis| {
                let side = (upper[axis] - lower[axis]) / f64::from(tiles[axis]);
                [tile[axis], tile[axis] + 1].map(|edge| lower[axis] + side * f64::from(edge))
            });
            let through = [x[0].midpoint(x[1]), y[0].midpoint(y[1]), lower[2]];
            for (axis, range) in [x, y].into_iter().enumerate() {
                self.lines[axis].lay(law, axis, range, through);
                self.known[axis].clear();
            }
            let ranges = [0, 1, 2].map(|axis| cells_of(domain, axis, self.landing_range(axis)));
            to.for_each_image(ranges, &mut |other, shift| {
                let cells = to.boxes()[other.index()];
                let along = |axis: usize| {
                    let [start, end] = [cells.lower[axis], cells.upper[axis]].map(|face| {
                        let face = i64::from(face) + shift[axis];
                        self.below(domain, axis, face.clamp(ranges[axis][0], ranges[axis][1]))
                    });
                    (end - start).max(0.0)
                };
                if other != rank {
                    add(other, (0..3).map(along).product());
                }
            });
        }
    }

    fn landing_range(&self, axis: usize) -> [f64; 2] {
        match &self.column {
            Some(column) if axis == 2 => column.landing_range,
            _ => self.lines[axis].landing_range(),
        }
    }

    #[inline]
    fn below(&mut self, domain: &Domain, axis: usize, face: i64) -> f64 {
        if let Some(&(_, mass)) = self.known[axis].iter().find(|known| known.0 == face) {
            return mass;
        }
        let at = domain.lower[axis] + face as f64 * domain.spacing(axis);
        let mass = match &self.column {
            Some(column) if axis == 2 => column.mass_landing_below(at),
            _ => self.lines[axis].mass_landing_below(at),
        };
        self.known[axis].push((face, mass));
        mass
    }
}
