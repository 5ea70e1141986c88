//! The report of `advise`.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use halocast_plan::choices::{Choices, Discovery, Placement};
use halocast_plan::particles::course::Course;
use halocast_sim::advice::{Advice, Candidate, Dropped, Way};
use halocast_sim::migration::rebalancing::Rebalance;
use serde::Serialize;

use super::{WithJob, assumptions, bottleneck, method, particles, table};
use crate::case::Case;

#[derive(Serialize)]
struct Fields<'a> {
    candidates: Vec<WithJob<'a, Row<'a>>>,
    too_close_to_call: bool,
    default: &'a Way,
    dropped: &'a [Dropped],
    #[serde(skip_serializing_if = "Option::is_none")]
    rebalancing: Option<&'a Rebalance>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    candidate: &'a Candidate,
    #[serde(flatten)]
    course: Option<&'a Course>,
}

/// A long table keeps its first rows, the default, and the fastest row of each algorithm and buffers
/// and of each discovery.
const FIRST_ROWS: usize = 8;

fn describe(way: &Way) -> String {
    method(way.choices, way.discovery, &way.placement)
}

fn shown(Advice { candidates, default, .. }: &Advice) -> Vec<&Candidate> {
    let (mut seen, mut discoveries) = (HashSet::new(), HashSet::new());
    let mut keep = |place: usize, Way { choices, discovery, .. }: &Way| {
        seen.insert((choices.algorithm, choices.buffers)) | discoveries.insert(*discovery)
            || place < FIRST_ROWS
            || candidates.len() <= 2 * FIRST_ROWS
    };
    let rows = candidates.iter().enumerate();
    rows.filter(|(place, row)| keep(*place, &row.way) || row.way == *default)
        .map(|(_, row)| row)
        .collect()
}

/// What gains are measured against: the usual default, unless that was ruled out.
fn baseline(case: &Case, Way { choices, discovery, placement }: &Way) -> &'static str {
    let algorithm = case.workload.outline().algorithms()[0];
    let usual = Choices { algorithm, buffers: choices.buffers, ..Choices::default() };
    if *choices == usual && *placement == Placement::default().to_string() {
        discovery.map_or(
            "default",
            |one| if one == Discovery::Rma { "IPPL default" } else { "baseline" },
        )
    } else {
        "baseline"
    }
}

fn verdict(case: &Case, Advice { candidates, default, .. }: &Advice) -> String {
    let Candidate { way, prediction, gain, .. } = &candidates[0];
    let (fastest, seconds, baseline, usual) =
        (describe(way), prediction.seconds, baseline(case, default), describe(default));
    let rivals: Vec<_> =
        candidates.iter().filter(|candidate| candidate.too_close_to_call).collect();
    if rivals.iter().any(|rival| rival.way == *default) {
        return format!(
            "Keep the {baseline}: {usual}.\nThe fastest row is {gain:.2}x as fast, which is too close to call."
        );
    }
    let comparison = match way == default {
        true => format!("That is the {baseline}."),
        false => format!("That is {gain:.2}x as fast as the {baseline} ({usual})."),
    };
    let doubt =
        if rivals.is_empty() { "" } else { "\nRows marked ~ are too close to call against it." };
    format!("Fastest: {fastest}, at {seconds}.\n{comparison}{doubt}")
}

/// The columns that follow those of a way.
pub(super) const RESULT_TITLES: [&str; 5] = [">time", ">80% interval", ">gain", "limited by", ""];

pub(super) fn result_cells<W>(candidate: &Candidate<W>, note: Option<&str>) -> [String; 5] {
    let Candidate { prediction, gain, too_close_to_call, .. } = candidate;
    let notes: Vec<&str> = too_close_to_call.then_some("~").into_iter().chain(note).collect();
    [
        prediction.seconds.to_string(),
        format!("{} to {}", prediction.low, prediction.high),
        format!("{gain:.*}x", (1.0 - gain.log10().floor()).clamp(2.0, 12.0) as usize),
        bottleneck(prediction),
        notes.join(" "),
    ]
}

/// The ranking, and what to make of it.
pub fn write(
    case: &Case,
    advice: &Advice,
    rebalancing: Option<&Rebalance>,
    json: bool,
) -> Result<String> {
    let Advice { candidates, default, dropped } = advice;
    if json {
        let row = |candidate| case.with_job(Row { candidate, course: case.course() });
        let candidates = candidates.iter().map(row).collect();
        let fields = Fields {
            candidates,
            too_close_to_call: advice
                .candidates
                .iter()
                .any(|candidate| candidate.too_close_to_call),
            default,
            dropped,
            rebalancing,
        };
        return Ok(serde_json::to_string_pretty(&fields)?);
    }
    let row = |candidate: &Candidate| {
        let Way { choices: Choices { algorithm, calls, buffers }, discovery, placement } =
            &candidate.way;
        let note = (candidate.way == *default).then(|| baseline(case, default));
        let way =
            [algorithm.to_string(), calls.to_string(), buffers.to_string(), placement.clone()];
        discovery
            .iter()
            .map(Discovery::to_string)
            .chain(way)
            .chain(result_cells(candidate, note))
            .collect()
    };
    let titles =
        [&["discovery", "algorithm", "calls", "buffers", "placement"], &RESULT_TITLES[..]].concat();
    let rows = shown(advice);
    let mut ranking =
        table(&titles[usize::from(default.discovery.is_none())..], rows.iter().copied().map(row));
    if rows.len() < candidates.len() {
        ranking += &format!("\n  and {} more with --json", candidates.len() - rows.len());
    }
    let mut parts = vec![case.heading(), ranking, verdict(case, advice)];
    if let Some((course, advice)) = case.course().zip(rebalancing) {
        parts.extend([particles::movement(course), particles::rebalancing(course, advice)]);
    }
    if !dropped.is_empty() {
        // A reason seldom depends on the placement.
        let line = |Dropped { way: Way { choices, .. }, reason }: &Dropped| {
            format!("\n  {} with {} buffers: {reason}", choices.algorithm, choices.buffers)
        };
        let lines: BTreeSet<String> = dropped.iter().map(line).collect();
        parts.push(format!("Left out:{}", String::from_iter(lines)));
    }
    parts.extend(assumptions(&candidates[0].prediction));
    Ok(parts.join("\n\n"))
}
