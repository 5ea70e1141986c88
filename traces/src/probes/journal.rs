//! One process's file, which holds all that matters at every moment, since the process may die at any.
//!
//! Its first line is overwritten with the case and the call that are under way. Events follow it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const PREFIX: &str = "journal-";
const FIRST_LINE: usize = 64;

/// Something that a process has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Event {
    /// MPI has started, with so many processes.
    Started { processes: u32 },
    /// It takes part as `rank`, and shares memory with so many ranks, itself included.
    Joined { rank: u32, on_node: u32 },
    /// Why it has no GPU.
    NoGpu(String),
    /// Why its MPI is not expected to take device buffers.
    Unaware(String),
    /// What was wrong in the result of `case`.
    Wrong { case: usize, what: String },
    /// When a call returned an error or the process died, and `how`.
    Failed { when: SystemTime, how: String },
    /// `MPI_Finalize` has returned.
    Finished,
}

/// A journal, open for writing.
pub struct Journal {
    first_line: File,
    events: File,
}

/// What a journal holds.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The case under way: none before the first, and their count after the last.
    pub case: Option<usize>,
    /// The last MPI call begun in it.
    pub call: Option<String>,
    /// In order.
    pub events: Vec<Event>,
}

impl Journal {
    /// Where the journal of the process called `name` is.
    pub fn path(directory: &Path, name: &str) -> PathBuf {
        directory.join(format!("{PREFIX}{name}"))
    }

    /// Makes an empty journal.
    pub fn create(path: &Path) -> io::Result<Self> {
        fs::write(path, " ".repeat(FIRST_LINE) + "\n")?;
        Self::open(path)
    }

    /// Opens one that exists.
    pub fn open(path: &Path) -> io::Result<Self> {
        let first_line = File::options().write(true).open(path)?;
        Ok(Self { first_line, events: File::options().append(true).open(path)? })
    }

    /// Notes the case and the call that are under way.
    pub fn place(&self, case: Option<usize>, call: &str) -> io::Result<()> {
        let case = case.map_or("-".into(), |case| case.to_string());
        let line = format!("{case} {call}");
        self.first_line.write_all_at(format!("{line:FIRST_LINE$.FIRST_LINE$}").as_bytes(), 0)
    }

    /// Adds `event`.
    pub fn note(&self, event: &Event) -> io::Result<()> {
        (&self.events).write_all((serde_json::to_string(event)? + "\n").as_bytes())
    }

    /// The journals in a launch's `directory`.
    pub fn list(directory: &Path) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let is_one = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(PREFIX);
        entries.filter(is_one).map(|entry| entry.path())
    }

    /// Loads a journal, but for a last line that its writer did not finish.
    pub fn read(path: &Path) -> io::Result<Record> {
        let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
        let mut lines = text.lines();
        let mut place = lines.next().unwrap_or_default().split_whitespace();
        Ok(Record {
            case: place.next().and_then(|case| case.parse().ok()),
            call: place.next().map(str::to_owned),
            events: lines.filter_map(|line| serde_json::from_str(line).ok()).collect(),
        })
    }
}
