//! Runs the launcher, and leaves nothing behind however the run ends.

use std::ffi::c_int;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use crate::emulation::Cluster;

/// Between two looks at the launcher.
const NAP: Duration = Duration::from_millis(5);

/// What a launcher gets to end its ranks in, before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// SIGHUP, where Linux says that it is not ignored, as it is under `nohup`.
fn hangup() -> Option<c_int> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    (u128::from_str_radix(mask.trim(), 16).ok()? >> (SIGHUP - 1) & 1 == 0).then_some(SIGHUP)
}

/// The directory of a run, and the watch for signals that would otherwise strand it.
pub struct Scratch {
    directory: TempDir,
    /// What the ranks call it.
    pub on_nodes: PathBuf,
    signals: Signals,
}

impl Scratch {
    /// Compute nodes usually see the working and home directories, but have their own `/tmp`.
    pub fn on(cluster: Option<&Cluster>) -> Result<Self> {
        let signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup()))?;
        let parents = match cluster {
            Some(cluster) => vec![Some(cluster.shared_directory())],
            None => vec![env::current_dir().ok(), env::home_dir(), Some(env::temp_dir())],
        };
        let create = |parent| tempfile::Builder::new().prefix(".halocast-").tempdir_in(parent).ok();
        let directory = parents.into_iter().flatten().find_map(create).context(
            "cannot write in the working, home or temporary directory; \
             run halocast in a writable directory that all nodes share",
        )?;
        let path = directory.path();
        let on_nodes = cluster.map_or(path.into(), |cluster| cluster.as_seen_inside(path));
        Ok(Self { directory, on_nodes, signals })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Runs `command` to its end, or until `is_over` says so. All its output goes to `output`.
    ///
    /// On Ctrl-C, SIGTERM or SIGHUP this ends the command, removes the directory and dies of that signal.
    pub fn supervise(
        &mut self,
        command: &mut Command,
        output: &impl AsFd,
        mut is_over: impl FnMut() -> bool,
    ) -> Result<ExitStatus> {
        if let Some(signal) = self.signals.pending().next() {
            self.die_of(signal);
        }
        // In its own group the launcher gets just our SIGTERM. On SIGINT srun only prints its state,
        // and on a second signal Open MPI skips its clean-up.
        let copy = || output.as_fd().try_clone_to_owned();
        command.process_group(0).stdin(Stdio::null()).stdout(copy()?).stderr(copy()?);
        end_with_this_process(command);
        let mut child =
            command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let group = Pid::from_child(&child);
        // This fails only if the group has just ended by itself.
        let send = |signal| kill_process_group(group, signal).ok();
        let (mut interruption, mut asked) = (None, None::<Instant>);
        // The launcher is collected last, so that its group's id is nobody else's until then.
        let ended = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while waitid(WaitId::Pid(group), ended)?.is_none() {
            let mut insists = false;
            for signal in self.signals.pending() {
                insists |= interruption.replace(signal).is_some();
            }
            if insists || asked.is_some_and(|asked| asked.elapsed() > GRACE) {
                send(Signal::KILL);
            } else if asked.is_none() && (is_over() || interruption.is_some()) {
                send(Signal::TERM);
                asked = Some(Instant::now());
            }
            thread::sleep(NAP);
        }
        // A wrapper script may have ended before the launcher that it started.
        if asked.is_none() {
            send(Signal::TERM);
        }
        let status = child.wait()?;
        match interruption.or(self.signals.pending().next()) {
            Some(signal) => self.die_of(signal),
            None => Ok(status),
        }
    }

    /// A shell stops its script only if the command died of the signal.
    fn die_of(&self, signal: c_int) -> ! {
        fs::remove_dir_all(self.path()).ok();
        signal_hook::low_level::emulate_default_handler(signal).ok();
        std::process::exit(128 + signal)
    }
}

/// Has Linux end the launcher even if this process is killed outright.
fn end_with_this_process(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and so is fit to run between fork and exec.
    unsafe {
        command
            .pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?));
    }
}
