//! The report of `advise`.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use halocast_sim::advice::{Advice, Candidate, Dropped, Way};
use serde::Serialize;

use super::{WithJob, assumptions, bottleneck, method, table};
use crate::case::Case;

#[derive(Serialize)]
struct Fields<'a> {
    candidates: Vec<WithJob<'a, &'a Candidate>>,
    too_close_to_call: bool,
    default: &'a Way,
    dropped: &'a [Dropped],
}

/// A long table keeps its first rows, the default, and the fastest row of each algorithm and buffers.
const FIRST_ROWS: usize = 8;

fn describe(way: &Way) -> String {
    method(way.choices, &way.placement)
}

fn shown(
    Advice {
        candidates,
        default,
        ..
    }: &Advice,
) -> Vec<&Candidate> {
    let mut seen = HashSet::new();
    let mut keep = |place: usize, Way { choices, .. }: &Way| {
        seen.insert((choices.algorithm, choices.buffers))
            || place < FIRST_ROWS
            || candidates.len() <= 2 * FIRST_ROWS
    };
    let rows = candidates.iter().enumerate();
    rows.filter(|(place, row)| keep(*place, &row.way) || row.way == *default)
        .map(|(_, row)| row)
        .collect()
}

fn verdict(
    Advice {
        candidates,
        default,
        ..
    }: &Advice,
) -> String {
    let Candidate {
        way,
        prediction,
        gain,
        ..
    } = &candidates[0];
    let rivals: Vec<_> = candidates
        .iter()
        .filter(|candidate| candidate.too_close_to_call)
        .collect();
    let mut lines = vec![format!(
        "Fastest: {}, at {}.",
        describe(way),
        prediction.seconds
    )];
    lines.push(match way == default {
        true => "That is the default.".to_owned(),
        false => format!(
            "That is {gain:.2}x as fast as the default ({}).",
            describe(default)
        ),
    });
    if rivals.iter().any(|rival| rival.way == *default) {
        lines.push(
            "The two are too close to call: keep the default unless a run shows a gain.".to_owned(),
        );
    } else if !rivals.is_empty() {
        lines.push(
            "Rows marked ~ are too close to call against it: only a run can decide.".to_owned(),
        );
    }
    lines.join("\n")
}

/// The ranking, and what to make of it.
pub fn write(case: &Case, advice: &Advice, json: bool) -> Result<String> {
    let Advice {
        candidates,
        default,
        dropped,
    } = advice;
    if json {
        let candidates = candidates
            .iter()
            .map(|candidate| case.with_job(candidate))
            .collect();
        let fields = Fields {
            candidates,
            too_close_to_call: advice
                .candidates
                .iter()
                .any(|candidate| candidate.too_close_to_call),
            default,
            dropped,
        };
        return Ok(serde_json::to_string_pretty(&fields)?);
    }
    let row = |Candidate {
                   way,
                   prediction,
                   gain,
                   too_close_to_call,
               }: &Candidate| {
        let notes = [(*too_close_to_call, "~"), (way == default, "default")];
        let notes: Vec<&str> = notes
            .iter()
            .filter(|note| note.0)
            .map(|note| note.1)
            .collect();
        vec![
            way.choices.algorithm.to_string(),
            way.choices.calls.to_string(),
            way.choices.buffers.to_string(),
            way.placement.clone(),
            prediction.seconds.to_string(),
            format!("{} to {}", prediction.low, prediction.high),
            if *gain < 0.095 {
                format!("{gain:.3}x")
            } else {
                format!("{gain:.2}x")
            },
            bottleneck(prediction),
            notes.join(" "),
        ]
    };
    let titles = [
        "algorithm",
        "calls",
        "buffers",
        "placement",
        ">time",
        ">80% interval",
        ">gain",
        "limited by",
        "",
    ];
    let rows = shown(advice);
    let mut ranking = table(&titles, rows.iter().copied().map(row));
    if rows.len() < candidates.len() {
        ranking += &format!("\n  and {} more with --json", candidates.len() - rows.len());
    }
    let mut parts = vec![case.heading(), ranking, verdict(advice)];
    if !dropped.is_empty() {
        // A reason seldom depends on the placement.
        let line = |Dropped {
                        way: Way { choices, .. },
                        reason,
                    }: &Dropped| {
            format!(
                "\n  {} with {} buffers: {reason}",
                choices.algorithm, choices.buffers
            )
        };
        let lines: BTreeSet<String> = dropped.iter().map(line).collect();
        parts.push(format!("Left out:{}", String::from_iter(lines)));
    }
    parts.extend(assumptions(&candidates[0].prediction));
    Ok(parts.join("\n\n"))
}
