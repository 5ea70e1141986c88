//! The matrices of conjugate gradients: a generated one, and the user's own.

use std::ops::Range;

use super::IrregularError;
use super::random::{Permutation, centred, scramble};

/// Two mirrored entries may differ by this share of their rows' diagonals, as printed values do.
const ASYMMETRY: f64 = 1e-10;

/// The search for a direction of negative curvature reads at most this many entries.
const CURVATURE_BUDGET: usize = 200_000_000;

/// One entry of a matrix. Rows and columns count from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// Its row.
    pub row: u32,
    /// Its column.
    pub column: u32,
    /// Its value.
    pub value: f64,
}

/// Consecutive rows, with the diagonal apart.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// Each row's own entry.
    pub diagonal: Vec<f64>,
    /// Where each row ends in `columns` and `values`.
    pub ends: Vec<usize>,
    /// The columns of the other entries.
    pub columns: Vec<u64>,
    /// Their values.
    pub values: Vec<f64>,
}

impl Rows {
    /// Appends a row.
    pub fn push(&mut self, diagonal: f64, others: impl IntoIterator<Item = (u64, f64)>) {
        for (column, value) in others {
            self.columns.push(column);
            self.values.push(value);
        }
        self.diagonal.push(diagonal);
        self.ends.push(self.columns.len());
    }

    /// The places in `columns` and `values` of some rows.
    #[inline]
    pub fn places(&self, rows: Range<usize>) -> Range<usize> {
        let start = |row: usize| row.checked_sub(1).map_or(0, |before| self.ends[before]);
        start(rows.start)..start(rows.end)
    }

    /// One row times a vector that has `own` on the diagonal, and `at(place)` at each other entry.
    #[inline]
    pub fn times(&self, row: usize, own: f64, at: impl Fn(usize) -> f64) -> f64 {
        let others = self.places(row..row + 1).map(|place| self.values[place] * at(place));
        self.diagonal[row] * own + others.sum::<f64>()
    }
}

/// A matrix with entries at random places, like that of NAS CG, of which any rank can draw any row.
///
/// It is a weighted sum of random permutations and their inverses, and so symmetric. Its diagonal
/// exceeds the rest of each row by 1, which makes it positive definite.
#[derive(Clone, Copy, Debug)]
pub struct RandomMatrix([(Permutation, u64); Self::ENTRIES_PER_ROW as usize / 2]);

impl RandomMatrix {
    /// Beside the diagonal.
    pub const ENTRIES_PER_ROW: u64 = 16;

    /// The matrix of `seed` with `size` rows.
    pub fn new(size: u64, seed: u64) -> Self {
        Self(std::array::from_fn(|term| {
            let [places, weights] = [0, 1].map(|stream| scramble([seed, term as u64, stream]));
            (Permutation::new(size, places), weights)
        }))
    }

    /// Draws `rows`.
    pub fn rows(&self, rows: Range<u64>) -> Rows {
        let mut drawn = Rows::default();
        for row in rows {
            let pairs = self.0.map(|(permutation, key)| {
                let weight = |source: u64| centred([key ^ source]);
                let source = permutation.undo(row);
                [(permutation.apply(row), weight(row)), (source, weight(source))]
            });
            let others = pairs.as_flattened();
            let magnitude: f64 = others.iter().map(|(_, value)| value.abs()).sum();
            drawn.push(1.0 + magnitude, others.iter().copied());
        }
        drawn
    }
}

/// A whole matrix that is symmetric, and has shown no sign of not being positive definite.
#[derive(Clone, Debug)]
pub struct SymmetricMatrix(Rows);

