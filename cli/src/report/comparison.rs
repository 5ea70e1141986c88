//! The report of a `run` with many measurements.

use std::collections::BTreeSet;

use anyhow::Result;
use halocast_plan::choices::Choices;
use halocast_traces::job::{Job, JobOptions};
use serde::Serialize;

use super::run::{Measurement, place};
use super::{counted, table};

#[derive(Serialize)]
struct Fields<Row> {
    rows: Vec<Row>,
    verified: bool,
}

/// A table for each size and order, and then why anything was left out.
pub fn write(measurements: &[Measurement<'_>], library: &str, json: bool) -> Result<String> {
    let ran = measurements.iter();
    let ran = ran.filter_map(|one| Some((one.case, one.row.result.as_ref().ok()?)));
    if json {
        let rows = measurements.iter().map(|one| one.fields(library)).collect();
        let verified = ran.clone().all(|(_, measured)| measured.verified);
        return Ok(serde_json::to_string_pretty(&Fields { rows, verified })?);
    }
    let mut parts = Vec::new();
    let widest = ran.rev().max_by_key(|(_, measured)| (measured.ranks, measured.gpu.is_some()));
    if let Some((case, measured)) = widest {
        let place = place(case, measured, library);
        parts.push(format!("{place}, {} placement", case.placement));
    }
    let predicts = measurements.iter().any(|one| one.prediction.is_some());
    for problem in measurements.chunk_by(share_a_table) {
        let case = problem[0].case;
        let rows: Vec<_> = (problem.iter().filter_map(|one| cells(one, predicts))).collect();
        let Some(first) = rows.first() else { continue };
        let titles: Vec<_> = first.iter().map(|(title, _)| *title).collect();
        let texts = |row: Vec<(_, String)>| row.into_iter().map(|(_, text)| text).collect();
        let points = case.point_counts();
        let table = table(&titles, rows.into_iter().map(texts));
        let (ranks, nodes) = (case.layout.ranks().into(), case.layout.nodes().into());
        let own_layout = match widest.is_some_and(|(other, _)| other.layout != case.layout) {
            true => format!(
                "\n{} on {}, {} placement",
                counted(ranks, "rank"),
                counted(nodes, "node"),
                case.placement
            ),
            false => String::new(),
        };
        parts.push(format!("{}{own_layout}{points}\n\n{table}", case.title));
    }
    let notes: BTreeSet<String> = measurements.iter().filter_map(note).collect();
    parts.push(Vec::from_iter(notes).join("\n"));
    Ok(parts.join("\n\n"))
}

/// Jobs that differ only in their discovery have one table.
fn share_a_table(one: &Measurement<'_>, other: &Measurement<'_>) -> bool {
    let without_discovery = |job: &Job| JobOptions { discovery: None, ..job.options.clone() };
    one.row.problem == other.row.problem
        || one.case.discovery().is_some()
            && one.job.workload == other.job.workload
            && without_discovery(one.job) == without_discovery(other.job)
}

/// The title and the text of each column, unless the row was skipped.
fn cells(measurement: &Measurement<'_>, predicts: bool) -> Option<Vec<(&'static str, String)>> {
    let row = &measurement.row;
    let measured = row.result.as_ref().ok()?;
    let trial = if row.by_trial { "trial: " } else { "" };
    let mut cells = Vec::from_iter(row.operation.map(|one| ("operation", one.to_string())));
    cells.extend(measurement.case.discovery().map(|one| ("discovery", one.to_string())));
    cells.extend([
        ("buffers", row.choices.buffers.to_string()),
        ("algorithm", format!("{trial}{}", row.choices.algorithm)),
        ("calls", row.choices.calls.to_string()),
        (">set-up", measured.setup_seconds.to_string()),
        (">time", measured.seconds.to_string()),
    ]);
    if predicts {
        let prediction = measurement.prediction.iter().flatten().next();
        let seconds = prediction.map(|prediction| prediction.seconds.to_string());
        cells.push((">predicted", seconds.unwrap_or("-".into())));
    }
    if let Some(speed) = measurement.speed() {
        let (all, each) = (speed.dofs_per_second, speed.dofs_per_second_per_rank);
        cells.extend([(">DOFs/s", format!("{all:.2e}")), (">per rank", format!("{each:.2e}"))]);
    }
    if let Some([items, messages]) = measurement.item_rates() {
        cells.extend([
            (">items/s", format!("{items:.2e}")),
            (">messages/s", format!("{messages:.2e}")),
        ]);
    }
    let check = if measured.verified { "ok" } else { "WRONG" };
    cells.push(("check", check.into()));
    Some(cells)
}

fn note(measurement: &Measurement<'_>) -> Option<String> {
    let Choices { buffers, .. } = measurement.row.choices;
    match &measurement.row.result {
        Err(reason) => Some(format!("Skipped with {buffers} buffers: {reason}")),
        Ok(_) => (measurement.not_predicted()).map(|reason| format!("Not predicted: {reason}")),
    }
}
