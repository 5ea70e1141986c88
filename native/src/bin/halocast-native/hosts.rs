//! Where the ranks really are.

use anyhow::{Result, anyhow};
use halocast_native::mpi::{Communicator, Reduction};
use halocast_plan::layout::Layout;
use halocast_plan::units::Bytes;

pub struct Hosts<'a> {
    here: Communicator<'a>,
    pub count: u32,
    /// Whether each host has the ranks of one node of the layout, and no others.
    pub match_layout: bool,
}

impl<'a> Hosts<'a> {
    pub fn survey(ranks: &Communicator<'a>, layout: &Layout) -> Result<Self> {
        let here = ranks.on_this_host()?;
        let node = layout.node(ranks.rank());
        let matches =
            here.all_equal(node.0)? && layout.ranks_on(node).len() == here.size() as usize;
        let counts = [here.rank().0 == 0, !matches].map(u64::from);
        let [count, mismatches] = ranks.reduce(Reduction::Sum, counts)?;
        Ok(Self { here, count: count as u32, match_layout: mismatches == 0 })
    }

    /// Refuses what cannot fit, which the kernel would grant and then kill some process for.
    pub fn check_memory(&self, own: Bytes) -> Result<()> {
        let [needed] = self.here.reduce(Reduction::Sum, [own.0 as f64])?;
        match available_memory() {
            Some(available) if needed > available.0 as f64 => Err(anyhow!(
                "the ranks on its host need about {} of memory, but {available} is available; \
                 use more nodes or a smaller workload",
                Bytes(needed as u64)
            )),
            _ => Ok(()),
        }
    }
}

/// Linux's estimate, which it gives in KiB. Other systems go unchecked.
fn available_memory() -> Option<Bytes> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let row = table.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(Bytes(1024) * row.split_whitespace().next()?.parse::<u64>().ok()?)
}
