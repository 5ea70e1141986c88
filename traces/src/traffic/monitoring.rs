//! The profiles that Open MPI's monitoring writes, one for each rank.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use halocast_plan::layout::MAX_RANKS;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};
use rayon::prelude::*;

use super::{Traffic, TrafficError, invalid, unreadable};
use crate::text_lines::{Fields, TextLines, excerpt};

/// The profiles in one file.
#[derive(Default)]
struct Profiles {
    totals: Vec<Message>,
    counts: Vec<u64>,
    left_out: u64,
    /// The rank that wrote each.
    writers: Vec<u32>,
    /// Whether the last profile has named its writer.
    is_named: bool,
    /// Those of `MPI_COMM_WORLD`, or else one more than the highest rank.
    ranks: u32,
}

/// Reads files of one or more profiles, and folders of them. One rank's file stands for its run.
pub(super) fn read(given: &[PathBuf], with_collectives: bool) -> Result<Traffic, TrafficError> {
    let mut paths = Vec::new();
    for path in given {
        match path.is_dir() {
            true => paths.extend(profiles_in(path, "")?),
            false => paths.push(path.clone()),
        }
    }
    let read_all = |paths: &[PathBuf]| -> Result<Vec<_>, _> {
        let files: Vec<_> =
            paths.par_iter().map(|path| read_file(path, with_collectives)).collect();
        files.into_iter().collect()
    };
    let mut files = read_all(&paths)?;
    if let ([path], [file]) = (given, &files[..])
        && file.writers.len() == 1
        && let Some(siblings) = siblings(path)
    {
        (files, paths) = (read_all(&siblings)?, siblings);
    }
    let ranks = files.iter().map(|file| file.ranks).max().unwrap_or(0);
    if ranks == 0 {
        let problem = "no profile here has a line about a rank; record with `--mca \
                       pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3`";
        return Err(invalid(&given[0], None, problem));
    }
    let mut file_of_rank = vec![None; ranks as usize];
    for (file, path) in files.iter().zip(&paths) {
        for &rank in &file.writers {
            if let Some(other) = file_of_rank[rank as usize].replace(path) {
                let problem = format!(
                    "rank {rank} has a profile in {} too; give the files of one run",
                    other.display()
                );
                return Err(invalid(path, None, problem));
            }
        }
    }
    if let Some(rank) = file_of_rank.iter().position(Option::is_none) {
        let problem =
            format!("the run had {ranks} ranks, but rank {rank} has no profile; give them all");
        return Err(invalid(&given[0], None, problem));
    }
    Ok(Traffic {
        ranks,
        totals: files.iter().flat_map(|file| file.totals.iter().copied()).collect(),
        counts: Some(files.iter().flat_map(|file| file.counts.iter().copied()).collect()),
        left_out: Bytes(files.iter().map(|file| file.left_out).fold(0, u64::saturating_add)),
    })
}

/// The name before `.RANK.prof`.
fn run_name(path: &Path) -> Option<&str> {
    let (name, rank) = path.file_stem()?.to_str()?.rsplit_once('.')?;
    rank.parse::<u32>().is_ok().then_some(name)
}

fn siblings(path: &Path) -> Option<Vec<PathBuf>> {
    let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    profiles_in(folder, run_name(path)?).ok().filter(|paths| paths.len() > 1)
}

/// The `.prof` files of the run called `name`, or all of them if that is empty.
fn profiles_in(folder: &Path, name: &str) -> Result<Vec<PathBuf>, TrafficError> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut paths: Vec<_> =
        entries.map_err(unreadable(folder))?.iter().map(|entry| entry.path()).collect();
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("prof"))
            && (name.is_empty() || run_name(path) == Some(name))
            // macOS puts a hidden file beside each one that it copies.
            && !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"._")
    });
    paths.sort_unstable();
    match paths.is_empty() {
        true => {
            Err(invalid(folder, None, "the folder has no .prof files of Open MPI's monitoring"))
        }
        false => Ok(paths),
    }
}

fn read_file(path: &Path, with_collectives: bool) -> Result<Profiles, TrafficError> {
    let mut lines = File::open(path).and_then(TextLines::wide).map_err(unreadable(path))?;
    let mut profiles = Profiles::default();
    while let Some(line) = lines.next_line().map_err(unreadable(path))? {
        if profiles.add(line.text, with_collectives).is_none() {
            let problem = format!(
                "found `{}`; expected a line such as `E 0 1 4096 bytes 2 msgs sent`, with ranks below {MAX_RANKS}",
                excerpt(line.text)
            );
            return Err(invalid(path, Some(line.number), problem));
        }
    }
    Ok(profiles)
}

impl Profiles {
    /// `None` for a line that is damaged.
    fn add(&mut self, line: &[u8], with_collectives: bool) -> Option<()> {
        let mut fields = Fields(line);
        let rank = |fields: &mut Fields| {
            fields
                .next()?
                .whole_number
                .filter(|&rank| rank < MAX_RANKS.into())
                .map(|rank| rank as u32)
        };
        let kind = match fields.next()?.text {
            [letter] => letter.to_ascii_uppercase(),
            word if word.eq_ignore_ascii_case(b"O2A") => {
                return self.written_by(rank(&mut fields)?);
            }
            // A title, or the totals of a communicator.
            word => {
                let is_total =
                    [b"A2O", b"A2A"].iter().any(|total| word.eq_ignore_ascii_case(*total));
                return (is_total || word.starts_with(b"#") || self.writers.is_empty())
                    .then_some(());
            }
        };
        match kind {
            b'#' => {
                self.is_named &=
                    !fields.next().is_some_and(|word| word.text.eq_ignore_ascii_case(b"POINT"))
            }
            b'D' if fields.next()?.text.eq_ignore_ascii_case(b"MPI_COMM_WORLD") => {
                let ranks = 1 + memchr::memchr_iter(b',', fields.0.trim_ascii_end()).count();
                self.ranks = self.ranks.max(ranks.min(MAX_RANKS as usize) as u32);
            }
            b'D' | b'C' => {}
            b'E' | b'I' | b'S' | b'R' => {
                let (own, peer) = (rank(&mut fields)?, rank(&mut fields)?);
                let mut amount = |unit: &[u8]| {
                    let number = fields.next()?.whole_number?;
                    fields.next()?.text.eq_ignore_ascii_case(unit).then_some(number)
                };
                let (bytes, count) = (amount(b"bytes")?, amount(b"msgs")?);
                self.written_by(own)?;
                self.ranks = self.ranks.max(peer + 1);
                // `R` is what a rank fetched from its peer's window.
                let [from, to] = if kind == b'R' { [peer, own] } else { [own, peer] }.map(Rank);
                if kind == b'I' && !with_collectives {
                    self.left_out = self.left_out.saturating_add(bytes);
                } else if from != to && (bytes > 0 || count > 0) {
                    self.totals.push(Message { from, to, bytes: Bytes(bytes) });
                    self.counts.push(count.max(1));
                }
            }
            _ => return self.writers.is_empty().then_some(()),
        }
        Some(())
    }

    fn written_by(&mut self, rank: u32) -> Option<()> {
        if !self.is_named || self.writers.last() != Some(&rank) {
            self.writers.push(rank);
            (self.is_named, self.ranks) = (true, self.ranks.max(rank + 1));
        }
        Some(())
    }
}
