//! `--save`: adds the times of fine-grained traffic to a measurement file, from which `fit` learns a lock.

use std::path::Path;

use anyhow::{Result, bail};
use halocast_traces::job::{JobOptions, WorkloadOptions};
use halocast_traces::measurements::{Row, Writer};

use super::batch::Entry;
use crate::irregular::Fields;
use crate::report::run::Measurement;

/// An open measurement file, and the workload of each of a launch's entries in words.
pub struct Saver {
    writer: Writer,
    workloads: Vec<String>,
}

/// Every default is spelled out, so that the row keeps its meaning.
fn words(Entry { job, case, .. }: &Entry) -> Result<String> {
    let (WorkloadOptions::Irregular(own), Some(Fields { size, .. })) =
        (&job.workload, Fields::of(&case.workload))
    else {
        bail!("--save serves only irregular; use --json for other workloads");
    };
    let data = match &own.matrix {
        Some(path) => {
            format!("--matrix {}", shlex::try_quote(&std::path::absolute(path)?.to_string_lossy())?)
        }
        None => format!("--size {size}"),
    };
    let (kernel, injection) = (own.kernel(), own.injection());
    Ok(format!(
        "irregular --kernel {kernel} {data} --runtime {} --threads {} --aggregate {}",
        injection.runtime, injection.threads, injection.aggregate
    ))
}

impl Saver {
    /// Fails before the launch if the rows could not be saved after it.
    pub fn open(path: &Path, entries: &[Entry]) -> Result<Self> {
        let workloads = entries.iter().map(words).collect::<Result<_>>()?;
        Ok(Self { writer: Writer::open(path)?, workloads })
    }

    /// Appends the measurements whose results were right.
    pub fn append(mut self, measurements: &[Measurement<'_>]) -> Result<()> {
        for Measurement { job, case, row, .. } in measurements {
            let Some(report) = row.result.as_ref().ok().filter(|report| report.verified) else {
                continue;
            };
            // Ranks and nodes alone mean an even spread, which a count for each node would undo.
            let spread = job.options.nodes.is_some() && job.options.ranks.is_some();
            let filled = (!spread).then(|| case.layout.fullest_node());
            let options = JobOptions {
                ranks_per_node: job.options.ranks_per_node.or(filled),
                algorithm: Some(row.choices.algorithm),
                nodes: Some(case.layout.nodes()),
                ranks: Some(case.layout.ranks()),
                ..job.options.clone()
            };
            self.writer.append(&Row {
                workload: self.workloads[row.problem].clone(),
                options,
                seconds: report.seconds,
                ..Row::default()
            })?;
        }
        Ok(())
    }
}
