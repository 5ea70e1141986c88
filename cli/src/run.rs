//! The command `run`: hands a job to `halocast-native` through the user's launcher.

mod launcher;
mod parts;
mod process;
mod program;
mod resources;

use std::process::ExitStatus;

use anyhow::{Result, bail, ensure};
use clap::{Args, value_parser};
use halocast_plan::choices::Buffers;
use halocast_plan::workload::Workload;
use halocast_traces::handoff::{Handoff, Outcome, Report, Shape, Task};
use halocast_traces::job::{Job, JobOptions, WorkloadOptions};

use self::launcher::Launcher;
use self::process::Scratch;
use self::program::Native;
use crate::case::Case;
use crate::report;

/// Each rank keeps the time of every iteration.
const MAX_ITERATIONS: i64 = 10_000_000;

/// The options that only `run` has.
#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct RunOptions {
    /// The command that starts the ranks, such as "mpiexec --bind-to core" [default: srun in a Slurm
    /// job, otherwise mpiexec]
    #[arg(long, global = true, value_name = "COMMAND")]
    launcher: Option<String>,
    /// Operations to time [default: as many as take half a second, from 5 to 1000]
    #[arg(long, global = true, value_parser = value_parser!(u32).range(1..=MAX_ITERATIONS))]
    iterations: Option<u32>,
}

/// What a run has to say.
pub struct Ending {
    /// The report, unless the ranks crashed.
    pub output: Option<String>,
    /// What went wrong on the machine, as opposed to in the input.
    pub fault: Option<String>,
}

/// Runs `job` on MPI.
pub fn run(mut job: Job, options: &RunOptions, json: bool) -> Result<Ending> {
    refuse_what_cannot_run(&job)?;
    job.options.buffers = Some(Buffers::Host);
    fill_what_is_here(&mut job);
    let native = Native::find()?;
    let launcher = match &options.launcher {
        Some(command) => Launcher::named(command)?,
        None => Launcher::find(&native.description)?,
    };
    let mut case = Case::load(&job)?;
    case.choices.check()?;
    if options.launcher.is_none() {
        resources::check_room(case.layout.ranks())?;
    }

    let scratch = Scratch::create()?;
    let handoff = Handoff(scratch.path());
    handoff.write_task(&Task {
        shape: write_parts(handoff, &mut case)?,
        job,
        choices: case.choices,
        nodes: case.layout.nodes(),
        ranks_per_node: case.layout.ranks_per_node(),
        slots: case.layout.slots().to_vec(),
        iterations: options.iterations,
    })?;
    let mut command = launcher.command(&case.layout);
    let typed = launcher::as_typed(&command);
    let (scratch, status) = scratch.run_with_directory(command.arg(&native.path))?;

    let (handoff, library) = (Handoff(scratch.path()), &native.description.library);
    let ranks = case.layout.ranks();
    match handoff.read_outcome()? {
        Some(Outcome::Ran(measured)) => conclude(&case, measured, library, status, json),
        Some(Outcome::Refused(reason)) => bail!(reason),
        Some(Outcome::WrongRankCount(1)) => bail!(
            "`{typed}` started single processes, not one job of {ranks} ranks. It probably belongs to \
             another MPI than {library}, which halocast-native was built with; name that MPI's launcher \
             with --launcher (srun may need --mpi=pmix or --mpi=pmi2)"
        ),
        Some(Outcome::WrongRankCount(started)) => bail!(
            "`{typed}` started {started} ranks, but the job has {ranks}; give the count to --ranks, \
             and leave it out of --launcher"
        ),
        None if handoff.started() => Ok(Ending {
            output: None,
            fault: Some(format!(
                "the ranks ended before they had a result ({status})"
            )),
        }),
        None => bail!(
            "`{typed}` did not bring up the ranks ({status}). It must be a launcher of {library}, which \
             halocast-native was built with, and every node must see {} and {}",
            native.path.display(),
            scratch.path().display()
        ),
    }
}

fn refuse_what_cannot_run(job: &Job) -> Result<()> {
    let JobOptions {
        buffers,
        allocation,
        engine,
        ..
    } = job.options;
    if let Some(buffers) = buffers.filter(|buffers| buffers.on_gpu()) {
        bail!(
            "run keeps its data on the CPU, so it cannot use --buffers {buffers}; use --buffers host, or predict"
        );
    }
    ensure!(
        allocation.is_none(),
        "run gets its nodes from the launcher, so it cannot use --allocation; name hosts in --launcher"
    );
    ensure!(
        engine.is_none(),
        "run simulates nothing, so it cannot use --engine; leave it out, or use predict"
    );
    ensure!(
        !matches!(&job.workload, WorkloadOptions::Gs(gs) if gs.elements.is_some()),
        "run needs real elements, and --elements only scales a mesh's traffic; leave it out, or use predict"
    );
    Ok(())
}

/// Without a machine to describe the nodes, sizes left out come from the batch job and from this host.
fn fill_what_is_here(Job { workload, options }: &mut Job) {
    if options.machine.is_some() || options.ranks_per_node.is_some() {
        return;
    }
    // A traffic file fixes the number of ranks.
    let open = options.ranks.is_none() && matches!(workload, WorkloadOptions::Gs(_));
    if options.nodes.is_none() {
        if open {
            options.ranks = resources::batch_ranks();
        }
        let most = options.ranks.unwrap_or(u32::MAX);
        options.nodes = resources::batch_nodes().map(|nodes| nodes.min(most));
    }
    if open && options.ranks.is_none() {
        options.ranks_per_node = Some(resources::local_cpus());
    }
}

/// This frees the mesh, whose memory the ranks on this host may need.
fn write_parts(handoff: Handoff<'_>, case: &mut Case) -> Result<Shape> {
    match (&case.workload, case.partitioned.take(), &case.boxed) {
        (Workload::Traffic(table), ..) => parts::write_traffic(handoff, table),
        (_, Some((mesh, partition)), _) => parts::write_mesh(handoff, &mesh, &partition),
        (_, _, Some(mesh)) => {
            let axes = mesh.axes().iter().filter(|axis| axis.order > 0);
            Ok(Shape::Box {
                elements: axes.map(|axis| axis.elements).collect(),
                grid: mesh.grid(),
            })
        }
        _ => bail!("this workload has no elements to run on"),
    }
}

fn conclude(
    case: &Case,
    mut measured: Report,
    library: &str,
    status: ExitStatus,
    json: bool,
) -> Result<Ending> {
    let (found, counted) = (measured.points.take(), case.points());
    if measured.verified && found != counted {
        measured.verified = false;
        measured.fault = Some(format!(
            "the set-up found {found:?}, but there are {counted:?}"
        ));
    }
    if measured.hosts > 1 && !measured.hosts_match_layout {
        eprintln!(
            "warning: the launcher did not put the ranks on {} with {} slots each, so the placement \
             is not the one asked for; set --nodes and --ranks-per-node to what the launcher uses",
            report::counted(case.layout.nodes().into(), "node"),
            case.layout.ranks_per_node()
        );
    }
    let wrong = measured
        .fault
        .as_ref()
        .map(|fault| format!("the result is wrong: {fault}"));
    let unclean =
        (!status.success()).then(|| format!("the launcher failed after the run ({status})"));
    Ok(Ending {
        output: Some(report::run::write(case, &measured, library, json)?),
        fault: wrong.or(unclean),
    })
}
