//! Writes what a fit found into the machine.

use std::hash::BuildHasher;

use halocast_models::{Basis, Correlated, Coverage, Entry, FitRecord};
use rustc_hash::FxBuildHasher;

use super::objective::Objective;
use super::parameters::{correlation, rounded};
use super::posterior::Posterior;
use super::search::Search;
use crate::experiment::Observation;
use crate::interval::NORMAL_90;
use crate::validation::quantile;

/// The scatter of all rows counts as this many in that of one kind, which may have few.
const BORROWED_ROWS: f64 = 6.0;

/// No value is taken to be known better than this.
const LEAST_SPREAD: f64 = 1.001;

/// The same for the same times in any order.
pub(super) fn fingerprint(observations: &[Observation]) -> String {
    let hashes = observations
        .iter()
        .map(|row| FxBuildHasher.hash_one(rounded(row.seconds.0, 6).to_string()));
    format!("{:016x}", hashes.fold(0, u64::wrapping_add))
}

/// Each parameter's entry after the fit.
pub(super) fn entries(best: &Objective<'_>, posterior: &Posterior) -> Vec<Entry> {
    let entry = |(value, parameter): (usize, &super::parameters::Parameter)| {
        let spread = (NORMAL_90 * posterior.deviation(value)).exp();
        let is_narrowed =
            posterior.seen[value] && spread.ln() < 0.999 * parameter.entry.spread.ln();
        if !is_narrowed && best.at[value] == 0.0 {
            return parameter.entry.clone();
        }
        Entry {
            basis: Some(Basis::Fitted),
            spread: rounded(spread, 6).clamp(LEAST_SPREAD, 1000.0),
            source: None,
            ..parameter.slowed(best.at[value])
        }
    };
    best.parameters.list.iter().enumerate().map(entry).collect()
}

/// The machine's record after the fit. What it has from earlier fits stays, unless the rows outdate it.
pub(super) fn record(
    search: &Search<'_>,
    best: &Objective<'_>,
    posterior: &Posterior,
    fingerprint: String,
) -> FitRecord {
    let (mut record, parameters) =
        (search.machine.fit.clone().unwrap_or_default(), search.parameters);
    if record.fingerprint != fingerprint {
        coverage(search, best).into_iter().for_each(|new| include(&mut record.measured, new));
    }
    for (value, parameter) in parameters.list.iter().enumerate() {
        let (key, has_moved) = (&parameter.entry.key, best.at[value] != 0.0);
        if has_moved {
            record.slowest.remove(key);
        }
        if let Some(slowdown) = posterior.slowest[value] {
            record.slowest.entry(key.clone()).or_insert(parameter.value(slowdown));
        }
        if let Some(ceiling) = parameter.ceiling.filter(|_| has_moved || posterior.seen[value]) {
            record.fastest.insert(key.clone(), ceiling);
        }
    }
    let between =
        |one, other| (correlation(&posterior.covariance, one, other) * 1e6).round() / 1e6 + 0.0;
    let values = 0..parameters.list.len();
    let is_correlated =
        |&one: &usize| values.clone().any(|other| other != one && between(one, other).abs() > 0.01);
    let correlated: Vec<usize> = values.clone().filter(is_correlated).collect();
    let row = |(above, &one): (usize, &usize)| Correlated {
        key: parameters.list[one].entry.key.clone(),
        with: correlated[..above].iter().map(|&other| between(one, other)).collect(),
    };
    let overlap = rounded((-best.at[parameters.overlap()]).exp(), 3);
    FitRecord {
        correlated: correlated.iter().enumerate().map(row).collect(),
        pingpong_overlap: (overlap > 1.0).then_some(overlap),
        fingerprint,
        ..record
    }
}

fn coverage(search: &Search<'_>, best: &Objective<'_>) -> Vec<Coverage> {
    let predictions = best.traces.iter().zip(best.predictions(&best.at));
    let rows: Vec<_> = predictions
        .flat_map(|(trace, predicted)| {
            let traits = search.experiments[trace.experiment].traits;
            trace.rows.iter().map(move |row| (traits, (predicted - row.seconds.0.ln()).abs()))
        })
        .collect();
    // The residuals of a fit to few rows are smaller than those of new ones will be.
    let overall =
        quantile(rows.iter().map(|row| row.1), 0.8).max(NORMAL_90 * search.noise.deviation);
    let kind = |(traits, _): &(crate::coverage::Traits, f64)| {
        (traits.workload, traits.on_gpu, traits.nodes)
    };
    let kinds = rows.chunk_by(|one, other| kind(one) == kind(other)).map(|rows| {
        let (count, (workload, on_gpu, nodes)) = (rows.len() as f64, kind(&rows[0]));
        let own = quantile(rows.iter().map(|row| row.1), 0.8);
        let noise = ((count * own + BORROWED_ROWS * overall) / (count + BORROWED_ROWS)).exp();
        Coverage {
            workload: workload.to_owned(),
            on_gpu,
            nodes,
            ranks_per_node: range(rows.iter().map(|row| row.0.ranks_per_node)),
            bytes: range(rows.iter().map(|row| row.0.bytes)),
            noise: rounded(noise, 4).min(1000.0),
        }
    });
    kinds.collect()
}

fn range<T: Ord + Default>(values: impl Iterator<Item = T> + Clone) -> [T; 2] {
    [values.clone().min(), values.max()].map(Option::unwrap_or_default)
}

fn include(measured: &mut Vec<Coverage>, new: Coverage) {
    let is_same = |old: &&mut Coverage| {
        (&old.workload, old.on_gpu, old.nodes) == (&new.workload, new.on_gpu, new.nodes)
    };
    let Some(old) = measured.iter_mut().find(is_same) else {
        return measured.push(new);
    };
    old.ranks_per_node = range(old.ranks_per_node.into_iter().chain(new.ranks_per_node));
    old.bytes = range(old.bytes.into_iter().chain(new.bytes));
    old.noise = rounded((old.noise * new.noise).sqrt(), 4);
}
