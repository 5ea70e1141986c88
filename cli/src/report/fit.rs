//! The report of `fit`.

use std::path::Path;

use anyhow::Result;
use halocast_models::{Entry, Number, Unit};
use halocast_plan::units::{Rate, Seconds};
use halocast_sim::fit::{Finding, Fit, Knowledge, NextRun};
use halocast_sim::validation::quantile;
use serde_json::{Value, json};

use super::{counted, grouped, table};
use crate::measured::Measured;

/// The outliers that the text lists. The JSON has them all.
const LISTED_ROWS: usize = 8;

/// The values that were fitted, those that could not be, the outliers, and what to run next.
///
/// `commands` has the words of each candidate for a next run.
pub fn write(
    measured: &Measured,
    fit: &Fit,
    commands: &[String],
    output: &Path,
    json: bool,
) -> Result<String> {
    let errors = fit
        .predicted
        .iter()
        .zip(&measured.rows)
        .map(|(predicted, row)| (predicted.0 / row.seconds.0 - 1.0).abs());
    let median_error = quantile(errors, 0.5);
    let command = |run: &NextRun| format!("halocast run {}", commands[run.candidate]);
    let overlap = fit.machine.fit.as_ref().and_then(|record| record.pingpong_overlap);
    if json {
        let outlier = |&row: &usize| {
            let (one, predicted) = (&measured.rows[row], fit.predicted[row]);
            let (file, line) = (one.origin.file.display().to_string(), one.origin.line);
            json!({"file": file, "line": line, "workload": one.workload, "measured": one.seconds, "predicted": predicted})
        };
        let next = |run: &NextRun| json!({"command": command(run), "spread": run.spread, "teaches": run.teaches});
        return Ok(serde_json::to_string_pretty(&json!({
            "machine": fit.machine.name,
            "output": output.display().to_string(),
            "count": measured.rows.len(),
            "median_error": median_error,
            "noise": fit.noise,
            "pingpong_overlap": overlap,
            "values": fit.values.iter().map(value_fields).collect::<Vec<_>>(),
            "together": fit.together,
            "outliers": fit.outliers.iter().map(outlier).collect::<Vec<_>>(),
            "next_runs": fit.next_runs.iter().map(next).collect::<Vec<_>>(),
        }))?);
    }
    let (unseen, seen): (Vec<_>, Vec<_>) =
        fit.values.iter().partition(|finding| finding.knowledge == Knowledge::Unseen);
    let mut parts = vec![
        format!(
            "Fitted {} to {} of {}, and wrote {}.\nThe median error is {:.1}%.",
            fit.machine.name,
            counted(measured.rows.len() as u64, "measurement"),
            counted(measured.experiments.len() as u64, "job"),
            output.display(),
            100.0 * median_error
        ),
        table(&["key", ">before", ">after", ">spread", ""], seen.into_iter().map(value_row)),
    ];
    if !fit.together.is_empty() {
        let sets: String = fit
            .together
            .iter()
            .map(|set| format!("\n  {}", by_table(set.iter()).join("; ")))
            .collect();
        parts.push(format!(
            "The measurements give only the sum or the product of each of these sets:{sets}"
        ));
    }
    if !unseen.is_empty() {
        let keys = by_table(unseen.iter().map(|finding| &finding.before.key)).join("\n  ");
        parts.push(format!(
            "They say nothing about these values, which stay as they were:\n  {keys}"
        ));
    }
    parts.extend(overlap.filter(|&overlap| overlap > 1.1).map(|overlap| {
        format!(
            "Ping-pongs of several pairs got {overlap} times the links' one-way rate, as pairs do that drift \
             apart and use both directions. The links' rates leave that out."
        )
    }));
    if !fit.outliers.is_empty() {
        let rows: Vec<_> = fit.outliers.iter().map(|&row| (row, fit.predicted[row])).collect();
        let count = counted(rows.len() as u64, "outlier");
        parts.push(format!("{count} had next to no say:\n{}", furthest_rows(measured, &rows)));
    }
    if !fit.next_runs.is_empty() {
        let line = |run: &NextRun| {
            format!(
                "\n  {}\n    in doubt by x{:.2}; it narrows {}",
                command(run),
                run.spread,
                run.teaches.join(", ")
            )
        };
        parts.push(format!(
            "These runs would help most, each with --save FILE and this --machine:{}",
            fit.next_runs.iter().map(line).collect::<String>()
        ));
    }
    Ok(parts.join("\n\n"))
}

/// The first of some rows, each given with its prediction.
pub fn furthest_rows(measured: &Measured, rows: &[(usize, Seconds)]) -> String {
    let cells = |&(index, predicted): &(usize, Seconds)| {
        let (row, nodes) = (&measured.rows[index], grouped(measured.setting(index).nodes.into()));
        vec![
            row.origin.to_string(),
            row.workload.clone(),
            nodes,
            row.seconds.to_string(),
            predicted.to_string(),
        ]
    };
    let listed = table(
        &["row", "workload", ">nodes", ">measured", ">fitted"],
        rows.iter().take(LISTED_ROWS).map(cells),
    );
    match rows.len().saturating_sub(LISTED_ROWS) {
        0 => listed,
        more => format!("{listed}\n  and {} more", grouped(more as u64)),
    }
}

/// Keys in the order of a machine file, with each table named once.
fn by_table<'a>(keys: impl Iterator<Item = &'a String>) -> Vec<String> {
    let keys: Vec<_> = keys.map(|key| key.rsplit_once('.').unwrap_or(("", key))).collect();
    let line = |keys: &[(&str, &str)]| {
        format!("{}: {}", keys[0].0, keys.iter().map(|key| key.1).collect::<Vec<_>>().join(", "))
    };
    keys.chunk_by(|one, other| one.0 == other.0).map(line).collect()
}

fn short(entry: &Entry) -> String {
    match entry.number {
        Some(Number { value, unit: Unit::Seconds }) => Seconds(value).to_string(),
        Some(Number { value, unit: Unit::BytesPerSecond }) => Rate(value).to_string(),
        _ => entry.text.clone(),
    }
}

fn value_row(Finding { before, after, knowledge, slowest }: &Finding) -> Vec<String> {
    let bound = slowest.as_ref().map(|slowest| format!("no slower than {}", short(slowest)));
    let remark = match knowledge {
        Knowledge::Together => "only together with others".to_owned(),
        Knowledge::Weak => bound.unwrap_or("hardly narrowed".to_owned()),
        Knowledge::Capped => "held at what its published figure allows".to_owned(),
        Knowledge::Bounded => bound.unwrap_or("bounded on one side".to_owned()),
        Knowledge::Measured | Knowledge::Unseen => String::new(),
    };
    vec![before.key.clone(), short(before), short(after), format!("x{:.2}", after.spread), remark]
}

fn value_fields(Finding { before, after, knowledge, slowest }: &Finding) -> Value {
    let number = |entry: &Entry| entry.number.map(|number| number.value);
    json!({
        "key": before.key,
        "before": number(before),
        "value": number(after),
        "spread": after.spread,
        "knowledge": knowledge,
        "slowest": slowest.as_ref().and_then(number),
    })
}
