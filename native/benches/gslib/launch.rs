//! Starts a benchmark again, under the launcher.

use std::process::Command;

use anyhow::{Result, ensure};

/// Runs this program with its own arguments and `--on-rank`, on each number of ranks in turn.
pub fn again_on(launcher: &str, rank_counts: &[u32]) -> Result<()> {
    let words = shlex::split(launcher).unwrap_or_default();
    ensure!(!words.is_empty(), "the launcher is not a command");
    for ranks in rank_counts {
        let status = Command::new(&words[0])
            .args(&words[1..])
            .args(["-n", &ranks.to_string()])
            .arg(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .arg("--on-rank")
            .status()?;
        ensure!(status.success(), "the run on {ranks} ranks failed");
    }
    Ok(())
}
