//! Traffic in the Matrix Market exchange format: entry (i, j) is bytes from rank i to rank j.

use std::fs::File;
use std::path::{Path, PathBuf};

use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};

use crate::text_lines::{Field, Fields, Line, TextLines, excerpt};

/// The most rows a matrix may have.
pub const MAX_RANKS: u32 = 100_000_000;

/// The messages of a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrafficFile {
    /// The number of rows.
    pub ranks: u32,
    /// In file order, repeats included, without the diagonal and zeros. An entry of a symmetric
    /// matrix is followed by its mirror image. The sizes sum to less than 2^64.
    pub messages: Vec<Message>,
}

/// A matrix that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), line.map_or(String::new(), |line| format!(", line {line}")))]
pub struct MatrixError {
    /// The file.
    pub path: PathBuf,
    /// The line at fault, counted from 1, if there is one.
    pub line: Option<u64>,
    /// What is wrong.
    pub problem: MatrixProblem,
}

/// What is wrong with a matrix.
#[derive(Debug, thiserror::Error)]
pub enum MatrixProblem {
    /// The file cannot be opened or read.
    #[error("{0}")]
    Io(std::io::Error),
    /// No line is a banner.
    #[error(
        "no Matrix Market banner; save the file as ASCII or UTF-8 text that starts with a line \
         such as `%%MatrixMarket matrix coordinate integer general`"
    )]
    NoBanner,
    /// A line or a field is not what belongs there.
    #[error("found `{found}`; expected {expected}")]
    Unexpected {
        /// The text.
        found: String,
        /// What belongs there.
        expected: String,
    },
    /// A pattern matrix came without a message size.
    #[error("a pattern matrix holds no message sizes; pass `--bytes` with the size of each")]
    NeedsBytes,
    /// A matrix of sizes came with another size.
    #[error("the matrix holds its own message sizes; leave out `--bytes`")]
    HasOwnBytes,
    /// The size line's count disagrees with the file.
    #[error(
        "the size line promises {promised} entries but the file holds {held}; \
         copy the file again if it is truncated, or correct the size line"
    )]
    Miscounted {
        /// The size line's count.
        promised: u64,
        /// How many there are, in words.
        held: String,
    },
    /// A symmetric matrix has entries on both sides of the diagonal.
    #[error(
        "a symmetric matrix stores one triangle, but this entry is across the diagonal from \
         that on line {0}; remove one triangle, or change the banner to `general`"
    )]
    BothTriangles(u64),
    /// The sizes overflow.
    #[error("the entries add up to 2^64 bytes or more; check their unit")]
    TooManyBytes,
}

fn unexpected(found: &[u8], expected: impl Into<String>) -> MatrixProblem {
    MatrixProblem::Unexpected { found: excerpt(found), expected: expected.into() }
}

/// Reads a coordinate or array matrix. `pattern_bytes` is the size of every message of a pattern
/// matrix, and must be `None` for any other.
pub fn read(path: &Path, pattern_bytes: Option<Bytes>) -> Result<TrafficFile, MatrixError> {
    let error = |line, problem| MatrixError { path: path.to_owned(), line, problem };
    let io_error = |cause| error(None, MatrixProblem::Io(cause));
    let file = File::open(path).map_err(io_error)?;
    let metadata = file.metadata().map_err(io_error)?;
    let file_bytes = metadata.is_file().then_some(metadata.len());
    let mut lines = TextLines::new(file).map_err(io_error)?;

    let banner = loop {
        let Some(line) = lines.next_line().map_err(io_error)? else {
            return Err(error(None, MatrixProblem::NoBanner));
        };
        let parsed = Banner::parse(line.text, pattern_bytes);
        if let Some(banner) = parsed.map_err(|problem| error(Some(line.number), problem))? {
            break banner;
        }
    };
    let mut entries: Option<Entries> = None;
    while let Some(line) = lines.next_line().map_err(io_error)? {
        if line.text.trim_ascii_start().starts_with(b"%") {
            continue;
        }
        let at_line = |problem| error(Some(line.number), problem);
        match &mut entries {
            Some(entries) => entries.add(&line).map_err(at_line)?,
            None => entries = Some(Entries::new(banner, line.text, file_bytes).map_err(at_line)?),
        }
        if let Some(entries) = &mut entries
            && !banner.array
            && pattern_bytes.is_none()
        {
            while let Some((number, fields)) = lines.next_plain_line() {
                let added = entries.add_coordinates(fields, number);
                added.map_err(|problem| error(Some(number), problem))?;
            }
        }
    }
    let no_size = || unexpected(b"end of file", "a size line after the banner");
    let finished = entries.ok_or_else(no_size).and_then(Entries::finish);
    finished.map_err(|problem| error(None, problem))
}

