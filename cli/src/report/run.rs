//! The report of `run`.

use anyhow::Result;
use halocast_plan::choices::Choices;
use halocast_traces::handoff::Report;
use serde::Serialize;

use super::counted;
use crate::case::Case;

#[derive(Serialize)]
struct Fields<'a> {
    #[serde(flatten)]
    measured: &'a Report,
    #[serde(flatten)]
    choices: Choices,
    placement: &'a str,
    library: &'a str,
}

/// The times, the volume, and whether the result was right.
pub fn write(case: &Case, measured: &Report, library: &str, json: bool) -> Result<String> {
    let (choices, placement) = (case.choices, &case.placement);
    if json {
        let fields = Fields {
            measured,
            choices,
            placement,
            library,
        };
        return Ok(serde_json::to_string_pretty(&case.with_job(fields))?);
    }
    let Report {
        seconds,
        minimum_seconds,
        maximum_seconds,
        setup_seconds,
        ..
    } = measured;
    let mut place = format!(
        "{} on {}",
        counted(measured.ranks.into(), "rank"),
        counted(measured.hosts.into(), "host")
    );
    if !measured.hosts_match_layout {
        place += &format!(
            ", laid out as {},",
            counted(case.layout.nodes().into(), "node")
        );
    }
    let verdict = match (measured.verified, measured.identical_copies) {
        (false, _) => "NOT verified",
        (true, None) => "Verified: every byte arrived",
        (true, Some(true)) => {
            "Verified against the serial answer; all copies of a point hold the same bits"
        }
        (true, Some(false)) => {
            "Verified against the serial answer; copies of a point agree only to rounding"
        }
    };
    Ok(format!(
        "{}\n{place} with {library}\n{}\n\n\
         {seconds} (median of {}, from {minimum_seconds} to {maximum_seconds}), after {setup_seconds} of set-up\n\n\
         {}\n\n{verdict}",
        case.title,
        case.method(),
        counted(measured.iterations.into(), "iteration"),
        case.volume(measured.messages, measured.bytes),
    ))
}
