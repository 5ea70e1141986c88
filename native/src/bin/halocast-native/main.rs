//! One rank of `halocast run`.

#![forbid(unsafe_code)]

mod backend;
mod fields;
mod hosts;
mod messages;
mod points;
mod serial;
mod timing;
mod verification;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use halocast_native::Error;
use halocast_native::cuda::{self, CudaError, Gpu};
use halocast_native::mpi::{self, Communicator, Session};
use halocast_plan::boxes::Grid;
use halocast_plan::choices::ValueType;
use halocast_plan::layout::Layout;
use halocast_traces::handoff::{
    Description, Handoff, Outcome, Problem, Report, Shape, Task, VERSION,
};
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
    /// Print the number of GPUs that this process may use
    #[arg(long, exclusive = true)]
    count_gpus: bool,
}

/// What every workload runs with.
struct Context<'a> {
    /// The ranks, numbered as in the layout.
    ranks: &'a Communicator<'a>,
    hosts: &'a Hosts<'a>,
    handoff: Handoff<'a>,
    task: &'a Task,
    layout: &'a Layout,
    /// This rank's GPU, if any method needs one.
    gpu: Option<&'a Result<Gpu, Error>>,
    problem: &'a Problem,
    /// The problem's place in the task.
    index: usize,
}

impl Context<'_> {
    fn grid(&self) -> Option<Grid> {
        match self.problem.shape {
            Shape::Box { grid, .. } => Some(grid),
            Shape::Mesh { .. } | Shape::Traffic => None,
        }
    }

    /// Gives every rank's report the fault of the lowest rank that found one.
    fn conclude(&self, report: Report, own: Option<String>) -> Result<Report> {
        let fault = self.ranks.first_failure(own.as_ref())?;
        Ok(Report { verified: fault.is_none(), fault: fault.map(|(_, fault)| fault), ..report })
    }
}

/// The reason for which this rank, like every other, gives up a measurement.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// Goes on only if `result` is good on all ranks.
fn together<T>(ranks: &Communicator<'_>, result: Result<T>) -> Result<T> {
    let own = match result.as_ref().map_err(|error| (error, error.downcast_ref())) {
        Err((_, Some(Error::Mpi { .. }))) => return result,
        Ok(_) | Err((_, Some(Error::Elsewhere(_) | Error::Cuda(CudaError::OnRank { .. })))) => None,
        Err((error, Some(Error::Calls { .. }))) => Some(error.to_string()),
        Err((error, _)) => Some(format!("rank {}: {error:#}", ranks.rank())),
    };
    match ranks.first_failure(own.as_ref())? {
        Some((_, reason)) => bail!(Refusal(reason)),
        None => result,
    }
}

/// Separates a refusal, after which the ranks are still in step, from a failure that ends the job.
fn or_refusal<T>(result: Result<T>) -> Result<Result<T, String>> {
    result.map(Ok).or_else(|error| Ok(Err(error.downcast::<Refusal>()?.0)))
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let result = match arguments.directory {
        Some(directory) => take_part(Handoff(&directory)),
        None if arguments.count_gpus => count_gpus(),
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

fn count_gpus() -> Result<()> {
    println!("{}", cuda::count_gpus()?);
    Ok(())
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
    let written = run(&session, handoff).and_then(|outcome| match outcome {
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
    let task = handoff.read_task().map_err(|error| anyhow::anyhow!("{error}; {unseen}"))?;
    let layout = Layout::new(task.nodes, task.ranks_per_node, task.slots.clone())?;
    let first = world.rank().0 == 0;
    if world.size() != layout.ranks() {
        return Ok(first.then_some(Outcome::WrongRankCount(world.size())));
    }
    if first {
        handoff.mark_started()?;
    }
    let ranks = world.reordered(layout.ranks_by_slot()[world.rank().index()])?;
    let hosts = Hosts::survey(&ranks, &layout)?;
    let on_gpus = task.methods.iter().any(|method| method.buffers.on_gpu());
    let gpu = on_gpus.then(|| Gpu::nearest(&ranks));
    let (mut rows, writes) = (Vec::new(), ranks.rank().0 == 0);
    for (index, problem) in task.problems.iter().enumerate() {
        if writes && task.problems.len() > 1 {
            eprintln!("measuring {} of {}", index + 1, task.problems.len());
        }
        let context = Context {
            ranks: &ranks,
            hosts: &hosts,
            handoff,
            task: &task,
            layout: &layout,
            gpu: gpu.as_ref(),
            problem,
            index,
        };
        rows.extend(match &problem.job.workload {
            WorkloadOptions::Gs(options) => match options.value_type {
                ValueType::F64 => fields::run::<f64>(&context, options),
                ValueType::F32 => fields::run::<f32>(&context, options),
            },
            WorkloadOptions::Traffic(_) => messages::run(&context),
        }?);
    }
    Ok(writes.then_some(Outcome::Ran(rows)))
}