#[derive(Clone, Copy)]
struct Banner {
    array: bool,
    symmetric: bool,
    values: Values,
}

#[derive(Clone, Copy, PartialEq)]
enum Values {
    Integer,
    Real,
    Pattern(Bytes),
}

impl Banner {
    /// `None` for a line that is no banner, such as a title.
    fn parse(text: &[u8], pattern_bytes: Option<Bytes>) -> Result<Option<Self>, MatrixProblem> {
        let lower = text.to_ascii_lowercase();
        let words: Vec<_> = Fields(&lower).map(|field| field.text).collect();
        let [b"%%matrixmarket" | b"%matrixmarket", words @ ..] = &words[..] else {
            return Ok(None);
        };
        let [b"matrix", layout, values, symmetry] = words else {
            let expected = "a banner such as `%%MatrixMarket matrix coordinate integer general`";
            return Err(unexpected(text, expected));
        };
        let array = match *layout {
            b"array" => true,
            b"coordinate" => false,
            other => return Err(unexpected(other, "`coordinate` or `array`")),
        };
        let symmetric = match *symmetry {
            b"symmetric" => true,
            b"general" => false,
            other => return Err(unexpected(other, "`general` or `symmetric`")),
        };
        let values = match *values {
            b"integer" | b"unsigned-integer" => Values::Integer,
            b"real" | b"double" => Values::Real,
            b"pattern" if !array => {
                Values::Pattern(pattern_bytes.ok_or(MatrixProblem::NeedsBytes)?)
            }
            other => {
                let expected = "`integer`, `real` or, in a coordinate matrix, `pattern`";
                return Err(unexpected(other, expected));
            }
        };
        if pattern_bytes.is_some() && !matches!(values, Values::Pattern(_)) {
            return Err(MatrixProblem::HasOwnBytes);
        }
        Ok(Some(Self { array, symmetric, values }))
    }
}

/// The part of the file after the size line, as far as it has been read.
struct Entries {
    banner: Banner,
    traffic: TrafficFile,
    promised: u64,
    seen: u64,
    total_bytes: u64,
    /// The row and column of an array's next value.
    next_cell: (u32, u32),
    /// Whether the first entry off the diagonal was below it, and its line.
    triangle: Option<(bool, u64)>,
}

impl Entries {
    fn new(banner: Banner, text: &[u8], file_bytes: Option<u64>) -> Result<Self, MatrixProblem> {
        let numbers: Option<Vec<_>> = Fields(text).map(|field| field.whole_number).collect();
        let (rows, columns, stated) = match (banner.array, numbers.as_deref()) {
            (true, Some(&[rows, columns])) => (rows, columns, None),
            (false, Some(&[rows, columns, entries])) => (rows, columns, Some(entries)),
            (true, _) => return Err(unexpected(text, "the size line `ROWS COLUMNS`")),
            (false, _) => return Err(unexpected(text, "the size line `ROWS COLUMNS ENTRIES`")),
        };
        if rows != columns {
            let expected = "a square matrix, with one row and one column for each rank";
            return Err(unexpected(text, expected));
        }
        if !(1..=u64::from(MAX_RANKS)).contains(&rows) {
            return Err(unexpected(text, format!("1 to {MAX_RANKS} rows")));
        }
        let promised = stated.unwrap_or(match banner.symmetric {
            true => rows * (rows + 1) / 2,
            false => rows * rows,
        });
        let mut messages = Vec::new();
        if let Some(file_bytes) = file_bytes {
            let shortest_line = if banner.array { "0\n" } else { "1 1\n" };
            let room = file_bytes / shortest_line.len() as u64;
            if promised > room {
                let held = format!("at most {room}");
                return Err(MatrixProblem::Miscounted { promised, held });
            }
            // Most values of an array are zeros.
            if !banner.array {
                messages.reserve_exact((promised as usize) << usize::from(banner.symmetric));
            }
        }
        let ranks = rows as u32;
        Ok(Self {
            banner,
            traffic: TrafficFile { ranks, messages },
            promised,
            seen: 0,
            total_bytes: 0,
            next_cell: (0, 0),
            triangle: None,
        })
    }

