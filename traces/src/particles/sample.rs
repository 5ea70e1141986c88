//! Text files of particles: one to a line, with its position and its velocity.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use halocast_plan::particles::sample::Particle;

use crate::text_lines::{TextLines, excerpt};

/// The most particles of a sample.
pub const MAX_SAMPLE: usize = 1 << 24;

/// The most lines of titles and comments above the first particle.
const MAX_TITLE_LINES: u32 = 1000;

/// A sample that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SampleError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: SampleProblem,
}

/// What is wrong with a sample.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SampleProblem {
    #[error("{0}")]
    Unreadable(#[from] io::Error),
    #[error("this is not UTF-8 text; save it as UTF-8, with x y z vx vy vz on each line")]
    NotText,
    #[error("no particles; write x y z vx vy vz on each line")]
    Empty,
    #[error(
        "more than {MAX_SAMPLE} particles; keep fewer, and give the true count with --particles"
    )]
    TooMany,
    #[error(
        "line {line} has {found} columns, not {expected}; write x y z vx vy vz on each line, \
         or name the columns so in a header"
    )]
    Columns { line: u64, found: usize, expected: usize },
    #[error("line {line}: the header has no column {name}; name the columns x y z vx vy vz")]
    MissingColumn { line: u64, name: &'static str },
    #[error("line {line}: the header names {name} twice; keep one")]
    RepeatedColumn { line: u64, name: &'static str },
    #[error("line {line}: {name} is `{text}`, not a finite number; mend or remove that particle")]
    NotANumber { line: u64, name: &'static str, text: String },
}

/// The names of each column, in lower case and without units or punctuation.
const NAMES: [&[&str]; 6] = [
    &["x", "rx", "posx", "positionx"],
    &["y", "ry", "posy", "positiony"],
    &["z", "rz", "posz", "positionz"],
    &["vx", "px", "ux", "velx", "velocityx"],
    &["vy", "py", "uy", "vely", "velocityy"],
    &["vz", "pz", "uz", "velz", "velocityz"],
];

/// Reads six columns, or any columns under a header that names these six. Titles above the
/// particles and `#` comments are skipped.
pub fn read(path: &Path) -> Result<Vec<Particle>, SampleError> {
    parse(path).map_err(|problem| SampleError { path: path.to_owned(), problem })
}

/// Where the six values are on a line.
struct Columns {
    places: [usize; 6],
    count: usize,
}

fn parse(path: &Path) -> Result<Vec<Particle>, SampleProblem> {
    let (mut lines, mut particles) = (TextLines::new(File::open(path)?)?, Vec::new());
    let (mut header, mut titles) = (None, 0);
    let plain = Columns { places: [0, 1, 2, 3, 4, 5], count: 6 };
    while let Some(line) = lines.next_line()? {
        if particles.is_empty() {
            if line.text.contains(&0) {
                return Err(SampleProblem::NotText);
            }
            let words = cells(line.text);
            let numbers = words.iter().filter(|word| number(word).is_some()).count();
            if is_comment(line.text) || numbers < 5 && !(numbers > 1 && numbers == words.len()) {
                titles += 1;
                if titles > MAX_TITLE_LINES {
                    return Err(SampleProblem::Empty);
                }
                header = match (read_header(line.number, &words), header) {
                    (Some(Err(_)), Some(Ok(earlier))) => Some(Ok(earlier)),
                    (Some(Err(_)), earlier) if is_comment(line.text) && words.len() != 6 => earlier,
                    (later, earlier) => later.or(earlier),
                };
                continue;
            }
            if let Some(Err(problem)) = header.take_if(|header| header.is_err()) {
                return Err(problem);
            }
        } else if is_comment(line.text) {
            continue;
        }
        if particles.len() == MAX_SAMPLE {
            return Err(SampleProblem::TooMany);
        }
        let columns = header.as_ref().and_then(|header| header.as_ref().ok()).unwrap_or(&plain);
        let data = &line.text[..memchr::memchr(b'#', line.text).unwrap_or(line.text.len())];
        particles.extend(read_particle(line.number, &cells(data), columns)?);
    }
    match (particles.is_empty(), header) {
        (true, Some(Err(problem))) => Err(problem),
        (true, _) => Err(SampleProblem::Empty),
        (false, _) => Ok(particles),
    }
}

fn is_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start().first(), Some(b'#' | b'%'))
}

