//! `--save`: adds measured times to a measurement file, for `fit` and `validate`.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use halocast_traces::handoff::{self, Operation};
use halocast_traces::job::{JobOptions, PlacementOption};
use halocast_traces::measurements::{Row, Writer};

use super::batch::Entry;
use super::words;

/// An open measurement file.
pub struct Saver {
    pub writer: Writer,
    /// Where it is, from the root.
    pub folder: PathBuf,
}

impl Saver {
    pub fn open(path: &Path) -> Result<Self> {
        let mut folder = path::absolute(path)?;
        folder.pop();
        Ok(Self { writer: Writer::open(path)?, folder })
    }

    /// Fails before the launch if the rows of `entries` could not be saved.
    pub fn for_entries(path: &Path, entries: &[Entry]) -> Result<Self> {
        ensure!(
            entries.iter().all(|entry| entry.operations.contains(&Operation::GatherScatter)),
            "a gather or a scatter alone is not predicted, so --save has no row for it; leave out --operation"
        );
        let saver = Self::open(path)?;
        entries
            .iter()
            .try_for_each(|entry| words::of(&entry.job.workload, &saver.folder).map(drop))?;
        Ok(saver)
    }

    /// Appends `row` if its result was right, and it is of something that `predict` costs.
    pub fn append(&mut self, Entry { job, case, .. }: &Entry, row: &handoff::Row) -> Result<()> {
        let is_predicted =
            !row.by_trial && matches!(row.operation, None | Some(Operation::GatherScatter));
        let Some(report) =
            row.result.as_ref().ok().filter(|report| report.verified && is_predicted)
        else {
            return Ok(());
        };
        // Ranks and nodes alone mean an even spread, which a count for each node would undo.
        let spread = job.options.nodes.is_some() && job.options.ranks.is_some();
        let filled = (!spread).then(|| case.layout.fullest_node());
        let placement = match &job.options.placement {
            Some(PlacementOption::File(file)) => {
                Some(PlacementOption::File(words::seen_from(&self.folder, file)?))
            }
            rule => rule.clone(),
        };
        let options = JobOptions {
            ranks_per_node: job.options.ranks_per_node.or(filled),
            algorithm: Some(row.choices.algorithm),
            calls: Some(row.choices.calls).filter(|&calls| calls != Default::default()),
            buffers: Some(row.choices.buffers),
            nodes: Some(case.layout.nodes()),
            ranks: Some(case.layout.ranks()),
            placement,
            ..job.options.clone()
        };
        let workload = words::of(&job.workload, &self.folder)?;
        Ok(self.writer.append(&Row {
            workload,
            options,
            seconds: report.seconds,
            ..Row::default()
        })?)
    }
}
