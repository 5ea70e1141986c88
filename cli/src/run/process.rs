//! Runs the launcher, and leaves nothing behind however the run ends.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::{env, io};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

/// The directory of a run, and the watch for signals that would otherwise strand it.
pub struct Scratch {
    directory: TempDir,
    signals: Signals,
}

impl Scratch {
    /// Compute nodes usually see the working and home directories, but have their own `/tmp`.
    pub fn create() -> Result<Self> {
        let signals = Signals::new([SIGINT, SIGTERM, SIGCHLD])?;
        let parents = [env::current_dir().ok(), env::home_dir(), Some(env::temp_dir())];
        let create = |parent| tempfile::Builder::new().prefix(".halocast-").tempdir_in(parent).ok();
        let directory = parents.into_iter().flatten().find_map(create).context(
            "cannot write in the working, home or temporary directory; \
             run halocast in a writable directory that all nodes share",
        )?;
        Ok(Self { directory, signals })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Runs `command` to its end, with the directory as its last argument and all its output on standard error.
    ///
    /// On Ctrl-C or SIGTERM this ends the command, removes the directory and dies of that signal.
    pub fn run_with_directory(mut self, command: &mut Command) -> Result<(Self, ExitStatus)> {
        if let Some(signal) = self.signals.pending().find(|&signal| signal != SIGCHLD) {
            self.die_of(signal);
        }
        // In its own group the launcher gets just our SIGTERM. On SIGINT srun only prints its state,
        // and on a second signal Open MPI skips its clean-up.
        command.arg(self.path()).process_group(0).stdin(Stdio::null()).stdout(io::stderr());
        let mut child =
            command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let mut interruption = None;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            for signal in self.signals.wait().filter(|&signal| signal != SIGCHLD) {
                let order = if interruption.replace(signal).is_none() {
                    Signal::TERM
                } else {
                    Signal::KILL
                };
                // This fails only if the group has just ended by itself.
                kill_process_group(Pid::from_child(&child), order).ok();
            }
        };
        match interruption {
            Some(signal) => self.die_of(signal),
            None => Ok((self, status)),
        }
    }

    /// A shell stops its script only if the command died of the signal.
    fn die_of(self, signal: c_int) -> ! {
        drop(self);
        signal_hook::low_level::emulate_default_handler(signal).ok();
        std::process::exit(128 + signal)
    }
}
