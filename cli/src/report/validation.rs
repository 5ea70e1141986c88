//! The report of `validate`.

use anyhow::Result;
use halocast_sim::validation::{GOOD_ADVICE, Score};

use super::{counted, grouped, table};
use crate::validate::{AdviceScore, Contest, Row, Validation};

/// The cases of poor advice that the text lists. The JSON has them all.
const LISTED_CASES: usize = 10;

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn signed(share: f64) -> String {
    format!("{:+.0}%", (100.0 * share).round() + 0.0)
}

/// Each row, then each group, then the advice: what matters most stays on the screen.
pub fn write(validation: &Validation<'_>, json: bool) -> Result<String> {
    if json {
        return Ok(serde_json::to_string_pretty(validation)?);
    }
    let Validation { machine, score, groups, advice, rows } = validation;
    let titles = [
        "row",
        "workload",
        "way",
        ">nodes",
        ">ranks",
        ">measured",
        ">predicted",
        ">80% interval",
        ">error",
        "",
    ];
    let named = groups.iter().map(|group| (group.name.as_str(), &group.score));
    let scores = named.chain((groups.len() > 1).then_some(("all", score))).map(score_row);
    let Score { count, median_error, worst_error, coverage, .. } = *score;
    let mut parts = vec![
        table(&titles, rows.iter().map(row)),
        table(&["group", ">rows", ">median error", ">worst", ">bias", ">in interval"], scores),
        format!(
            "{} on {machine}: the error is {} at the median and {} at worst, and the 80% intervals hold {}.",
            counted(count as u64, "measurement"),
            percent(median_error),
            percent(worst_error),
            percent(coverage)
        ),
    ];
    parts.push(advice.as_ref().map_or(
        "No work was measured in more than one way, so the advice is not scored.".to_owned(),
        advice_lines,
    ));
    Ok(parts.join("\n\n"))
}

fn row(row: &Row<'_>) -> Vec<String> {
    let (comparison, estimate) = (row.comparison, row.comparison.estimate);
    let timed = if row.includes == "all" { String::new() } else { format!(" ({})", row.includes) };
    vec![
        format!("{}:{}", row.file.rsplit('/').next().unwrap_or_default(), row.line),
        format!("{}{timed}", row.workload),
        row.way.clone(),
        grouped(row.setting.nodes.into()),
        grouped(row.setting.ranks.into()),
        comparison.measured.to_string(),
        estimate.predicted.to_string(),
        format!("{} to {}", estimate.low, estimate.high),
        signed(comparison.error),
        if comparison.within_interval { "" } else { "outside" }.to_owned(),
    ]
}

fn score_row((name, score): (&str, &Score)) -> Vec<String> {
    vec![
        name.to_owned(),
        grouped(score.count as u64),
        percent(score.median_error),
        percent(score.worst_error),
        signed(score.bias),
        percent(score.coverage),
    ]
}

fn advice_lines(advice: &AdviceScore<'_>) -> String {
    let mut poor: Vec<&Contest<'_>> =
        advice.cases.iter().filter(|case| case.loss > GOOD_ADVICE).collect();
    poor.sort_by(|one, other| other.loss.total_cmp(&one.loss));
    let summary = format!(
        "The advised way is within 10% of the best measured one in {} of {}. Following the advice \
         loses {} at the median and {} at worst: {} over one operation of each.",
        grouped((advice.cases.len() - poor.len()) as u64),
        counted(advice.cases.len() as u64, "case"),
        percent(advice.median_loss),
        percent(advice.worst_loss),
        advice.lost_seconds
    );
    let row = |case: &&Contest<'_>| {
        let Contest { workload, nodes, advised, best, lost_seconds, loss, .. } = case;
        let (nodes, lost) = (grouped((*nodes).into()), lost_seconds.to_string());
        vec![workload.to_string(), nodes, advised.clone(), best.clone(), lost, percent(*loss)]
    };
    let titles = ["the worst advice", ">nodes", "advised", "best", ">lost", ">"];
    match poor.is_empty() {
        true => summary,
        false => {
            format!("{summary}\n\n{}", table(&titles, poor.iter().take(LISTED_CASES).map(row)))
        }
    }
}
