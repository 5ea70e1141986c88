//! The command `run`: hands a job to `halocast-native` through the user's launcher.

mod launcher;
mod parts;
mod process;
mod program;
mod resources;
mod table;

use std::process::ExitStatus;

use anyhow::{Result, bail, ensure};
use clap::{Args, value_parser};
use halocast_plan::choices::Buffers;
use halocast_plan::plan::Plan;
use halocast_plan::workload::Workload;
use halocast_sim::prediction::predict;
use halocast_sim::site::Site;
use halocast_traces::handoff::{Handoff, Operation, Outcome, Problem, Row, Shape, Task};
use halocast_traces::job::{Job, JobOptions, WorkloadOptions};

use self::launcher::Launcher;
use self::process::Scratch;
use self::program::Native;
use self::table::TableOptions;
pub use self::table::refuse_conflicts;
use crate::case::Case;
use crate::report::{self, run::Measurement};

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
    #[command(flatten)]
    table: TableOptions,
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
    let table = &options.table;
    let (operations, methods) = (table.operations(&job)?, table.methods(&job.options)?);
    let on_gpus = methods.iter().any(|method| method.buffers.on_gpu());
    ensure!(
        !on_gpus || matches!(job.workload, WorkloadOptions::Gs(_)),
        "run keeps traffic on the CPU, so it can use only --buffers host; gs and predict take the others"
    );
    let buffers = methods[0].buffers;
    job.options.buffers = Some(buffers);
    let mut jobs = table.jobs(&job)?;
    let native = Native::find()?;
    let per_node = || match on_gpus.then(|| native.gpus()).flatten() {
        None if buffers == Buffers::Host => resources::local_cpus(),
        gpus => gpus.unwrap_or(1),
    };
    fill_what_is_here(&mut job, per_node);
    for one in &mut jobs {
        one.options.clone_from(&job.options);
    }
    let launcher = match &options.launcher {
        Some(command) => Launcher::named(command)?,
        None => Launcher::find(&native.description)?,
    };
    let mut cases = table::load(&jobs)?;
    let layout = cases[0].layout.clone();
    if options.launcher.is_none() {
        resources::check_room(layout.ranks())?;
    }

    let scratch = Scratch::create()?;
    let handoff = Handoff(scratch.path());
    let mut problems: Vec<Problem> = Vec::new();
    for (job, case) in jobs.into_iter().zip(&mut cases) {
        // One mesh serves every order.
        let shape = match problems.first() {
            Some(first) if case.boxed.is_none() => first.shape.clone(),
            _ => write_parts(handoff, case)?,
        };
        problems.push(Problem { job, shape });
    }
    let outline = cases[0].workload.outline();
    let allowed = methods.into_iter();
    let task = Task {
        problems,
        operations,
        methods: (allowed.filter(|method| outline.allows(method.algorithm).is_ok())).collect(),
        trial: table.has_trial(&job),
        nodes: layout.nodes(),
        ranks_per_node: layout.ranks_per_node(),
        slots: layout.slots().to_vec(),
        iterations: options.iterations,
    };
    handoff.write_task(&task)?;
    let mut command = launcher.command(&layout);
    let typed = launcher::as_typed(&command);
    let (scratch, status) = scratch.run_with_directory(command.arg(&native.path))?;

    let (handoff, library) = (Handoff(scratch.path()), &native.description.library);
    let ranks = layout.ranks();
    match handoff.read_outcome()? {
        Some(Outcome::Ran(rows)) => {
            let measure = |row| interpret(&task, &cases, row);
            let measurements: Vec<_> = rows.into_iter().map(measure).collect();
            let fault = judge(&measurements, status)?;
            let output = match table.is_table() {
                true => report::comparison::write(&measurements, library, json),
                false => report::run::write(&measurements[0], library, json),
            };
            let output = Some(output?);
            Ok(Ending { output, fault })
        }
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
            fault: Some(format!("the ranks ended before they had a result ({status})")),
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
    let JobOptions { machine, allocation, engine, .. } = &job.options;
    ensure!(
        allocation.is_none(),
        "run gets its nodes from the launcher, so it cannot use --allocation; name hosts in --launcher"
    );
    ensure!(
        engine.is_none() || machine.is_some(),
        "run predicts nothing without --machine, so it cannot use --engine; name a machine, or leave it out"
    );
    ensure!(
        !matches!(&job.workload, WorkloadOptions::Gs(gs) if gs.elements.is_some()),
        "run needs real elements, and --elements only scales a mesh's traffic; leave it out, or use predict"
    );
    Ok(())
}

