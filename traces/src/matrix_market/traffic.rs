//! Traffic: entry (i, j) is bytes from rank i to rank j.

use std::path::Path;

use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};

use super::parser::{Contents, parse};
use super::{MatrixError, MatrixProblem, unexpected};
use crate::text_lines::Field;

/// The messages of a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrafficFile {
    /// The number of rows.
    pub ranks: u32,
    /// In file order, repeats included, without the diagonal and zeros. An entry of a symmetric
    /// matrix is followed by its mirror image. The sizes sum to less than 2^64.
    pub messages: Vec<Message>,
}

/// Reads a coordinate or array matrix. `pattern_bytes` is the size of every message of a pattern
/// matrix, and must be `None` for any other.
pub fn read(path: &Path, pattern_bytes: Option<Bytes>) -> Result<TrafficFile, MatrixError> {
    let (ranks, read) = parse(path, Messages { pattern_bytes, list: Vec::new(), total_bytes: 0 })?;
    Ok(TrafficFile { ranks, messages: read.list })
}

struct Messages {
    pattern_bytes: Option<Bytes>,
    list: Vec<Message>,
    total_bytes: u64,
}

impl Contents for Messages {
    type Value = Bytes;

    const VALUE: &'static str = "BYTES";
    const SQUARE: &'static str = "a square matrix, with one row and one column for each rank";
    const INDEX_NOTE: &'static str = " (rank 0 is row 1)";

    fn pattern_value(&self, is_pattern: bool) -> Result<Option<Bytes>, MatrixProblem> {
        match (is_pattern, self.pattern_bytes) {
            (true, None) => Err(MatrixProblem::NeedsBytes),
            (false, Some(_)) => Err(MatrixProblem::HasOwnBytes),
            (_, bytes) => Ok(bytes),
        }
    }

    #[inline]
    fn value(field: Field, must_be_whole: bool) -> Result<Bytes, MatrixProblem> {
        match field.whole_number {
            Some(bytes) => Ok(Bytes(bytes)),
            None => round_size(field.text, must_be_whole),
        }
    }

    fn reserve(&mut self, entries: usize) {
        self.list.reserve_exact(entries);
    }

    #[inline]
    fn keeps(from: u32, to: u32, bytes: Bytes) -> bool {
        from != to && bytes != Bytes(0)
    }

    #[inline]
    fn push(&mut self, from: u32, to: u32, bytes: Bytes) -> Result<(), MatrixProblem> {
        let Some(total_bytes) = self.total_bytes.checked_add(bytes.0) else {
            return Err(MatrixProblem::TooManyBytes);
        };
        self.total_bytes = total_bytes;
        self.list.push(Message { from: Rank(from), to: Rank(to), bytes });
        Ok(())
    }
}

fn round_size(text: &[u8], must_be_whole: bool) -> Result<Bytes, MatrixProblem> {
    let parsed = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    let Some(value) = parsed.filter(|value| (0.0..u64::MAX as f64).contains(value)) else {
        return Err(unexpected(text, "a number of bytes from 0 to below 2^64"));
    };
    if must_be_whole && f64::fract(value) != 0.0 {
        return Err(unexpected(text, "a whole number, or `real` in the banner"));
    }
    Ok(Bytes(f64::round(value) as u64))
}
