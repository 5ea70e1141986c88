//! One launch of some cases, and what its journals say afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use halocast_models::FaultKind;
use halocast_traces::probes::{Event, Journal, ProbeTask, Record, Series};
use halocast_traces::watch::Stall;

use super::scope::Counts;
use crate::run::launcher::{Launch, Nodes, as_typed};
use crate::run::process::Scratch;
use crate::run::program::Native;
use crate::run::watchdog::{Watchdog, who_waits};

/// The limit for a call that has already hung for the whole time limit.
const KNOWN_HANG: Duration = Duration::from_secs(2);

/// What a launcher gets beyond the time limit to start or end its processes.
const LAUNCHING: Duration = Duration::from_secs(40);

/// A stillness after which the journals are read, since not every launcher ends a job whose rank has died.
const SUSPICIOUS: Duration = Duration::from_secs(1);

/// How much of what a launch has printed is kept.
const OUTPUT_BYTES: usize = 1 << 14;

/// One size of one series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub series: Series,
    pub bytes: u32,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FaultKind,
    pub layout: Counts,
    /// Nothing if it came before the first case or after the last.
    pub case: Option<Case>,
    /// The case's place in its launch.
    pub index: usize,
    /// The calls in which ranks hung or died.
    pub calls: BTreeSet<String>,
    /// What was seen.
    pub what: String,
    /// What the launch printed, unless it lived on.
    pub output: String,
}

/// What came of a launch.
#[derive(Default)]
pub struct Outcome {
    /// The cases that all ranks finished, rightly or wrongly.
    pub done: usize,
    /// In the order of the cases. A hang or a crash is the last.
    pub failures: Vec<Failure>,
    pub no_gpu: Option<String>,
    pub unaware: Option<String>,
}

/// How a launch differs from the usual.
#[derive(Default)]
pub struct Conditions {
    pub environment: BTreeMap<String, String>,
    /// For the launcher.
    pub options: Vec<String>,
    /// When to end it, with cases left.
    pub deadline: Option<Instant>,
    /// Whether to open the GPUs even if no case needs them.
    pub gpus: bool,
}

/// Launches cases, one launch after another.
pub struct Rig<'a> {
    native: &'a Native,
    nodes: Nodes,
    scratch: Scratch,
    timeout: Duration,
    seed: u64,
    launches: u32,
    /// The calls that have hung for the whole time limit.
    hung: BTreeSet<String>,
    /// What the user should know besides the faults.
    pub notes: Vec<String>,
}

/// Why a launch was ended from outside.
enum Stop {
    Deadline,
    Death,
    Stuck(Vec<Stall>),
}

/// The launcher's own, and the calls that probes make past any wrappers, are not under test.
fn under_test(call: &str) -> bool {
    call.starts_with("MPI_")
}

fn records(directory: &Path) -> Vec<Record> {
    Journal::list(directory).filter_map(|path| Journal::read(&path).ok()).collect()
}

fn rank_of(record: &Record) -> Option<u32> {
    record.events.iter().find_map(|event| match event {
        Event::Joined { rank, .. } => Some(*rank),
        _ => None,
    })
}

fn events(records: &[Record]) -> impl Iterator<Item = (&Record, &Event)> {
    records.iter().flat_map(|record| record.events.iter().map(move |event| (record, event)))
}

/// The process that failed first, and how.
fn first_death(records: &[Record]) -> Option<(&Record, &str)> {
    let deaths = events(records).filter_map(|(record, event)| match event {
        Event::Failed { when, how } => Some((when, record, how.as_str())),
        _ => None,
    });
    deaths.min_by_key(|death| death.0).map(|(_, record, how)| (record, how))
}

fn about(record: &Record, what: &str) -> String {
    rank_of(record).map_or(what.to_owned(), |rank| format!("rank {rank}: {what}"))
}

