//! How well the fitted values are known: alone, together, or only on one side.

use super::noise::Noise;
use super::objective::Objective;
use super::parameters::correlation;
use super::search::FINAL_SHARPNESS;
use crate::matrix::Matrix;

/// Rows narrow a direction only where they know it this many times better, in variance, than the machine
/// file does, and then replace that knowledge and do not add to it. The file may have it from the same rows.
const NEWS: f64 = 2.0;

/// A value whose logarithm has a smaller deviation is known by itself.
const WELL_KNOWN: f64 = 0.08;

/// The rise in loss at which the rows rule a slowdown out.
const RULED_OUT: f64 = 2.0;

pub(super) struct Posterior {
    pub(super) covariance: Matrix,
    /// Whether the rows depend on each value.
    pub(super) seen: Vec<bool>,
    /// For values that are known only to be fast enough, the greatest slowdown that the rows allow.
    pub(super) slowest: Vec<Option<f64>>,
    /// Sets of values of which the rows give a sum or a product, and not each.
    pub(super) together: Vec<Vec<usize>>,
}

impl Posterior {
    /// Rows that are not `new` narrow nothing.
    pub(super) fn new(best: &mut Objective<'_>, noise: Noise, new: bool) -> Self {
        let (count, root) = (
            best.parameters.count(),
            &if new { carried_root(best) } else { best.parameters.root.clone() },
        );
        best.sharpen(Some(FINAL_SHARPNESS));
        let seen = best.seen(&best.at, noise);
        let (information, _) = best.information(&best.at, noise);
        best.sharpen(None);
        let information = Matrix::from_fn(count, |one, other| {
            if seen[one] && seen[other] { information[(one, other)] } else { 0.0 }
        });
        let (gains, directions) = root.transposed().times(&information).times(root).eigen();
        let narrowing = |direction: usize| {
            if new && gains[direction] > NEWS { gains[direction].sqrt() } else { 1.0 }
        };
        let errors = root.times(&Matrix::from_fn(count, |row, column| {
            directions[(row, column)] / narrowing(column)
        }));
        let covariance = errors.times(&errors.transposed());
        let slowest = (0..count)
            .map(|value| slowest(best, noise, value, covariance[(value, value)].sqrt()))
            .collect();
        Self { together: together(&covariance, &seen), covariance, seen, slowest }
    }

    pub(super) fn deviation(&self, value: usize) -> f64 {
        self.covariance[(value, value)].sqrt()
    }
}

/// The root of the earlier covariance, at the fitted values. Errors that were fitted together add as times
/// do, so they keep their size in seconds; otherwise a sum that is known already would look like news.
fn carried_root(best: &Objective<'_>) -> Matrix {
    let parameters = best.parameters;
    let count = parameters.count();
    let scale = |value: usize| {
        let is_tied = |other: usize| other != value && parameters.correlation(value, other) != 0.0;
        if (0..count).any(is_tied) { (-best.at[value]).exp().clamp(0.5, 2.0) } else { 1.0 }
    };
    let scales: Vec<f64> = (0..count).map(scale).collect();
    Matrix::from_fn(count, |row, column| scales[row] * parameters.root[(row, column)])
}

/// How far `value` can slow down before it limits rows that show it does not.
fn slowest(best: &Objective<'_>, noise: Noise, value: usize, deviation: f64) -> Option<f64> {
    if deviation < WELL_KNOWN {
        return None;
    }
    let traces: Vec<_> =
        best.traces.iter().filter(|trace| trace.surrogate.is_contended(value)).collect();
    let loss = |slowdown: f64| -> f64 {
        let mut steps = best.steps_to(&best.at);
        steps[value] += slowdown;
        traces.iter().map(|trace| trace.loss(trace.surrogate.log_seconds(&steps), noise)).sum()
    };
    let (most, mut allowed, mut ruled_out) = (loss(0.0) + RULED_OUT, 0.0, 2.5 * deviation);
    if loss(ruled_out) < most {
        return None;
    }
    for _ in 0..8 {
        let middle = f64::midpoint(allowed, ruled_out);
        *(if loss(middle) < most { &mut allowed } else { &mut ruled_out }) = middle;
    }
    Some(best.at[value] + allowed)
}

fn together(covariance: &Matrix, seen: &[bool]) -> Vec<Vec<usize>> {
    let whitening = covariance.cholesky().lower_inverse();
    let precision = whitening.transposed().times(&whitening);
    // Such a value would be known far better if the others were.
    let is_tied = |&value: &usize| {
        let variance = covariance[(value, value)];
        seen[value] && variance.sqrt() > WELL_KNOWN && variance * precision[(value, value)] > 3.0
    };
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for value in (0..seen.len()).filter(is_tied) {
        let trades_with = |set: &Vec<usize>| {
            set.iter().any(|&other| correlation(&precision, value, other).abs() > 0.7)
        };
        let (joined, apart): (Vec<_>, Vec<_>) = sets.into_iter().partition(trades_with);
        let mut set = [joined.concat(), vec![value]].concat();
        set.sort_unstable();
        sets = apart;
        sets.push(set);
    }
    sets.retain(|set| set.len() > 1);
    sets.sort();
    sets
}