    fn add(&mut self, line: &Line) -> Result<(), MatrixProblem> {
        let fields = Fields(line.text);
        let malformed = |form: &str| {
            let expected = format!("`{form}`, with no comma or blank inside a number");
            unexpected(line.text, expected)
        };
        if self.banner.array {
            let [value] = fields.exactly().ok_or_else(|| malformed("BYTES"))?;
            let (from, to) = self.take_array_cell();
            self.add_entry(from, to, self.size(value)?, line.number)
        } else if let Values::Pattern(bytes) = self.banner.values {
            let [row, column] = fields.exactly().ok_or_else(|| malformed("ROW COLUMN"))?;
            self.add_entry(self.rank(row)?, self.rank(column)?, bytes, line.number)
        } else {
            let entry = fields.exactly().ok_or_else(|| malformed("ROW COLUMN BYTES"))?;
            self.add_coordinates(entry, line.number)
        }
    }

    #[inline(always)]
    fn add_coordinates(&mut self, fields: [Field; 3], line: u64) -> Result<(), MatrixProblem> {
        let [row, column, value] = fields;
        self.add_entry(self.rank(row)?, self.rank(column)?, self.size(value)?, line)
    }

    #[inline(always)]
    fn add_entry(
        &mut self,
        from: Rank,
        to: Rank,
        bytes: Bytes,
        line: u64,
    ) -> Result<(), MatrixProblem> {
        if self.seen == self.promised {
            let (promised, held) = (self.promised, "more".to_owned());
            return Err(MatrixProblem::Miscounted { promised, held });
        }
        self.seen += 1;
        if from == to || bytes == Bytes(0) {
            return Ok(());
        }
        self.push(from, to, bytes)?;
        if self.banner.symmetric {
            let (below, first_line) = *self.triangle.get_or_insert((from > to, line));
            if below != (from > to) {
                return Err(MatrixProblem::BothTriangles(first_line));
            }
            self.push(to, from, bytes)?;
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, from: Rank, to: Rank, bytes: Bytes) -> Result<(), MatrixProblem> {
        let Some(total_bytes) = self.total_bytes.checked_add(bytes.0) else {
            return Err(MatrixProblem::TooManyBytes);
        };
        self.total_bytes = total_bytes;
        self.traffic.messages.push(Message { from, to, bytes });
        Ok(())
    }

    /// Arrays go column by column; a symmetric one starts each column at the diagonal.
    fn take_array_cell(&mut self) -> (Rank, Rank) {
        let (row, column) = self.next_cell;
        self.next_cell = match (row + 1 < self.traffic.ranks, self.banner.symmetric) {
            (true, _) => (row + 1, column),
            (false, true) => (column + 1, column + 1),
            (false, false) => (0, column + 1),
        };
        (Rank(row), Rank(column))
    }

    #[inline]
    fn rank(&self, field: Field) -> Result<Rank, MatrixProblem> {
        let ranks = self.traffic.ranks;
        match field.whole_number {
            Some(index @ 1..) if index <= u64::from(ranks) => Ok(Rank(index as u32 - 1)),
            _ => Err(index_out_of_range(field.text, ranks)),
        }
    }

    #[inline]
    fn size(&self, field: Field) -> Result<Bytes, MatrixProblem> {
        match field.whole_number {
            Some(bytes) => Ok(Bytes(bytes)),
            None => round_size(field.text, self.banner.values),
        }
    }

    fn finish(self) -> Result<TrafficFile, MatrixProblem> {
        if self.seen < self.promised {
            let (promised, held) = (self.promised, self.seen.to_string());
            return Err(MatrixProblem::Miscounted { promised, held });
        }
        Ok(self.traffic)
    }
}

#[cold]
fn index_out_of_range(text: &[u8], ranks: u32) -> MatrixProblem {
    let expected = format!("a row or column from 1 to {ranks} (rank 0 is row 1)");
    unexpected(text, expected)
}

fn round_size(text: &[u8], values: Values) -> Result<Bytes, MatrixProblem> {
    let parsed = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    let Some(value) = parsed.filter(|value| (0.0..u64::MAX as f64).contains(value)) else {
        return Err(unexpected(text, "a number of bytes from 0 to below 2^64"));
    };
    if values == Values::Integer && f64::fract(value) != 0.0 {
        return Err(unexpected(text, "a whole number, or `real` in the banner"));
    }
    Ok(Bytes(f64::round(value) as u64))
}
