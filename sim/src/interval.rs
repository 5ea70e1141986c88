//! How far a prediction moves when the machine's values are not what its file says.
//!
//! Every value gets a log-normal error of its stated spread, and the critical path is repriced for each
//! of a fixed set of draws. A value's draws depend only on its key, so two predictions for one machine
//! can be compared draw by draw.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use halocast_models::Entry;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rustc_hash::FxBuildHasher;

use crate::cause::Cost;
use crate::critical_path::Charges;
use crate::wires::later;

const DRAWS: usize = 1000;

/// The 90th percentile of the standard normal distribution.
const NORMAL_90: f64 = 1.281_551_565_544_600_4;

/// The factor by which each draw multiplies a cost that rests on `values`.
fn factors(values: &[Entry]) -> Vec<f64> {
    let mut factors = vec![1.0; DRAWS];
    for value in values.iter().filter(|value| value.spread > 1.0) {
        let mut random = ChaCha8Rng::seed_from_u64(FxBuildHasher.hash_one(&value.key));
        let sigma = value.spread.ln() / NORMAL_90;
        for pair in factors.chunks_exact_mut(2) {
            let factor = (sigma * random.sample::<f64, _>(StandardNormal)).exp();
            pair[0] *= factor;
            pair[1] /= factor;
        }
    }
    factors
}

/// The time in each draw, for a prediction of `seconds`.
pub(crate) fn draws(
    seconds: f64,
    charges: &Charges,
    rests_on: impl Fn(Cost) -> Vec<Entry>,
) -> Vec<f64> {
    let contenders = charges.transfers.iter().flat_map(|transfer| &transfer.contenders);
    let mut by_cost = BTreeMap::new();
    for &cost in charges.fixed.keys().chain(contenders.map(|(cost, _)| cost)) {
        by_cost.entry(cost).or_insert_with(|| factors(&rests_on(cost)));
    }
    let mut draws = vec![seconds; DRAWS];
    let mut reprice = |time: f64, factors: &[f64]| {
        draws.iter_mut().zip(factors).for_each(|(draw, factor)| *draw += time * (factor - 1.0));
    };
    charges.fixed.iter().for_each(|(cost, &time)| reprice(time, &by_cost[cost]));
    for transfer in &charges.transfers {
        let bound = transfer.contenders.iter().fold(0.0, |bound, (_, busy)| later(bound, *busy));
        let mut factors = vec![0.0; DRAWS];
        for (cost, busy) in &transfer.contenders {
            for (most, factor) in factors.iter_mut().zip(&by_cost[cost]) {
                *most = later(*most, busy / bound * factor);
            }
        }
        reprice(transfer.seconds, &factors);
    }
    draws
}

/// The 10th and the 90th percentile of `draws`, widened to hold `seconds`.
pub(crate) fn interval(seconds: f64, draws: &[f64]) -> (f64, f64) {
    let mut sorted = draws.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    (sorted[DRAWS / 10].min(seconds), sorted[DRAWS - 1 - DRAWS / 10].max(seconds))
}
