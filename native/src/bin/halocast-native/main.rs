//! One rank of `halocast run`.

#![forbid(unsafe_code)]

mod fields;
mod hosts;
mod messages;
mod serial;
mod timing;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use halocast_native::mpi::{self, Communicator, Session};
use halocast_native::{Error, Method};
use halocast_plan::choices::ValueType;
use halocast_plan::layout::Layout;
use halocast_traces::handoff::{Description, Handoff, Outcome, Shape, Task, VERSION};
use halocast_traces::job::WorkloadOptions;

use crate::hosts::Hosts;

/// The program that `halocast run` starts on every rank. There is no need to start it yourself.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Arguments {
    /// The directory in which halocast has put the job
    directory: Option<PathBuf>,
    /// Print the version and the MPI library as JSON
    #[arg(long, exclusive = true)]
    describe: bool,
}

/// What every workload runs with.
struct Context<'a> {
    /// The ranks, numbered as in the layout.
    ranks: &'a Communicator<'a>,
    hosts: &'a Hosts<'a>,
    handoff: Handoff<'a>,
    task: &'a Task,
    method: Method<'a>,
}

/// The reason for which this rank, like every other, gives up. The rank that knows why has the text.
#[derive(Debug)]
struct Refusal(Option<String>);

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0.as_deref().unwrap_or("another rank failed"))
    }
}

/// Goes on only if `result` is good on all ranks.
fn together<T>(ranks: &Communicator<'_>, result: Result<T>) -> Result<T> {
    let cause = |error: &anyhow::Error| !matches!(error.downcast_ref(), Some(Error::Elsewhere(_)));
    if let Err(error) = &result
        && let Some(Error::Mpi { .. }) = error.downcast_ref()
    {
        return result;
    }
    let Some(first) = ranks.first_where(result.as_ref().is_err_and(cause))? else {
        return result;
    };
    let own = result.err().filter(|_| first == ranks.rank());
    bail!(Refusal(own.map(|error| format!("rank {first}: {error:#}"))))
}

fn main() -> ExitCode {
    let result = match Arguments::parse().directory {
        Some(directory) => take_part(Handoff(&directory)),
        None => describe(),
    };
    result.map_or_else(
        |error| {
            eprintln!("halocast-native: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn describe() -> Result<()> {
    let library = mpi::library_version()?;
    let words = library
        .split([',', '\n'])
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .filter(|&word| word != "Version:");
    let description = Description {
        version: VERSION.into(),
        library: words.collect::<Vec<_>>().join(" "),
        compiler: option_env!("MPICC").map(PathBuf::from),
    };
    println!("{}", serde_json::to_string(&description)?);
    Ok(())
}

/// Whatever all ranks know of ends in an outcome. Any other failure ends the job at once.
fn take_part(handoff: Handoff<'_>) -> Result<()> {
    let session = Session::start()?;
    let outcome = run(&session, handoff).or_else(|error| {
        let Refusal(reason) = error.downcast()?;
        Ok(reason.map(Outcome::Refused))
    });
    let written = outcome.and_then(|outcome| match outcome {
        Some(outcome) => Ok(handoff.write_outcome(&outcome)?),
        None => anyhow::Ok(()),
    });
    if let Err(error) = written {
        eprintln!("halocast-native: {error:#}");
        session.abort(1);
    }
    Ok(session.finish()?)
}

/// Returns the outcome on the one rank that is to write it.
fn run(session: &Session, handoff: Handoff<'_>) -> Result<Option<Outcome>> {
    let world = session.world()?;
    let unseen = "run halocast in a directory that all nodes share";
    let task = handoff
        .read_task()
        .map_err(|error| anyhow::anyhow!("{error}; {unseen}"))?;
    let layout = Layout::new(task.nodes, task.ranks_per_node, task.slots.clone())?;
    let first = world.rank().0 == 0;
    if world.size() != layout.ranks() {
        return Ok(first.then_some(Outcome::WrongRankCount(world.size())));
    }
    if first {
        handoff.mark_started()?;
    }
    let ranks = world.reordered(layout.ranks_by_slot()[world.rank().index()])?;
    let grid = match task.shape {
        Shape::Box { grid, .. } => Some(grid),
        Shape::Mesh { .. } | Shape::Traffic => None,
    };
    let context = Context {
        ranks: &ranks,
        hosts: &Hosts::survey(&ranks, &layout)?,
        handoff,
        task: &task,
        method: Method {
            choices: task.choices,
            layout: &layout,
            grid,
        },
    };
    let (mut report, fault) = match &task.job.workload {
        WorkloadOptions::Gs(options) => match options.value_type {
            ValueType::F64 => fields::run::<f64>(&context, options),
            ValueType::F32 => fields::run::<f32>(&context, options),
        },
        WorkloadOptions::Traffic(_) => messages::run(&context),
    }?;
    let witness = ranks.first_where(fault.is_some())?;
    report.verified = witness.is_none();
    report.fault = fault;
    Ok((ranks.rank() == witness.unwrap_or_default()).then_some(Outcome::Ran(report)))
}
