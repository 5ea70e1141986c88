//! The report of `place`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use halocast_plan::choices::Choices;
use halocast_plan::units::Seconds;
use halocast_plan::workload::Workload;
use serde::Serialize;

use super::{assumptions, bottleneck, table};
use crate::place::{Placed, Written};

#[derive(Serialize)]
struct Fields<'a> {
    seconds: Seconds,
    block_seconds: Seconds,
    /// `block_seconds` over `seconds`.
    gain: f64,
    communication_only: bool,
    bottleneck: String,
    ranks: u32,
    #[serde(flatten)]
    choices: Choices,
    placement: &'a str,
    hosts: Option<&'a [String]>,
    files: Vec<PathBuf>,
    preparation: Option<&'a str>,
    commands: BTreeMap<&'static str, String>,
    notes: &'a [String],
    slots: &'a [u32],
}

/// The gain over block order, and how to launch.
pub fn write(placed: &Placed, json: bool) -> Result<String> {
    let Placed { case, prediction, in_block_order, hosts, written, notes } = placed;
    let (seconds, block_seconds) = (prediction.seconds, in_block_order.seconds);
    let gain = if seconds == block_seconds { 1.0 } else { block_seconds.0 / seconds.0 };
    let communication_only = matches!(case.workload, Workload::Traffic(_));
    if json {
        let files = |written: &Written| {
            written.names.iter().map(|name| written.folder.join(name)).collect()
        };
        return Ok(serde_json::to_string_pretty(&case.with_job(Fields {
            seconds,
            block_seconds,
            gain,
            communication_only,
            bottleneck: bottleneck(prediction),
            ranks: prediction.ranks,
            choices: case.choices,
            placement: &case.placement,
            hosts: hosts.as_deref(),
            files: written.as_ref().map(files).unwrap_or_default(),
            preparation: written.as_ref().and_then(|written| written.preparation.as_deref()),
            commands: written.iter().flat_map(|written| written.commands.clone()).collect(),
            notes,
            slots: case.layout.slots(),
        }))?);
    }
    let is_block = case.layout.slots() == case.block.slots();
    let rows = [("block", in_block_order), (&*case.placement, prediction)];
    let rows = rows.into_iter().take(if is_block { 1 } else { 2 });
    let rows = rows.map(|(name, at)| vec![name.to_owned(), at.seconds.to_string(), bottleneck(at)]);
    let mut verdict = match gain {
        _ if is_block => {
            "No gain over block order is predicted, so block order is kept.".to_owned()
        }
        1.0.. => format!(
            "Predicted gain over block order: {gain:.2}x, or {:.1}% less time.",
            100.0 - 100.0 / gain
        ),
        _ => format!("This is predicted to take {:.2}x as long as block order.", gain.recip()),
    };
    if communication_only {
        verdict +=
            "\nThis is communication time only: the record says nothing of the program's own work.";
    }
    let mut parts = vec![
        format!("{}\n{}", case.heading(), case.method()),
        table(&["placement", ">time", "limited by"], rows),
        verdict,
    ];
    parts.extend(assumptions(prediction));
    parts.push(
        written.as_ref().map_or("--out DIR writes the launchers' files.".to_owned(), launching),
    );
    parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
    Ok(parts.join("\n\n"))
}

fn launching(Written { folder, names, preparation, commands }: &Written) -> String {
    let mut text = format!("Wrote {} in {}\n\n", names.join(", "), folder.display());
    if let Some(command) = preparation {
        text += &format!("The hosts are not known yet. Inside the job, first run\n  {command}\n\n");
    }
    let lines = commands.iter().map(|(launcher, command)| format!("{launcher}:\n  {command}"));
    text + &lines.collect::<Vec<_>>().join("\n")
}
