//! Square matrices with a row for each of a machine's few dozen values.

use std::ops::{Index, IndexMut};

/// A pivot below this share of its diagonal entry is rounding.
const LEAST_PIVOT: f64 = 1e-10;

#[derive(Clone, Debug)]
pub(crate) struct Matrix {
    pub(crate) size: usize,
    cells: Vec<f64>,
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        &self.cells[row * self.size + column]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f64 {
        &mut self.cells[row * self.size + column]
    }
}

impl Matrix {
    pub(crate) fn from_fn(size: usize, cell: impl Fn(usize, usize) -> f64) -> Self {
        Self { size, cells: (0..size * size).map(|at| cell(at / size, at % size)).collect() }
    }

    pub(crate) fn zero(size: usize) -> Self {
        Self { size, cells: vec![0.0; size * size] }
    }

    pub(crate) fn row(&self, row: usize) -> &[f64] {
        &self.cells[row * self.size..][..self.size]
    }

    pub(crate) fn transposed(&self) -> Self {
        Self::from_fn(self.size, |row, column| self[(column, row)])
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        let columns = other.transposed();
        Self::from_fn(self.size, |row, column| dot(self.row(row), columns.row(column)))
    }

    pub(crate) fn apply(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.size).map(|row| dot(self.row(row), vector)).collect()
    }

    /// The lower triangle `L` of this symmetric matrix `L Lᵀ`. Where the matrix is not positive, as an
    /// edited file can make it, a row is shortened to its diagonal entry.
    pub(crate) fn cholesky(&self) -> Self {
        let mut lower = Self::zero(self.size);
        for row in 0..self.size {
            for column in 0..row {
                let known = dot(&lower.row(row)[..column], lower.row(column));
                lower[(row, column)] = (self[(row, column)] - known) / lower[(column, column)];
            }
            let (whole, known) = (self[(row, row)], dot(lower.row(row), lower.row(row)));
            if known > whole {
                (0..row).for_each(|column| lower[(row, column)] *= (whole / known).sqrt());
            }
            lower[(row, row)] = (whole - known).max(LEAST_PIVOT * whole).sqrt();
        }
        lower
    }

    /// Solves `L x = right` for this lower triangle.
    fn forward(&self, mut right: Vec<f64>) -> Vec<f64> {
        for row in 0..self.size {
            right[row] = (right[row] - dot(&right[..row], self.row(row))) / self[(row, row)];
        }
        right
    }

    /// Solves `L Lᵀ x = right` for this lower triangle.
    pub(crate) fn solve(&self, right: Vec<f64>) -> Vec<f64> {
        let mut result = self.forward(right);
        for row in (0..self.size).rev() {
            result[row] /= self[(row, row)];
            for above in 0..row {
                result[above] -= self[(row, above)] * result[row];
            }
        }
        result
    }

    /// The inverse of this lower triangle.
    pub(crate) fn lower_inverse(&self) -> Self {
        let unit = |one: usize| (0..self.size).map(|at| f64::from(u8::from(at == one))).collect();
        let columns: Vec<_> = (0..self.size).map(|column| self.forward(unit(column))).collect();
        Self::from_fn(self.size, |row, column| columns[column][row])
    }

    /// The eigenvalues of this symmetric matrix, and its eigenvectors as columns, by Jacobi's rotations.
    pub(crate) fn eigen(mut self) -> (Vec<f64>, Self) {
        let size = self.size;
        let mut vectors = Self::from_fn(size, |row, column| f64::from(u8::from(row == column)));
        for _ in 0..50 {
            let mut rotated = false;
            for (p, q) in (0..size).flat_map(|q| (0..q).map(move |p| (p, q))) {
                if self[(p, q)].abs() <= 1e-13 * (1.0 + (self[(p, p)] * self[(q, q)]).abs().sqrt())
                {
                    continue;
                }
                rotated = true;
                let angle = 0.5 * (2.0 * self[(p, q)] / (self[(q, q)] - self[(p, p)])).atan();
                let (sine, cosine) = angle.sin_cos();
                let rotate = |matrix: &mut Self, one, other| {
                    let (a, b) = (matrix[one], matrix[other]);
                    (matrix[one], matrix[other]) = (cosine * a - sine * b, sine * a + cosine * b);
                };
                for k in 0..size {
                    rotate(&mut self, (k, p), (k, q));
                    rotate(&mut vectors, (k, p), (k, q));
                }
                (0..size).for_each(|k| rotate(&mut self, (p, k), (q, k)));
            }
            if !rotated {
                break;
            }
        }
        ((0..size).map(|index| self[(index, index)]).collect(), vectors)
    }
}

/// Over the length of the shorter.
pub(crate) fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Second differences, whose eigenvalues are 2 - 2 cos(k pi / (n + 1)).
    fn differences() -> Matrix {
        Matrix::from_fn(5, |row, column| [2.0, -1.0, 0.0, 0.0, 0.0][row.abs_diff(column)])
    }

    #[test]
    fn a_parabola_has_constant_second_differences() {
        let solved = differences().cholesky().solve(vec![2.0; 5]);
        for (found, expected) in solved.iter().zip([5.0, 8.0, 9.0, 8.0, 5.0]) {
            assert!((found - expected).abs() < 1e-12, "{solved:?}");
        }
    }

    #[test]
    fn eigenvalues_are_those_of_the_formula() {
        let (mut values, vectors) = differences().eigen();
        let scaled = Matrix::from_fn(5, |row, column| vectors[(row, column)] * values[column]);
        let rebuilt = scaled.times(&vectors.transposed());
        assert!(rebuilt.cells.iter().zip(&differences().cells).all(|(a, b)| (a - b).abs() < 1e-10));
        values.sort_by(f64::total_cmp);
        for (value, k) in values.iter().zip(1..) {
            let expected = 2.0 - 2.0 * (f64::from(k) * std::f64::consts::PI / 6.0).cos();
            assert!((value - expected).abs() < 1e-10, "{values:?}");
        }
    }
}
