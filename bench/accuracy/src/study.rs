//! The one procedure for every machine: fit on the small runs, and predict the large ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::toml;

use crate::data::{DataSet, MOST_FITTED_NODES, Row, merge, scrambled};
use crate::program::{Program, Verdict};
use crate::scores::median;

/// The values that are tried on a machine's own large runs, and on how many of those.
const INTERFERENCES: [f64; 6] = [0.01, 0.03, 0.06, 0.1, 0.16, 0.25];
const NOISE_TIMES: [f64; 5] = [1e-8, 1e-7, 3e-7, 1e-6, 3e-6];
const LEARNING_ROWS: usize = 24;
const MOST_LISTED: u64 = 100_000;

/// The values of which four nodes say nothing.
#[derive(Clone, Copy)]
pub struct AtScale {
    pub interference: f64,
    pub noise_time: f64,
}

impl AtScale {
    pub fn median(all: impl Iterator<Item = Self> + Clone) -> Self {
        Self {
            interference: median(all.clone().map(|one| one.interference))
                .unwrap_or(INTERFERENCES[0]),
            noise_time: median(all.map(|one| one.noise_time)).unwrap_or(NOISE_TIMES[0]),
        }
    }
}

/// A data set with its fitted machine.
pub struct Study {
    pub name: String,
    /// The machine's own name.
    pub title: String,
    program: Program,
    pub fitted_rows: usize,
    pub left_out: usize,
    pub large: Vec<Row>,
    /// Each logged count of shared points beside halocast's, and whether the log's grid of ranks is known.
    pub shared_points: Vec<(u64, u64, bool)>,
    small: Vec<Row>,
}

/// A study's predictions.
pub struct Outcome<'a> {
    pub study: &'a Study,
    /// What its own large runs would have chosen, and what the other machines' did.
    pub learned: Option<AtScale>,
    pub used: AtScale,
    pub rows: Vec<(&'a Row, Verdict)>,
    /// The rows that it was fitted to, for a gather-scatter.
    pub fitted: Vec<(&'a Row, Verdict)>,
}

#[derive(Deserialize)]
struct Points {
    shared_points: u64,
}

impl Study {
    pub fn fit(set: DataSet, halocast: &Path, out: &Path) -> Result<Self> {
        eprintln!("fitting {}", set.name);
        let program = Program::new(halocast, out.join(&set.name))?;
        for (name, text) in &set.files {
            fs::write(program.folder.join(name), text)?;
        }
        let inputs =
            || ["start.toml", "small.csv"].map(|name| fs::read(program.folder.join(name)).ok());
        let before = inputs();
        fs::write(program.folder.join("start.toml"), set.machine.to_string())?;
        let mut counts = BTreeMap::new();
        for row in &set.rows {
            let job = format!(
                "{} --ranks {} --machine start.toml",
                row.workload,
                row.nodes * row.ranks_per_node
            );
            counts.extend(row.shared_points.map(|logged| (job, logged)));
        }
        let count = |(job, logged): (String, u64)| {
            let Points { shared_points } =
                program.run(&format!("predict {job} --buffers host"), "points.json")?;
            Ok((logged, shared_points, job.contains("--rank-grid")))
        };
        let shared_points = counts.into_iter().map(count).collect::<Result<_>>()?;
        let (small, large): (Vec<_>, Vec<_>) =
            set.rows.into_iter().partition(|row| row.nodes <= MOST_FITTED_NODES);
        program.write("small.csv", &small)?;
        // The same program fits the same inputs alike.
        if before != inputs() || !program.has_written("fitted.toml") {
            _ = fs::remove_file(program.folder.join("fitted.toml"));
            program.run::<IgnoredAny>(
                "fit small.csv --machine start.toml -o fitted.toml",
                "fit.json",
            )?;
        }
        let title = set.machine["name"].as_str().unwrap_or_default().to_owned();
        let (fitted_rows, left_out) = (small.len(), set.left_out);
        Ok(Self {
            name: set.name,
            title,
            program,
            fitted_rows,
            left_out,
            large,
            shared_points,
            small,
        })
    }

    /// A job with a block of the machine to itself does not.
    pub fn meets_other_jobs(&self) -> bool {
        self.large.iter().all(|row| row.allocation != "contiguous")
    }

    fn predict(&self, name: &str, rows: &[Row], at_scale: AtScale) -> Result<Vec<Verdict>> {
        let mut machine = fs::read_to_string(self.program.folder.join("fitted.toml"))?.parse()?;
        let (interference, noise_time) =
            (at_scale.interference, format!("{} s", at_scale.noise_time));
        let values = toml! {
            [fabric]
            interference = { assumed = interference, spread = 2.5 }
            noise_time = { assumed = noise_time, spread = 4 }
        };
        if self.meets_other_jobs() {
            merge(&mut machine, values);
        }
        fs::write(self.program.folder.join("at-scale.toml"), machine.to_string())?;
        self.program.validate(name, rows, "at-scale.toml")
    }

    /// The values that suit some of its own large runs best. They serve only the other machines.
    pub fn learn(&self) -> Result<AtScale> {
        eprintln!("learning from {}", self.name);
        let mut rows = self.large.clone();
        rows.retain(|row| row.listed <= MOST_LISTED);
        rows.sort_by_key(|row| scrambled(&format!("{}{}", row.case, row.way)));
        rows.truncate(LEARNING_ROWS);
        let best = |candidates: &mut dyn Iterator<Item = AtScale>| -> Result<AtScale> {
            let mut rated = Vec::new();
            for at_scale in candidates {
                let verdicts = self.predict("sample", &rows, at_scale)?;
                // A stall that no value explains counts as a factor of e.
                let miss = |one: &Verdict| (one.predicted / one.measured).ln().abs().min(1.0);
                rated.push((verdicts.iter().map(miss).sum::<f64>(), at_scale));
            }
            rated.sort_by(|one, other| one.0.total_cmp(&other.0));
            Ok(rated[0].1)
        };
        let first = AtScale { interference: 0.0, noise_time: NOISE_TIMES[0] };
        let found = best(
            &mut INTERFERENCES.into_iter().map(|interference| AtScale { interference, ..first }),
        )?;
        best(&mut NOISE_TIMES.into_iter().map(|noise_time| AtScale { noise_time, ..found }))
    }

    pub fn score(&self, used: AtScale, learned: Option<AtScale>) -> Result<Outcome<'_>> {
        eprintln!("predicting {}", self.name);
        let rows = self.large.iter().zip(self.predict("large", &self.large, used)?).collect();
        let fitted = match self.shared_points.is_empty() {
            true => Vec::new(),
            false => self.small.iter().zip(self.predict("small", &self.small, used)?).collect(),
        };
        Ok(Outcome { study: self, learned, used, rows, fitted })
    }
}
