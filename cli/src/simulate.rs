//! The commands `predict` and `advise`.

use anyhow::Result;
use halocast_plan::plan::Plan;
use halocast_sim::advice::{self, Search};
use halocast_sim::prediction;
use halocast_traces::job::Job;

use crate::case::{Case, site};
use crate::report;

fn load(job: &Job) -> Result<Case> {
    // Only a native run needs the elements themselves.
    Ok(Case { partitioned: None, ..Case::load(job)? })
}

/// The report of `halocast predict`.
pub fn predict(job: &Job, json: bool) -> Result<String> {
    let case = load(job)?;
    let plan = Plan::new(&case.workload, case.choices, &case.layout)?;
    let engine = job.options.engine.unwrap_or_default();
    let prediction = prediction::predict(
        &site(&job.options, &case.machine, &case.block)?,
        &case.layout,
        &case.workload,
        &plan,
        engine,
    )?;
    report::prediction::write(&case, &prediction, json)
}

/// The report of `halocast advise`.
pub fn advise(job: &Job, json: bool) -> Result<String> {
    if let halocast_traces::job::WorkloadOptions::Irregular(own) = &job.workload {
        return crate::irregular::advise(job, own, json);
    }
    let (case, options) = (load(job)?, &job.options);
    let site = site(&job.options, &case.machine, &case.block)?;
    let all = Search::everything(&site, &case.block, &case.workload)?;
    let placement =
        options.placement.as_ref().map(|_| (case.placement.clone(), case.layout.clone()));
    let search = Search {
        algorithms: chosen_or(options.algorithm, all.algorithms),
        calls: chosen_or(options.calls, all.calls),
        buffers: chosen_or(options.buffers, all.buffers),
        placements: chosen_or(placement, all.placements),
    };
    let advice =
        advice::advise(&site, &case.workload, &search, options.engine.unwrap_or_default())?;
    report::advice::write(&case, &advice, json)
}

fn chosen_or<T>(chosen: Option<T>, all: Vec<T>) -> Vec<T> {
    chosen.map_or(all, |chosen| vec![chosen])
}
