//! The command `place`.

mod folder;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use halocast_models::are_numbers;
use halocast_plan::choices::Placement;
use halocast_plan::layout::Layout;
use halocast_plan::plan::Plan;
use halocast_sim::prediction::{Prediction, predict};
use halocast_sim::site::Site;
use halocast_traces::allocation::{AllocationOption, JobHosts};
use halocast_traces::job::{Job, PlacementOption};
use halocast_traces::launch::{self, Binding, LaunchFile};

use crate::case::{Case, site};
use crate::report;

/// A placement, and what was done with it.
pub struct Placed {
    pub case: Case,
    pub prediction: Prediction,
    pub in_block_order: Prediction,
    /// The job's hosts, where they are known.
    pub hosts: Option<Vec<String>>,
    pub written: Option<Written>,
    pub notes: Vec<String>,
}

/// The files of a placement.
pub struct Written {
    pub folder: PathBuf,
    pub names: Vec<&'static str>,
    /// What to run first, where the job's hosts are not known yet.
    pub preparation: Option<String>,
    pub commands: Vec<(&'static str, String)>,
}

/// The report of `halocast place`, which also writes the launchers' files if there is a folder for them.
pub fn place(mut job: Job, out: Option<&Path>, json: bool) -> Result<String> {
    if let Some(out) = out {
        ensure!(out.is_dir() || !out.exists(), "{} is a file; give --out a folder", out.display());
    }
    let best = PlacementOption::Rule(Placement::Best);
    let searches = *job.options.placement.get_or_insert(best.clone()) == best;
    let mut notes = Vec::new();
    let mut case = load(&mut job, &mut notes)?;
    let machine = case.machine.clone();
    let site = site(&job.options, &machine, &case.block)?;
    let time = |layout: &Layout| -> Result<_> {
        let plan = Plan::new(&case.workload, case.choices, layout)?;
        Ok(predict(&site, layout, &case.workload, &plan, job.options.engine.unwrap_or_default())?)
    };
    let in_block_order = time(&case.block)?;
    let is_block = case.layout.slots() == case.block.slots();
    let mut prediction = if is_block { in_block_order.clone() } else { time(&case.layout)? };
    if searches && prediction.seconds >= in_block_order.seconds {
        (case.layout, prediction) = (case.block.clone(), in_block_order.clone());
        case.placement = Placement::Block.to_string();
    }
    let hosts = hosts(&job, &site);
    if hosts.is_some() && machine.hosts.names().is_empty() {
        notes.push(format!(
            "{} names no hosts, so these are taken to be its first nodes.",
            machine.name
        ));
    }
    let written = out.map(|out| write(out, &case, hosts.as_deref(), &mut notes)).transpose()?;
    report::placement::write(
        &Placed { case, prediction, in_block_order, hosts, written, notes },
        json,
    )
}

/// Loads `job`: on the hosts of the batch job that this is inside, if it has no allocation and fits those.
fn load(job: &mut Job, notes: &mut Vec<String>) -> Result<Case> {
    if job.options.allocation.is_none()
        && let Some(hosts) = JobHosts::of_this_job()?
    {
        job.options.allocation = Some(AllocationOption::Listed(hosts));
        match Case::load(job) {
            Ok(case) => {
                notes.push("The hosts are those of the batch job that this runs in.".into());
                return Ok(case);
            }
            Err(error) => {
                notes.push(format!("The hosts of this batch job are not used: {error:#}."))
            }
        }
        job.options.allocation = None;
    }
    Case::load(job)
}

/// The names as the user gave them, or the machine's own for node numbers.
fn hosts(job: &Job, site: &Site<'_>) -> Option<Vec<String>> {
    let Some(AllocationOption::Listed(JobHosts { names, .. })) = &job.options.allocation else {
        return None;
    };
    match are_numbers(names) {
        true => site
            .nodes
            .iter()
            .map(|node| site.machine.hosts.names().get(node.index()).cloned())
            .collect(),
        false => Some(names[..site.nodes.len()].to_vec()),
    }
}

fn write(
    out: &Path,
    case: &Case,
    hosts: Option<&[String]>,
    notes: &mut Vec<String>,
) -> Result<Written> {
    let (node, per_node) = (&case.machine.node, case.layout.ranks_per_node());
    let binding = |position| {
        let (cores, at) = (node.cores_of(position, per_node), node.position(position, per_node));
        let nic_name = node.affinity.nic_names.get(at.nic as usize).cloned();
        Binding {
            cpus: node.affinity.cpu_list(cores.clone()),
            cores,
            gpu: at.gpu,
            nic: at.nic,
            nic_name,
        }
    };
    let mut files =
        launch::files(&case.layout, &(0..per_node).map(binding).collect::<Vec<_>>(), hosts);
    let whole_path: PathBuf = std::path::absolute(out)?.components().collect();
    let quoted = shlex::try_quote(&whole_path.to_string_lossy())?.into_owned();
    let preparation = hosts.is_none().then(|| format!("files=$({quoted}/prepare.sh)"));
    let commands = launch::commands(
        &case.layout,
        &quoted,
        if hosts.is_some() { &quoted } else { "\"$files\"" },
    );
    let first = preparation.iter().map(|command| ("First, inside the job", command));
    let lines = first.chain(commands.iter().map(|(launcher, command)| (*launcher, command)));
    let text = lines.map(|(title, command)| format!("# {title}\n{command}\n")).collect();
    files.push(LaunchFile { name: "commands.txt", text });
    for kept in folder::write(out, &files)? {
        notes.push(format!("A file of yours was in the way, and is now {}.", kept.display()));
    }
    if node.affinity.cpus.is_empty() {
        notes.push(format!(
            "The bindings take the {} cores and the devices of a node to be in plain order; \
             `machine import --hwloc` gives the real one.",
            node.cores
        ));
    }
    let names = files.iter().map(|file| file.name).collect();
    Ok(Written { folder: out.to_owned(), names, preparation, commands })
}
