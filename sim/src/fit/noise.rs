//! How far measurements scatter about the model, and what a residual therefore costs.
//!
//! A residual is the logarithm of the predicted time over the measured one.

use crate::experiment::Observation;
use crate::validation::quantile;

/// The degrees of freedom of Student's t. Beyond a few deviations, a residual pulls less the further it is.
const FREEDOM: f64 = 4.0;

/// The deviation that is expected before any measurement, and the rows that this expectation is worth.
const USUAL_DEVIATION: f64 = 0.05;
const USUAL_ROWS: f64 = 3.0;

/// The deviation of a normal distribution over the median of its sizes.
const PER_MEDIAN: f64 = 1.4826;

/// What `deviations` cost under Student's t, and the weight of their square in a least-squares step.
pub(super) fn student(deviations: f64) -> (f64, f64) {
    let square = deviations * deviations;
    ((FREEDOM + 1.0) / 2.0 * (square / FREEDOM).ln_1p(), (FREEDOM + 1.0) / (FREEDOM + square))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Noise {
    pub(super) deviation: f64,
    /// What one row is worth, where neighbouring rows err alike.
    pub(super) worth: f64,
    /// Whether far residuals pull as hard as near ones. That has one minimum, however far off the start is.
    pub(super) is_convex: bool,
}

impl Noise {
    pub(super) const AT_FIRST: Self =
        Self { deviation: USUAL_DEVIATION, worth: 1.0, is_convex: true };

    /// From `residuals` in an order that puts like jobs together, of which a fit has used up `fitted`.
    pub(super) fn of(residuals: &[f64], fitted: f64) -> Self {
        let rows = residuals.len() as f64;
        let scatter = PER_MEDIAN * quantile(residuals.iter().map(|residual| residual.abs()), 0.5);
        let squares = USUAL_ROWS * USUAL_DEVIATION.powi(2) + rows * scatter.powi(2);
        let deviation = (squares / (USUAL_ROWS + (rows - fitted).max(0.0))).sqrt();

        let clipped: Vec<f64> =
            residuals.iter().map(|one| one.clamp(-2.0 * deviation, 2.0 * deviation)).collect();
        let products: f64 = clipped.windows(2).map(|pair| pair[0] * pair[1]).sum();
        let squares: f64 = clipped.iter().map(|one| one * one).sum::<f64>() + deviation.powi(2);
        // Less what chance alone gives. A series with this lag-one correlation has the worth below.
        let alike = (products / squares - 2.0 / rows.sqrt()).clamp(0.0, 0.95);
        Self { deviation, worth: (1.0 - alike) / (1.0 + alike), is_convex: false }
    }

    /// The deviation of one row. A row whose repeats differ counts for less.
    pub(super) fn deviation_of(self, row: &Observation) -> f64 {
        row.spread
            .map_or(self.deviation, |spread| self.deviation.hypot((spread.ln() / 4.0).min(0.3)))
    }

    /// What `residual` costs in `row`, and the weight of its square in a least-squares step.
    pub(super) fn cost(self, row: &Observation, residual: f64) -> (f64, f64) {
        let deviation = self.deviation_of(row);
        let (cost, weight) = match self.is_convex {
            true => {
                let length = (1.0 + (residual / deviation).powi(2)).sqrt();
                (length - 1.0, length.recip())
            }
            false => student(residual / deviation),
        };
        (self.worth * cost, self.worth * weight / deviation.powi(2))
    }
}