impl SymmetricMatrix {
    /// The matrix of `size` rows with the entries of both triangles. Repeated ones are summed.
    pub fn new(size: u32, mut entries: Vec<Entry>) -> Result<Self, IrregularError> {
        entries.sort_by_key(|entry| (entry.row, entry.column));
        entries.dedup_by(|later, first| {
            let repeated = (later.row, later.column) == (first.row, first.column);
            first.value += if repeated { later.value } else { 0.0 };
            repeated
        });
        let (mut rows, mut rest) = (Rows::default(), &entries[..]);
        for row in 0..size {
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|entry| entry.row == row).count());
            let diagonal = own.iter().find(|entry| entry.column == row);
            let diagonal = diagonal.map_or(0.0, |entry| entry.value);
            if diagonal <= 0.0 {
                let cause = format!("entry ({0}, {0}) on its diagonal is {diagonal}", row + 1);
                return Err(IrregularError::NotPositiveDefinite(cause));
            }
            let others = own.iter().filter(|entry| entry.column != row && entry.value != 0.0);
            rows.push(diagonal, others.map(|entry| (entry.column.into(), entry.value)));
        }
        let matrix = Self(rows);
        matrix.check_pairs()?;
        matrix.check_curvature()?;
        Ok(matrix)
    }

    /// The number of rows.
    pub fn size(&self) -> u64 {
        self.0.diagonal.len() as u64
    }

    /// All rows, each by ascending column.
    pub fn rows(&self) -> &Rows {
        &self.0
    }

    fn check_pairs(&self) -> Result<(), IrregularError> {
        let Rows { diagonal, columns, values, .. } = &self.0;
        let mut too_large = None;
        for row in 0..diagonal.len() {
            for place in self.0.places(row..row + 1) {
                let (column, value) = (columns[place] as usize, values[place]);
                let across = self.0.places(column..column + 1);
                let found = columns[across.clone()].binary_search(&(row as u64));
                let mirrored = found.map_or(0.0, |index| values[across.start + index]);
                let bound = diagonal[row].sqrt() * diagonal[column].sqrt();
                let (row, column) = (row as u64 + 1, column as u64 + 1);
                if (value - mirrored).abs() > ASYMMETRY * bound {
                    let [value, mirrored] = [value, mirrored].map(|value| value.to_string());
                    return Err(IrregularError::NotSymmetric { row, column, value, mirrored });
                }
                too_large = too_large.or((value.abs() >= bound).then_some((row, column)));
            }
        }
        too_large.map_or(Ok(()), |(row, column)| {
            Err(IrregularError::NotPositiveDefinite(format!(
                "entry ({row}, {column}) squared is at least the product of the diagonal entries \
                 of rows {row} and {column}"
            )))
        })
    }

    /// Runs conjugate gradients on a random right-hand side, with the diagonal as preconditioner. It
    /// cannot converge on an indefinite matrix without meeting a direction that proves it so.
    fn check_curvature(&self) -> Result<(), IrregularError> {
        let (rows, size) = (&self.0, self.0.diagonal.len());
        let mut residual: Vec<f64> =
            (0..size).map(|row| centred([row as u64]) * rows.diagonal[row].sqrt()).collect();
        let (mut direction, mut product) = (vec![0.0; size], vec![0.0; size]);
        let mut before = f64::INFINITY;
        for iteration in 1..=(CURVATURE_BUDGET / (rows.columns.len() + 4 * size)).min(4 * size) {
            let norm: f64 =
                (0..size).map(|row| residual[row] / rows.diagonal[row] * residual[row]).sum();
            if norm < 1e-16 {
                break;
            }
            for (row, direction) in direction.iter_mut().enumerate() {
                *direction = residual[row] / rows.diagonal[row] + norm / before * *direction;
            }
            let (mut curvature, mut scale) = (0.0, 0.0);
            for (row, product) in product.iter_mut().enumerate() {
                let own = direction[row];
                *product = rows.times(row, own, |place| direction[rows.columns[place] as usize]);
                curvature += own * *product;
                scale += own * rows.diagonal[row] * own;
            }
            if curvature <= 8.0 * f64::EPSILON * scale {
                return Err(IrregularError::NotPositiveDefinite(format!(
                    "iteration {iteration} finds a vector x whose x'Ax is negative, or zero to rounding"
                )));
            }
            let step = norm / curvature;
            residual.iter_mut().zip(&product).for_each(|(left, product)| *left -= step * product);
            before = norm;
        }
        Ok(())
    }
}
