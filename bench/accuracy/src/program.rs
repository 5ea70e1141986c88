//! Runs `halocast` in one data set's folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::data::Row;

pub struct Program {
    path: PathBuf,
    pub folder: PathBuf,
}

/// What `validate` says of one row.
#[derive(Clone, Copy, Deserialize)]
pub struct Verdict {
    line: usize,
    pub measured: f64,
    pub predicted: f64,
    pub within_interval: bool,
}

#[derive(Deserialize)]
struct Validation {
    rows: Vec<Verdict>,
}

impl Program {
    pub fn new(path: &Path, folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        Ok(Self { path: path.canonicalize().with_context(|| path.display().to_string())?, folder })
    }

    /// Runs a command, and keeps its JSON in the file `saved`.
    pub fn run<T: DeserializeOwned>(&self, command: &str, saved: &str) -> Result<T> {
        let words = command.split(' ').chain(["--json"]);
        let output = Command::new(&self.path).args(words).current_dir(&self.folder).output()?;
        let (folder, error) = (self.folder.display(), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "`halocast {command}` failed in {folder}: {error}");
        fs::write(self.folder.join(saved), &output.stdout)?;
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Whether this file is there, and newer than the program.
    pub fn has_written(&self, name: &str) -> bool {
        let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        changed(&self.folder.join(name)) > changed(&self.path)
    }

    pub fn write(&self, name: &str, rows: &[Row]) -> Result<()> {
        let mut writer = csv::Writer::from_path(self.folder.join(name))?;
        rows.iter().try_for_each(|row| writer.serialize(row))?;
        Ok(writer.flush()?)
    }

    /// The verdicts on `rows`, in their order.
    pub fn validate(&self, name: &str, rows: &[Row], machine: &str) -> Result<Vec<Verdict>> {
        self.write(&format!("{name}.csv"), rows)?;
        let command = format!("validate {name}.csv --machine {machine}");
        let Validation { rows: mut verdicts } = self.run(&command, &format!("{name}.json"))?;
        ensure!(verdicts.len() == rows.len(), "`halocast {command}` left rows out");
        verdicts.sort_by_key(|verdict| verdict.line);
        Ok(verdicts)
    }
}
