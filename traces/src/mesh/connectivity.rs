//! `.co2`, `.con`, `.ma2` and `.map`: a header, then for each element a number and its vertices.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

use halocast_plan::mesh::Mesh;
use rustc_hash::FxHashMap;

use super::binary::BinaryFile;
use super::error::{MeshProblem, checked_elements, checked_fluid_elements, damaged};
use crate::text_lines::{Fields, TextLines, excerpt};

pub(super) const HEADER_BYTES: usize = 132;

/// What comes before the vertices in each record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leader {
    /// In `.co2` and `.con`, whose records may be in any order.
    ElementNumber,
    /// In `.ma2` and `.map`, whose records are in the order of the elements.
    PartitionKey,
}

#[derive(Clone, Copy)]
struct Header {
    leader: Leader,
    elements: usize,
    fluid_elements: usize,
    corners: usize,
}

impl Header {
    fn parse(text: &[u8], leader: Leader) -> Result<Self, MeshProblem> {
        // Headers written from C end in zero bytes instead of blanks.
        let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
        let text = text.trim_ascii();
        let untagged = match text.split_at_checked(5) {
            Some(([b'#', b'v' | b'V', b'0', b'0', b'1' | b'2'], rest)) => rest,
            _ => text,
        };
        let fields = Fields(untagged).map_while(|field| field.whole_number);
        let numbers: Vec<u64> = fields.collect();
        let wrong = |expected| damaged("header", format!("`{}`", excerpt(text)), expected);
        let (elements, fluid_elements, all_corners) = match (leader, &numbers[..]) {
            (Leader::ElementNumber, &[all, fluid, each]) => (all, fluid, all.saturating_mul(each)),
            (Leader::PartitionKey, &[all, _, _, _, corners, _, _]) => (all, all, corners),
            (Leader::ElementNumber, _) => {
                return Err(wrong("`#v001` or `#v002`, then elements, fluid elements and corners"));
            }
            (Leader::PartitionKey, _) => return Err(wrong("the seven counts of a map")),
        };
        let elements = checked_elements(elements)?;
        let corners = [4, 8]
            .into_iter()
            .find(|corners| (corners * elements) as u64 == all_corners)
            .ok_or_else(|| wrong("4 or 8 corners for each element"))?;
        Ok(Self {
            leader,
            elements,
            fluid_elements: checked_fluid_elements(fluid_elements, elements)?,
            corners,
        })
    }

    fn describe(&self) -> String {
        format!("the header's {} elements", self.elements)
    }
}

/// The records read so far.
struct Records {
    header: Header,
    vertices: Vec<u32>,
    partition_keys: Vec<u32>,
    count: usize,
}

impl Records {
    fn new(header: Header) -> Self {
        Self {
            header,
            vertices: vec![0; header.elements * header.corners],
            partition_keys: Vec::new(),
            count: 0,
        }
    }

    #[inline]
    fn add(&mut self, record: &[i32], place: impl Display) -> Result<(), MeshProblem> {
        let Header { elements, corners, .. } = self.header;
        let leader = record[0];
        let element = match (self.header.leader, usize::try_from(leader)) {
            (Leader::ElementNumber, Ok(number @ 1..)) if number <= elements => number - 1,
            (Leader::ElementNumber, _) => {
                let expected = format!("an element number from 1 to {elements}");
                return Err(damaged(place, leader, expected));
            }
            // Keys are leaves of a tree or ranks. Allow a tree one level deeper than genmap's.
            (Leader::PartitionKey, Ok(key)) if key < 2 * elements => {
                self.partition_keys.push(key as u32);
                self.count
            }
            (Leader::PartitionKey, _) => {
                let expected = format!("a partition key from 0 to below {}", 2 * elements);
                return Err(damaged(place, leader, expected));
            }
        };
        let slots = &mut self.vertices[element * corners..][..corners];
        if slots[0] != 0 {
            let found = format!("element {leader} a second time");
            return Err(damaged(place, found, "each element once"));
        }
        for (slot, &vertex) in slots.iter_mut().zip(&record[1..]) {
            if vertex < 1 {
                return Err(damaged(place, vertex, "a vertex number of 1 or more"));
            }
            *slot = vertex as u32;
        }
        self.count += 1;
        Ok(())
    }

