//! The report of `predict`.

use anyhow::Result;
use halocast_plan::choices::{Choices, Discovery};
use halocast_plan::particles::course::Course;
use halocast_plan::units::Seconds;
use halocast_sim::prediction::Prediction;
use serde::Serialize;

use super::{assumptions, bottleneck, table};
use crate::case::Case;

#[derive(Serialize)]
struct Fields<'a> {
    #[serde(flatten)]
    prediction: &'a Prediction,
    #[serde(flatten)]
    choices: Choices,
    #[serde(skip_serializing_if = "Option::is_none")]
    discovery: Option<Discovery>,
    placement: &'a str,
    #[serde(flatten)]
    course: Option<&'a Course>,
}

/// The time, where it goes, and what it rests on.
pub fn write(case: &Case, prediction: &Prediction, json: bool) -> Result<String> {
    let (choices, placement) = (case.choices, &case.placement);
    if json {
        return Ok(serde_json::to_string_pretty(&case.with_job(Fields {
            prediction,
            choices,
            discovery: case.discovery(),
            placement,
            course: case.course(),
        }))?);
    }
    let Prediction { seconds, low, high, memory, .. } = prediction;
    let row = |name: String, time: Seconds| {
        vec![name, time.to_string(), format!("{:.0}%", 100.0 * time.0 / seconds.0)]
    };
    let mut parts = vec![
        format!("{}\n{}", case.heading(), case.method()),
        format!("{seconds} (80% interval {low} to {high}), limited by {}", bottleneck(prediction)),
    ];
    if !prediction.breakdown.is_empty() {
        let rows = prediction.breakdown.iter().map(|part| row(part.name.to_string(), part.seconds));
        parts.push(table(&["where the time goes", ">time", ">share"], rows));
    }
    if !prediction.busiest_links.is_empty() {
        let rows = prediction
            .busiest_links
            .iter()
            .map(|part| vec![part.name.to_string(), part.seconds.to_string()]);
        parts.push(table(
            &["busiest link of each kind, summed over the exchanges", ">busy for"],
            rows,
        ));
    }
    parts.push(case.volume(prediction.messages, prediction.bytes));
    parts.extend(case.course().map(super::particles::movement));
    parts.extend(assumptions(prediction));
    if !memory.fits() {
        parts.push(format!("This does not fit: {memory}."));
    }
    Ok(parts.join("\n\n"))
}