impl<'a> Rig<'a> {
    pub fn new(native: &'a Native, nodes: Nodes, timeout: Duration, seed: u64) -> Result<Self> {
        let (scratch, hung, notes) = (Scratch::on(None)?, BTreeSet::new(), Vec::new());
        Ok(Self { native, nodes, scratch, timeout, seed, launches: 0, hung, notes })
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Finds out whether the ranks of `layout` have GPUs, and an MPI that takes their memory.
    pub fn survey_gpus(&mut self, layout: &Counts) -> Result<Outcome> {
        self.run(layout, &[], &Conditions { gpus: true, ..Conditions::default() })
    }

    /// Runs `cases` until the first hang or crash. It is an error if the launcher does not start the job.
    pub fn run(
        &mut self,
        layout: &Counts,
        cases: &[Case],
        conditions: &Conditions,
    ) -> Result<Outcome> {
        self.launches += 1;
        let directory = self.scratch.path().join(self.launches.to_string());
        fs::create_dir(&directory)?;
        let Launch { mut command, processes, members, crowded } = self.nodes.launch(&layout.0)?;
        let alike = cases.chunk_by(|one, next| one.series == next.series);
        let task = ProbeTask {
            processes,
            members,
            series: alike
                .map(|all| (all[0].series, all.iter().map(|one| one.bytes).collect()))
                .collect(),
            gpus: conditions.gpus || cases.iter().any(|case| case.series.on_device),
            crowded,
            seed: self.seed,
            environment: conditions.environment.clone(),
        };
        task.write(&directory)?;
        let typed = as_typed(command.args(&conditions.options));
        command.arg(&self.native.path).arg(&directory).arg("--probe");
        let (log, start) = (directory.join("output"), Instant::now());
        let short = KNOWN_HANG.min(self.timeout);
        let (mut watchdog, mut stop) = (Watchdog::open(&directory, short)?, None);
        watchdog.watch.ask_for_pulse()?;
        let mut next_reading = SUSPICIOUS;
        let status = self.scratch.supervise(&mut command, &File::create(&log)?, || {
            let known =
                |stall: &Stall| stall.call.as_ref().is_some_and(|call| self.hung.contains(call));
            let stuck = watchdog
                .stuck(|stalls| if stalls.iter().any(known) { short } else { self.timeout });
            let silent = watchdog.still > 2 * self.timeout + LAUNCHING;
            let suspicious = watchdog.still > SUSPICIOUS && start.elapsed() > next_reading;
            if suspicious {
                next_reading = start.elapsed() + SUSPICIOUS;
            }
            // A launch that stands still is not cut short, since that would hide its hang.
            let late = conditions.deadline.is_some_and(|deadline| Instant::now() > deadline);
            stop = if (suspicious || stuck.is_some()) && first_death(&records(&directory)).is_some()
            {
                Some(Stop::Death)
            } else if stuck.is_some() || silent {
                Some(Stop::Stuck(stuck.unwrap_or_default()))
            } else {
                (late && watchdog.still.is_zero()).then_some(Stop::Deadline)
            };
            stop.is_some()
        })?;
        drop(watchdog);
        let printed = fs::read(&log)?;
        let output =
            String::from_utf8_lossy(&printed[..printed.len().min(OUTPUT_BYTES)]).into_owned();
        let records = records(&directory);
        fs::remove_dir_all(&directory).ok();
        if matches!(stop, Some(Stop::Deadline)) || !records.is_empty() {
            self.check_job(layout, &records, processes, &typed)?;
            return Ok(self.interpret(layout, cases, &records, stop, output));
        }
        bail!(
            "`{typed}` did not bring up the ranks ({status}). It must be a launcher of {}, which \
             halocast-native was built with, and every node must see {} and {}\n{}",
            self.native.description.library,
            self.native.path.display(),
            self.scratch.path().display(),
            output.trim_end()
        )
    }

    /// Refuses a job of another size, and notes one that is spread in another way.
    fn check_job(
        &mut self,
        layout: &Counts,
        records: &[Record],
        wanted: u32,
        typed: &str,
    ) -> Result<()> {
        let expected =
            layout.0.iter().flat_map(|&count| std::iter::repeat_n(count, count as usize));
        for (_, event) in events(records) {
            match *event {
                Event::Started { processes } if processes != wanted => bail!(
                    "`{typed}` started a job of {processes}, not of {wanted} ranks. It probably belongs to \
                     another MPI than {}, which halocast-native was built with; name that MPI's launcher \
                     with --launcher (srun may need --mpi=pmix or --mpi=pmi2)",
                    self.native.description.library
                ),
                Event::Joined { rank, on_node }
                    if expected.clone().nth(rank as usize) != Some(on_node) =>
                {
                    self.note(format!("`{typed}` did not put the ranks on the nodes as {layout}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn interpret(
        &mut self,
        layout: &Counts,
        cases: &[Case],
        records: &[Record],
        stop: Option<Stop>,
        output: String,
    ) -> Outcome {
        let failure = |kind, index: Option<usize>, calls, what, output| Failure {
            kind,
            layout: layout.clone(),
            case: index.and_then(|index| cases.get(index).copied()),
            index: index.unwrap_or(0),
            calls,
            what,
            output,
        };
        let (mut outcome, mut wrong) = (Outcome::default(), BTreeMap::new());
        for (record, event) in events(records) {
            match event {
                Event::Wrong { case, what } => {
                    drop(wrong.insert((*case, rank_of(record)), about(record, what)))
                }
                Event::NoGpu(reason) => outcome.no_gpu = Some(reason.clone()),
                Event::Unaware(reason) => outcome.unaware = Some(reason.clone()),
                _ => {}
            }
        }
        for ((case, _), what) in wrong {
            if outcome.failures.last().is_none_or(|last| last.index != case) {
                let kind = FaultKind::WrongResult;
                outcome.failures.push(failure(
                    kind,
                    Some(case),
                    BTreeSet::new(),
                    what,
                    String::new(),
                ));
            }
        }
        // A rank enters a case only when all have finished the one before.
        let reached = records.iter().filter_map(|record| record.case).max();
        outcome.done = reached.unwrap_or(0);
        let finished = records.iter().all(|record| record.events.contains(&Event::Finished));
        let tested = |calls: &mut dyn Iterator<Item = &Option<String>>| -> BTreeSet<String> {
            calls.flatten().filter(|call| under_test(call)).cloned().collect()
        };
        let everywhere = tested(&mut records.iter().map(|record| &record.call));
        let (kind, calls, what) = match (stop, first_death(records)) {
            (Some(Stop::Deadline), _) => return outcome,
            _ if finished => return outcome,
            (Some(Stop::Stuck(stalls)), _) if stalls.is_empty() => {
                (FaultKind::Hang, everywhere, "all ranks fell silent".into())
            }
            (Some(Stop::Stuck(stalls)), _) => {
                self.hung.extend(everywhere.iter().cloned());
                let lines: Vec<_> =
                    who_waits(&stalls).lines().map(|line| line.trim().to_owned()).collect();
                (FaultKind::Hang, everywhere, lines.join("; "))
            }
            (_, Some((record, how))) => {
                (FaultKind::Crash, tested(&mut [&record.call].into_iter()), about(record, how))
            }
            (_, None) => (FaultKind::Crash, everywhere, "the job was aborted".into()),
        };
        outcome.failures.push(failure(kind, reached, calls, what, output));
        outcome
    }
}
