//! The report of `advise`.

use anyhow::Result;
use halocast_sim::advice::{Advice, Candidate, Dropped, Way};
use serde::Serialize;

use super::{WithJob, assumptions, bottleneck, table};
use crate::case::Case;

#[derive(Serialize)]
struct Fields<'a> {
    candidates: Vec<WithJob<'a, &'a Candidate>>,
    too_close_to_call: bool,
    default: &'a Way,
    dropped: &'a [Dropped],
}

fn describe(Way { choices, placement }: &Way) -> String {
    format!(
        "{} with {} buffers and {placement} placement",
        choices.algorithm, choices.buffers
    )
}

/// The ranking, and what to make of it.
pub fn write(case: &Case, advice: &Advice, json: bool) -> Result<String> {
    let Advice {
        candidates,
        default,
        dropped,
    } = advice;
    let rivals = candidates
        .iter()
        .filter(|candidate| candidate.too_close_to_call)
        .count();
    if json {
        let candidates = candidates
            .iter()
            .map(|candidate| case.with_job(candidate))
            .collect();
        let fields = Fields {
            candidates,
            too_close_to_call: rivals > 0,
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
        "buffers",
        "placement",
        ">time",
        ">80% interval",
        ">gain",
        "limited by",
        "",
    ];
    let Candidate {
        way,
        prediction,
        gain,
        ..
    } = &candidates[0];
    let mut verdict = format!("Fastest: {}, at {}", describe(way), prediction.seconds);
    verdict += &match way == default {
        true => ". That is the default.".to_owned(),
        false => format!(
            ",\n{gain:.2}x as fast as the default ({}).",
            describe(default)
        ),
    };
    verdict += &match rivals {
        0 => String::new(),
        1 => "\nThe row marked ~ is too close to call against it: try both.".to_owned(),
        _ => format!("\nThe {rivals} rows marked ~ are too close to call against it."),
    };
    let mut parts = vec![
        case.heading(),
        table(&titles, candidates.iter().map(row)),
        verdict,
    ];
    if !dropped.is_empty() {
        let line = |Dropped { way, reason }: &Dropped| format!("\n  {}: {reason}", describe(way));
        parts.push(format!(
            "Left out:{}",
            dropped.iter().map(line).collect::<String>()
        ));
    }
    parts.extend(assumptions(prediction));
    Ok(parts.join("\n\n"))
}
