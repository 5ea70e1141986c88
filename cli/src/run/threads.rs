//! `--compare threads`: one job of fine-grained traffic at every number of threads, as a probe of the lock.

use anyhow::{Result, bail, ensure};
use halocast_sim::threading::thread_counts;
use halocast_traces::irregular::IrregularOptions;
use halocast_traces::job::{Job, WorkloadOptions};

use super::resources;
use crate::case::Case;

/// The options whose threads are to vary.
pub fn open_options(job: &Job) -> Result<&IrregularOptions> {
    let WorkloadOptions::Irregular(own) = &job.workload else {
        bail!("only irregular has threads; leave out --compare threads");
    };
    ensure!(
        own.threads.is_none(),
        "with --threads given, --compare has nothing to vary there; leave one of them out"
    );
    Ok(own)
}

/// `job` from one thread up to a thread on every core, all on the same ranks. Unless the user says
/// otherwise those are one on each node, or two on a single node.
pub fn sweep(job: &Job) -> Result<Vec<Job>> {
    let (own, mut options) = (open_options(job)?, job.options.clone());
    if options.nodes.is_none() && options.ranks_per_node.is_none() {
        let most = options.ranks.unwrap_or(u32::MAX);
        options.nodes = resources::batch_nodes().map(|nodes| nodes.min(most));
    }
    if options.ranks.is_none() && options.ranks_per_node.is_none() {
        options.ranks_per_node = Some(if options.nodes.unwrap_or(1) > 1 { 1 } else { 2 });
    }
    let Case { machine, block, .. } = Case::load(&Job { options: options.clone(), ..job.clone() })?;
    (options.nodes, options.ranks) = (Some(block.nodes()), Some(block.ranks()));
    let cores =
        if options.machine.is_some() { machine.node.cores } else { resources::local_cpus() };
    let with = |threads| Job {
        workload: WorkloadOptions::Irregular(IrregularOptions {
            threads: Some(threads),
            ..own.clone()
        }),
        options: options.clone(),
    };
    Ok(thread_counts((cores / block.fullest_node()).max(2)).into_iter().rev().map(with).collect())
}