    fn into_mesh(mut self) -> Mesh {
        Mesh {
            corners: self.header.corners,
            vertex_count: number_from_zero_without_gaps(&mut self.vertices),
            vertices: self.vertices,
            fluid_elements: self.header.fluid_elements,
            partition_keys: (self.header.leader == Leader::PartitionKey)
                .then_some(self.partition_keys),
        }
    }
}

/// Takes numbers counted from 1, and returns how many distinct ones there are.
fn number_from_zero_without_gaps(vertices: &mut [u32]) -> u32 {
    vertices.iter_mut().for_each(|vertex| *vertex -= 1);
    let count = vertices.iter().copied().max().unwrap_or(0) + 1;
    if count as usize <= vertices.len() {
        let mut used = vec![0u64; count.div_ceil(64) as usize];
        for &vertex in &*vertices {
            used[vertex as usize / 64] |= 1 << (vertex % 64);
        }
        if used.iter().map(|word| word.count_ones()).sum::<u32>() == count {
            return count;
        }
    }
    let mut numbers = FxHashMap::default();
    for vertex in vertices {
        let next = numbers.len() as u32;
        *vertex = *numbers.entry(*vertex).or_insert(next);
    }
    numbers.len() as u32
}

/// A line or a record in a message, formatted only if there is an error.
#[derive(Clone, Copy)]
struct Place(&'static str, u64);

impl Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.0, self.1)
    }
}

pub(super) fn read_binary(path: &Path, leader: Leader) -> Result<Mesh, MeshProblem> {
    let mut file = BinaryFile::open(path, HEADER_BYTES)?;
    let header = Header::parse(&file.header, leader)?;
    let (order, what) = (file.order, header.describe());
    let record_bytes = 4 * (1 + header.corners);
    file.require(header.elements as u64 * record_bytes as u64, &what)?;
    let mut records = Records::new(header);
    let mut record = vec![0; 1 + header.corners];
    file.read_records(header.elements, record_bytes, &what, |_, batch| {
        for bytes in batch.chunks_exact(record_bytes) {
            for (index, number) in record.iter_mut().enumerate() {
                *number = i32::from_le_bytes(order.word(bytes, index));
            }
            records.add(&record, Place("record", records.count as u64 + 1))?;
        }
        Ok(())
    })?;
    file.finish()?;
    Ok(records.into_mesh())
}

pub(super) fn read_text(path: &Path, leader: Leader) -> Result<Mesh, MeshProblem> {
    let file = File::open(path)?;
    let file_bytes = file.metadata()?.len();
    let mut lines = TextLines::new(file)?;
    let Some(first_line) = lines.next_line()? else {
        return Err(MeshProblem::Truncated("it has no header".to_owned()));
    };
    let header = Header::parse(first_line.text, leader)?;
    let (width, what) = (1 + header.corners, header.describe());
    // A number takes a digit and a separator at least.
    if header.elements as u64 * width as u64 * 2 > file_bytes {
        let reason = format!("{file_bytes} bytes cannot hold {what}");
        return Err(MeshProblem::Truncated(reason));
    }
    let mut records = Records::new(header);
    let mut record = Vec::with_capacity(width);
    let (mut shortest_line, mut longest_line) = (usize::MAX, 0);
    while let Some(line) = lines.next_line()? {
        let place = Place("line", line.number);
        let wrong = |text, expected: &str| damaged(place, format!("`{}`", excerpt(text)), expected);
        if records.count == header.elements {
            return Err(wrong(line.text, &format!("nothing after {what}")));
        }
        record.clear();
        for field in Fields(line.text) {
            let number = field.whole_number.and_then(|n| i32::try_from(n).ok());
            record.push(number.ok_or_else(|| wrong(field.text, "a whole number below 2^31"))?);
        }
        // Nek5000's tools write fixed columns, which show a cut even inside the last number.
        let in_columns = shortest_line == longest_line && line.text.starts_with(b" ");
        let cut_in_columns = in_columns && line.text.len() < shortest_line;
        if !line.terminated && (cut_in_columns || record.len() < width) {
            return Err(MeshProblem::Truncated(format!("it ends inside {place}")));
        }
        if record.len() != width {
            return Err(wrong(line.text, &format!("{width} numbers")));
        }
        shortest_line = shortest_line.min(line.text.len());
        longest_line = longest_line.max(line.text.len());
        records.add(&record, place)?;
    }
    if records.count < header.elements {
        let reason = format!("it holds {} of {what}", records.count);
        return Err(MeshProblem::Truncated(reason));
    }
    Ok(records.into_mesh())
}
