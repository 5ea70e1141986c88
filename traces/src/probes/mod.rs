//! What `halocast check` asks of the ranks, and the journals in which they answer.

mod catalogue;
mod journal;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

pub use catalogue::{
    Access, Arithmetic, Collective, Completion, Epoch, Form, Grouping, Probe, Receive, Send, Spans,
};
pub use journal::{Event, Journal, Record};

const TASK: &str = "probes.json";

/// The size of each message in a deep queue.
pub const QUEUED_BYTES: u32 = 8;

/// Where a probe's buffers lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Placing {
    /// Aligned, and kept from one call to the next.
    Reused,
    /// At an odd number of values from there.
    Offset,
    /// Freed and allocated again, which usually gives the old address to new pages.
    Reallocated,
}

/// A probe with all but its size fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Series {
    /// The calls.
    pub probe: Probe,
    /// The root, or 0 for calls without one.
    pub root: u32,
    /// Whether the buffers are on a GPU.
    pub on_device: bool,
    /// Where they lie.
    pub placing: Placing,
}

impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let traits = [
            self.probe.particulars(),
            self.probe.has_root().then(|| format!("root {}", self.root)),
            self.on_device.then(|| "device buffers".into()),
            (self.placing == Placing::Offset).then(|| "offset buffers".into()),
            (self.placing == Placing::Reallocated).then(|| "reallocated buffers".into()),
        ];
        formatter.write_str(&self.probe.calls().join(", "))?;
        traits.into_iter().flatten().try_for_each(|words| write!(formatter, "; {words}"))
    }
}

/// What one launch runs: each size of each series, in order, with a barrier after each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbeTask {
    /// The processes that the launcher is to start.
    pub processes: u32,
    /// Those that take part, ascending. The others sleep.
    pub members: Vec<u32>,
    /// The series, each with its sizes. A case is one size of one, and cases are numbered from 0.
    pub series: Vec<(Series, Vec<u32>)>,
    /// Whether each opens a GPU.
    pub gpus: bool,
    /// Whether the processes may outnumber their CPUs.
    pub crowded: bool,
    /// Varies the data.
    pub seed: u64,
    /// Variables that each process gets beside those of the launcher.
    pub environment: BTreeMap<String, String>,
}

impl ProbeTask {
    /// Stores the task in a launch's `directory`.
    pub fn write(&self, directory: &Path) -> io::Result<()> {
        fs::write(directory.join(TASK), serde_json::to_vec(self)?)
    }

    /// Loads it.
    pub fn read(directory: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(directory.join(TASK))?)?)
    }
}
