//! Placement files: each rank's slot, in the order of the ranks.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;

use crate::text_lines::{Fields, TextLines, excerpt};

/// A placement file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SlotsError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: SlotsProblem,
}

/// What is wrong with a placement file.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SlotsProblem {
    #[error("{0}; a placement is block, cyclic, random, best, or a file of slots")]
    Unreadable(#[from] io::Error),
    #[error("{0}; write {{\"slots\": [...]}} with a slot for each rank")]
    Json(#[from] serde_json::Error),
    #[error("line {line}: `{text}` is not a slot; write a whole number from 0 for each rank")]
    NotASlot { line: u64, text: String },
}

#[derive(Deserialize)]
struct Listing {
    slots: Vec<u32>,
}

/// Reads whole numbers between blanks, commas, semicolons or line ends, with `#` starting a comment.
/// A `.json` file holds an object with the list under `slots`.
pub fn read(path: &Path) -> Result<Vec<u32>, SlotsError> {
    parse(path).map_err(|problem| SlotsError { path: path.to_owned(), problem })
}

fn parse(path: &Path) -> Result<Vec<u32>, SlotsProblem> {
    let file = fs::File::open(path)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        let text = io::read_to_string(file)?;
        return Ok(serde_json::from_str::<Listing>(text.trim_start_matches('\u{feff}'))?.slots);
    }
    let (mut lines, mut slots) = (TextLines::new(file)?, Vec::new());
    while let Some(line) = lines.next_line()? {
        let before_comment = line.text.split(|&byte| byte == b'#').next().unwrap_or_default();
        for field in Fields(before_comment) {
            let slot = field.whole_number.and_then(|slot| u32::try_from(slot).ok());
            slots.push(slot.ok_or_else(|| SlotsProblem::NotASlot {
                line: line.number,
                text: excerpt(field.text),
            })?);
        }
    }
    Ok(slots)
}
