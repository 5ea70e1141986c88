//! The table `[fit]`, to and from text.

use serde::Deserialize;

use super::write::quoted;
use super::{Document, Section};
use crate::{Correlated, Coverage, FitRecord, MachineError};

const FIX: &str = "halocast fit writes [fit]; remove the whole table, or fit again";

/// Far more values than a machine has.
const MAX_CORRELATED: usize = 500;

#[derive(Deserialize)]
struct File {
    fit: FitRecord,
}

pub(super) fn read(document: Document<'_>, root: &Section<'_>) -> Result<FitRecord, MachineError> {
    let File { fit } = toml::from_str(document.text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        document.error(offset, format!("{}; {FIX}", error.message().trim()))
    })?;
    let is_range = |one: &Coverage| {
        let ([fewest, most], [least, greatest]) = (one.ranks_per_node, one.bytes);
        one.nodes > 0 && fewest <= most && least <= greatest && (1.0..=1e3).contains(&one.noise)
    };
    let is_row = |(index, row): (usize, &Correlated)| {
        let in_range = row.with.iter().all(|one| one.abs() <= 1.0);
        index < MAX_CORRELATED && row.with.len() == index && in_range
    };
    let is_bound = |bound: &f64| bound.is_finite() && *bound > 0.0;
    let checks = [
        ("fit.measured", fit.measured.iter().all(is_range)),
        ("fit.correlated", fit.correlated.iter().enumerate().all(is_row)),
        ("fit.slowest", fit.slowest.values().all(is_bound)),
        ("fit.fastest", fit.fastest.values().all(is_bound)),
        ("fit.pingpong_overlap", fit.pingpong_overlap.is_none_or(|one| (1.0..=2.0).contains(&one))),
    ];
    match checks.iter().find(|(_, holds)| !holds) {
        Some((key, _)) => {
            Err(root.error(key, &format!("a number is missing or out of range; {FIX}")))
        }
        None => Ok(fit),
    }
}

pub(super) fn write(record: &FitRecord) -> String {
    let mut text =
        "\n# What halocast fit learned beside the values. Intervals rest on it.\n[fit]\n"
            .to_owned();
    text += &format!("fingerprint = {}\n", quoted(&record.fingerprint));
    if let Some(overlap) = record.pingpong_overlap {
        text += &format!("pingpong_overlap = {overlap:?}\n");
    }
    text += "measured = [\n";
    for Coverage { workload, on_gpu, nodes, ranks_per_node, bytes, noise } in &record.measured {
        text += &format!(
            "  {{ workload = {}, on_gpu = {on_gpu}, nodes = {nodes}, \
             ranks_per_node = {ranks_per_node:?}, bytes = {bytes:?}, noise = {noise:?} }},\n",
            quoted(workload)
        );
    }
    text += "]\ncorrelated = [\n";
    for Correlated { key, with } in &record.correlated {
        text += &format!("  {{ key = {}, with = {with:?} }},\n", quoted(key));
    }
    text += "]\n";
    for (name, bounds) in [("slowest", &record.slowest), ("fastest", &record.fastest)] {
        if !bounds.is_empty() {
            text += &format!("\n[fit.{name}]\n");
        }
        text.extend(bounds.iter().map(|(key, bound)| format!("{} = {bound:e}\n", quoted(key))));
    }
    text
}
