//! The nodes that a batch system has given this shell.

use std::collections::HashSet;
use std::{env, fs};

use anyhow::{Result, ensure};

const MOST_RANKS_ON_A_SMALL_HOST: u32 = 256;

/// Whether this is inside a Slurm job.
pub fn in_slurm_job() -> bool {
    env::var_os("SLURM_JOB_ID").is_some()
}

/// The nodes of the Slurm or PBS job that this is inside, if any.
pub fn batch_nodes() -> Option<u32> {
    if in_slurm_job() {
        return env::var("SLURM_JOB_NUM_NODES").ok()?.parse().ok();
    }
    // PBS lists a node once for each of its ranks.
    let list = fs::read_to_string(env::var_os("PBS_NODEFILE")?).ok()?;
    Some(list.split_whitespace().collect::<HashSet<_>>().len() as u32).filter(|&nodes| nodes > 0)
}

/// The tasks that the Slurm job asked for, if it did.
pub fn batch_ranks() -> Option<u32> {
    env::var("SLURM_NTASKS").ok()?.parse().ok()
}

/// The CPUs that this process may use.
pub fn local_cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32)
}

/// Refuses a job that was surely meant for a cluster, before it starts thousands of processes here.
pub fn check_room(ranks: u32) -> Result<()> {
    let cpus = local_cpus();
    let most = MOST_RANKS_ON_A_SMALL_HOST.max(2 * cpus);
    ensure!(
        ranks <= most || batch_nodes().is_some(),
        "{ranks} ranks are too many for this host's {cpus} CPUs (the limit is {most}); use fewer, \
         run inside a batch job, or name a launcher with --launcher"
    );
    Ok(())
}
