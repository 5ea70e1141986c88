//! What the verdicts add up to.

use std::collections::BTreeMap;

use crate::data::Row;
use crate::program::Verdict;

pub type Scored<'a> = (&'a Row, Verdict);

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

pub fn error(verdict: &Verdict) -> f64 {
    verdict.predicted / verdict.measured - 1.0
}

pub fn median_error<'a>(rows: impl IntoIterator<Item = &'a Scored<'a>>) -> Option<f64> {
    median(rows.into_iter().map(|(_, verdict)| error(verdict).abs()))
}

/// One piece of work that was measured in several ways.
pub struct Choice<'a> {
    pub case: &'a str,
    pub advised: &'a str,
    pub best: &'a str,
    /// The advised way's measured time over the best, less 1.
    pub loss: f64,
}

pub fn choices<'a>(rows: impl IntoIterator<Item = &'a Scored<'a>>) -> Vec<Choice<'a>> {
    let mut cases: BTreeMap<&str, BTreeMap<&str, Vec<Verdict>>> = BTreeMap::new();
    for (row, verdict) in rows {
        cases.entry(&row.case).or_default().entry(&row.way).or_default().push(*verdict);
    }
    let choice = |(case, ways): (&'a str, BTreeMap<&'a str, Vec<Verdict>>)| {
        let time = |way: &str, of: fn(&Verdict) -> f64| {
            median(ways[way].iter().map(of)).unwrap_or(f64::NAN)
        };
        let fastest = |of| {
            ways.keys().copied().min_by(|one, other| time(one, of).total_cmp(&time(other, of)))
        };
        let (advised, best) = (fastest(|one| one.predicted)?, fastest(|one| one.measured)?);
        let loss = time(advised, |one| one.measured) / time(best, |one| one.measured) - 1.0;
        (ways.len() > 1).then_some(Choice { case, advised, best, loss })
    };
    cases.into_iter().filter_map(choice).collect()
}