/// The cells of a line, without quotes. Semicolons outrank tabs, and tabs commas, which are then
/// decimal marks. Empty cells keep their place, except at the end.
fn cells(text: &[u8]) -> Vec<&[u8]> {
    let mut quoted = false;
    let mut outside_quotes = |byte: u8, is_separator: bool| {
        quoted ^= byte == b'"';
        is_separator && !quoted
    };
    let separator = [b';', b'\t', b','].into_iter().find(|mark| text.trim_ascii().contains(mark));
    let mut cells = Vec::with_capacity(8);
    let is_separator = |byte: u8| separator.map_or(byte.is_ascii_whitespace(), |mark| mark == byte);
    for cell in text.split(|&byte| outside_quotes(byte, is_separator(byte))) {
        let cell = match cell.trim_ascii() {
            [b'"', inner @ .., b'"'] => inner.trim_ascii(),
            cell => cell,
        };
        if !cell.is_empty() || matches!(separator, Some(b';' | b',')) {
            cells.push(cell);
        }
    }
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}

/// A number, which may have a decimal comma or Fortran's D before its exponent.
fn number(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| text.replace(',', ".").replace(['D', 'd'], "e").parse().ok())
}

/// The columns that a line names, if it names at least two of the six.
fn read_header(line: u64, words: &[&[u8]]) -> Option<Result<Columns, SampleProblem>> {
    let name = |word: &&[u8]| -> String {
        let letters = word.iter().take_while(|byte| !b"[(/".contains(byte));
        let letters = letters.filter(|byte| byte.is_ascii_alphanumeric());
        letters.map(|&byte| char::from(byte.to_ascii_lowercase())).collect()
    };
    // A comment mark, a unit, or the prefix of a LAMMPS dump may stand apart from the names.
    let is_name =
        |word: &&&[u8]| !matches!(**word, b"#" | b"%" | b"ITEM:" | b"ATOMS" | [b'[' | b'(', ..]);
    let names: Vec<String> = words.iter().filter(is_name).map(name).collect();
    let places = NAMES.map(|known| -> Vec<usize> {
        let named = |wanted: &&str| -> Vec<usize> {
            (0..names.len()).filter(|&place| names[place] == *wanted).collect()
        };
        known.iter().map(named).find(|places| !places.is_empty()).unwrap_or_default()
    });
    if places.iter().filter(|places| !places.is_empty()).count() < 2 {
        return None;
    }
    Some(match places.iter().position(|places| places.len() != 1) {
        None => Ok(Columns { places: places.map(|places| places[0]), count: names.len() }),
        Some(column) if places[column].is_empty() => {
            Err(SampleProblem::MissingColumn { line, name: NAMES[column][0] })
        }
        Some(column) => Err(SampleProblem::RepeatedColumn { line, name: NAMES[column][0] }),
    })
}

fn read_particle(
    line: u64,
    cells: &[&[u8]],
    columns: &Columns,
) -> Result<Option<Particle>, SampleProblem> {
    if cells.is_empty() {
        return Ok(None);
    }
    if cells.len() > columns.count || columns.places.iter().any(|&place| place >= cells.len()) {
        return Err(SampleProblem::Columns { line, found: cells.len(), expected: columns.count });
    }
    let mut values = [0.0; 6];
    for ((value, place), names) in values.iter_mut().zip(columns.places).zip(NAMES) {
        // Squares and differences of the values must stay finite too.
        *value = number(cells[place]).filter(|value| value.abs() < 1e100).ok_or_else(|| {
            SampleProblem::NotANumber { line, name: names[0], text: excerpt(cells[place]) }
        })?;
    }
    let [x, y, z, velocity @ ..] = values;
    Ok(Some(Particle { position: [x, y, z], velocity }))
}
