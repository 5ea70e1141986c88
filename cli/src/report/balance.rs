//! The report of `balance`.

use anyhow::Result;
use halocast_sim::mapping::balance::Quality;

use super::{counted, grouped, table};
use crate::balance::{Move, Outcome};

const MOVES_SHOWN: usize = 10;

/// The imbalance before and after, and what moves.
pub fn write(outcome: &Outcome, json: bool) -> Result<String> {
    if json {
        return Ok(serde_json::to_string_pretty(outcome)?);
    }
    let Outcome { machine, before, after, tolerance, least_imbalance, files, notes, .. } = outcome;
    let (tasks, ranks, nodes) = (
        counted(outcome.tasks as u64, "task"),
        counted(outcome.ranks.into(), "rank"),
        counted(outcome.nodes.into(), "node"),
    );
    let row = |(name, quality): (&str, &Quality)| {
        let bytes = [quality.bytes_between_ranks, quality.bytes_between_nodes];
        let cells = [name.to_owned(), format!("{:.3}", quality.imbalance)];
        cells.into_iter().chain(bytes.map(|bytes| bytes.to_string())).collect()
    };
    let first = if outcome.moves.is_some() { "now" } else { "in block order" };
    let mut parts = vec![
        format!("{tasks} for {ranks} on {nodes} of {machine}"),
        table(
            &["tasks", ">highest load / mean", ">between ranks", ">between nodes"],
            [(first, before), ("balanced", after)].map(row),
        ),
    ];
    if after.imbalance > 1.0 + tolerance + 1e-6 {
        parts.push(format!(
            "This is outside the tolerance, as the tasks are too large for so many ranks. No \
             division has less than {least_imbalance:.3}."
        ));
    }
    parts.extend(outcome.moves.as_ref().map(|moves| moving(moves, outcome)));
    let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
    parts.push(match &names[..] {
        [] => "--out DIR writes each task's rank.".to_owned(),
        names => format!("Wrote {}", names.join(" and ")),
    });
    parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
    Ok(parts.join("\n\n"))
}

fn moving(moves: &[Move], outcome: &Outcome) -> String {
    if moves.is_empty() {
        return "No task moves.".to_owned();
    }
    let row = |one: &Move| vec![one.task.to_string(), one.from.to_string(), one.to.to_string()];
    let more = match moves.len().saturating_sub(MOVES_SHOWN) {
        0 => String::new(),
        more => format!("\n  and {} more", grouped(more as u64)),
    };
    format!(
        "{} of {} in all, {} of them to another node:\n{}{more}",
        counted(moves.len() as u64, "move"),
        outcome.moved_bytes,
        grouped(outcome.moves_between_nodes as u64),
        table(&[">task", ">from rank", ">to rank"], moves.iter().take(MOVES_SHOWN).map(row)),
    )
}
