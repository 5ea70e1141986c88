//! Scores halocast against public measurements, through its command line alone.

mod allocations;
mod data;
mod logs;
mod plot;
mod program;
mod report;
mod scores;
mod study;
mod tables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use crate::data::DataSet;
use crate::study::{AtScale, Study};

/// Fits each measured machine on its runs of at most 4 nodes, and predicts the larger ones
#[derive(Parser)]
struct Arguments {
    /// The folder of measurements
    measurements: PathBuf,
    /// Only the data sets whose names contain one of these. The manual is then left as it is
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Only about one row in this many. The manual is then left as it is
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    every: u64,
    /// Take this interference and noise time, in seconds, and do not learn them from the other machines
    #[arg(long, num_args = 2, value_names = ["INTERFERENCE", "NOISE"])]
    at_scale: Option<Vec<f64>>,
    /// Where the measurement files, the fitted machines and each row's result go
    #[arg(long, default_value = "target/accuracy")]
    out: PathBuf,
    /// The program to score
    #[arg(long, default_value = "target/release/halocast")]
    halocast: PathBuf,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut sets = tables::read(&arguments.measurements)?;
    sets.extend(logs::read(&arguments.measurements)?);
    let is_wanted = |set: &DataSet| arguments.only.iter().any(|part| set.name.contains(part));
    sets.retain(|set| arguments.only.is_empty() || is_wanted(set));
    sets.iter_mut().for_each(|set| set.thin(arguments.every));

    let fit = |set| Study::fit(set, &arguments.halocast, &arguments.out);
    let studies: Vec<Study> = sets.into_iter().map(fit).collect::<Result<_>>()?;
    let given = arguments
        .at_scale
        .as_ref()
        .map(|both| AtScale { interference: both[0], noise_time: both[1] });
    let mut picks = Vec::new();
    for study in studies.iter().filter(|study| given.is_none() && study.meets_other_jobs()) {
        picks.push((study, study.learn()?));
    }
    // A machine has one vote, however many data sets it has.
    let vote = |but: Option<&str>| {
        let titles = BTreeSet::from_iter(picks.iter().map(|(study, _)| &*study.title));
        let of = |title| {
            AtScale::median(
                picks.iter().filter(|(study, _)| study.title == title).map(|pick| pick.1),
            )
        };
        let votes: Vec<_> =
            titles.into_iter().filter(|&title| Some(title) != but).map(of).collect();
        given.unwrap_or_else(|| AtScale::median(votes.into_iter()))
    };
    let mut results = Vec::new();
    for study in &studies {
        let own = picks.iter().find(|(other, _)| other.name == study.name).map(|pick| pick.1);
        results.push(study.score(vote(Some(&study.title)), own)?);
    }

    let text = report::write(&results, vote(None));
    println!("{text}");
    if arguments.only.is_empty() && arguments.every == 1 && given.is_none() {
        report::update(Path::new("docs/accuracy.md"), &text)?;
        plot::write(Path::new("docs/accuracy.svg"), &results)?;
    }
    Ok(())
}