/// Without a machine to describe the nodes, sizes left out come from the batch job and from this host.
fn fill_what_is_here(Job { workload, options }: &mut Job, per_node: impl FnOnce() -> u32) {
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
        options.ranks_per_node = Some(per_node());
    }
}

/// This frees the mesh, whose memory the ranks on this host may need.
fn write_parts(handoff: Handoff<'_>, case: &mut Case) -> Result<Shape> {
    match (&case.workload, case.partitioned.take(), &case.boxed) {
        (Workload::Traffic(table), ..) => parts::write_traffic(handoff, table),
        (_, Some((mesh, partition)), _) => parts::write_mesh(handoff, &mesh, &partition),
        (_, _, Some(mesh)) => {
            let axes = mesh.axes().iter().filter(|axis| axis.order > 0);
            Ok(Shape::Box { elements: axes.map(|axis| axis.elements).collect(), grid: mesh.grid() })
        }
        _ => bail!("this workload has no elements to run on"),
    }
}

/// Checks a row's counts against the serial ones and, given a machine, predicts it.
fn interpret<'a>(task: &'a Task, cases: &'a [Case], mut row: Row) -> Measurement<'a> {
    let (job, case) = (&task.problems[row.problem].job, &cases[row.problem]);
    if let Ok(measured) = &mut row.result {
        let (found, counted) = (measured.points.take(), case.points());
        if measured.verified && found != counted {
            measured.verified = false;
            measured.fault = Some(format!("the set-up found {found:?}, but there are {counted:?}"));
        }
    }
    let modelled = matches!(row.operation, None | Some(Operation::GatherScatter));
    let prediction = (job.options.machine.is_some() && modelled && row.result.is_ok()).then(|| {
        let site = Site::new(&case.machine, &case.block, Default::default(), 0)?;
        let plan = Plan::new(&case.workload, row.choices, &case.layout)?;
        let engine = job.options.engine.unwrap_or_default();
        Ok(predict(&site, &case.layout, &case.workload, &plan, engine)?)
    });
    Measurement { job, case, row, prediction }
}

/// The first thing that went wrong on the machine. If nothing could run at all, that is an error.
fn judge(measurements: &[Measurement<'_>], status: ExitStatus) -> Result<Option<String>> {
    let results = || measurements.iter().map(|one| &one.row.result);
    let Some(first) = results().flatten().next() else {
        let reason = results().find_map(|result| result.as_ref().err());
        bail!("{}", reason.map_or("nothing was measured", String::as_str));
    };
    if first.hosts > 1 && !first.hosts_match_layout {
        let layout = &measurements[0].case.layout;
        eprintln!(
            "warning: the launcher did not put the ranks on {} with {} slots each, so the placement \
             is not the one asked for; set --nodes and --ranks-per-node to what the launcher uses",
            report::counted(layout.nodes().into(), "node"),
            layout.ranks_per_node()
        );
    }
    let wrong = results().flatten().find_map(|report| report.fault.as_ref());
    let wrong = wrong.map(|fault| format!("the result is wrong: {fault}"));
    let unclean =
        (!status.success()).then(|| format!("the launcher failed after the run ({status})"));
    Ok(wrong.or(unclean))
}
