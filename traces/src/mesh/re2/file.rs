//! The header, elements, curves and boundary sections of a `.re2` file.

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Face;
use super::layout::{HEADER_BYTES, INTEGER_PARTNER_ELEMENTS};
use super::merge::{Point, Tolerance};
use super::point_table::PointTable;
use crate::mesh::binary::{BinaryFile, ByteOrder};
use crate::mesh::error::{MeshProblem, checked_elements, checked_fluid_elements, damaged};
use crate::mesh::reference_element::RE2_CORNERS;
use crate::text_lines::excerpt;

/// Words in a curve or boundary record: element, side, five reals and a type.
const RECORD_WORDS: usize = 8;
/// Keeps every distance within the range of single precision.
const MAX_COORDINATE: f64 = 1e30;

pub(super) struct Contents {
    pub corners: usize,
    pub fluid_elements: usize,
    pub points: Vec<Point>,
    /// Each element's points in tensor order.
    pub corner_points: Vec<u32>,
    /// The faces with a boundary condition in any section.
    pub boundary_faces: FxHashSet<Face>,
    pub periodic_partners: BTreeMap<Face, Face>,
}

pub(super) fn read(path: &Path) -> Result<Contents, MeshProblem> {
    let mut file = BinaryFile::open(path, HEADER_BYTES)?;
    let header = Header::parse(&file.header, file.order)?;
    let mut contents = match header.dimensions {
        2 => read_elements::<4>(&mut file, &header)?,
        _ => read_elements::<8>(&mut file, &header)?,
    };
    // Curves do not change connectivity.
    read_section(&mut file, &header, "the curves", |_| Ok(()))?;
    let mut sections = 0;
    while sections < header.least_boundary_sections || file.remaining_bytes > 0 {
        sections += 1;
        let name = format!("boundary section {sections}");
        read_section(&mut file, &header, &name, |record| record.add_boundary(&mut contents))?;
    }
    Ok(contents)
}

struct Header {
    order: ByteOrder,
    word_bytes: usize,
    elements: usize,
    fluid_elements: usize,
    dimensions: usize,
    least_boundary_sections: u64,
}

impl Header {
    fn parse(text: &[u8], order: ByteOrder) -> Result<Self, MeshProblem> {
        let wrong = |expected| damaged("header", format!("`{}`", excerpt(text)), expected);
        let (tag, rest) = text.split_at(5);
        let fields: Vec<&[u8]> = match tag {
            // A nine-digit count touches its neighbor.
            b"#v001" | b"#v002" | b"#v003" => vec![&rest[..9], &rest[9..12], &rest[12..21], b"1"],
            b"#v004" => (rest.split(|&byte| byte == b' ' || byte == 0))
                .filter(|field| !field.is_empty())
                .take(4)
                .collect(),
            _ => return Err(wrong("a tag from #v001 to #v004")),
        };
        let number = |field: &[u8]| str::from_utf8(field).ok()?.trim().parse::<i64>().ok();
        let numbers: Option<Vec<_>> = fields.into_iter().map(number).collect();
        let Some(&[all @ (0..), dimensions @ 2..=3, fluid @ (0..), sections]) = numbers.as_deref()
        else {
            return Err(wrong("elements, a dimension of 2 or 3, and fluid elements"));
        };
        let elements = checked_elements(all as u64)?;
        // The solid's boundaries are in the section of the temperature, which comes second.
        let sections_for_solid = if fluid < all && tag != b"#v004" { 2 } else { 0 };
        Ok(Self {
            order,
            word_bytes: if tag == b"#v001" { 4 } else { 8 },
            elements,
            fluid_elements: checked_fluid_elements(fluid as u64, elements)?,
            dimensions: dimensions as usize,
            least_boundary_sections: sections.unsigned_abs().max(sections_for_solid),
        })
    }

    #[inline]
    fn real(&self, record: &[u8], index: usize) -> f64 {
        match self.word_bytes {
            4 => f32::from_le_bytes(self.order.word(record, index)).into(),
            _ => f64::from_le_bytes(self.order.word(record, index)),
        }
    }

    /// A count or an index, which a double-precision file stores as a real.
    fn whole(&self, record: &[u8], index: usize) -> f64 {
        match self.word_bytes {
            4 => i32::from_le_bytes(self.order.word(record, index)).into(),
            _ => self.real(record, index),
        }
    }

    #[inline]
    fn corners<const CORNERS: usize>(&self, record: &[u8]) -> [Point; CORNERS] {
        let mut positions = [[0.0; 3]; CORNERS];
        for (position, listed) in positions.iter_mut().zip(RE2_CORNERS) {
            for (axis, x) in position[..CORNERS.ilog2() as usize].iter_mut().enumerate() {
                *x = self.real(record, 1 + axis * CORNERS + listed);
            }
        }
        std::array::from_fn(|corner| Point {
            position: positions[corner],
            tolerance: Tolerance::at_corner(&positions, corner),
            number: 0,
        })
    }
}

fn read_elements<const CORNERS: usize>(
    file: &mut BinaryFile,
    header: &Header,
) -> Result<Contents, MeshProblem> {
    let record_bytes = (1 + header.dimensions * CORNERS) * header.word_bytes;
    let what = format!("the header's {} elements", header.elements);
    file.require(header.elements as u64 * record_bytes as u64, &what)?;
    // A mesh has a few more vertices than elements.
    let mut table = PointTable::new(header.elements + header.elements / 4);
    let mut corner_points = Vec::with_capacity(header.elements * CORNERS);
    let (mut decoded, mut previous) = (Vec::new(), Vec::<[Point; CORNERS]>::new());
    file.read_records(header.elements, record_bytes, &what, |first, batch| {
        let records = batch.par_chunks_exact(record_bytes).with_min_len(256);
        rayon::join(
            || table.insert(previous.as_flattened(), &mut corner_points),
            || (records.map(|record| header.corners(record))).collect_into_vec(&mut decoded),
        );
        std::mem::swap(&mut decoded, &mut previous);
        for (index, point) in previous.as_flattened().iter().enumerate() {
            if !point.position.iter().all(|x| x.abs() < MAX_COORDINATE) {
                let place = format!("element {}", first + index / CORNERS + 1);
                let found = format!("a corner at {:?}", point.position);
                let expected = format!("coordinates within {MAX_COORDINATE:e} of zero");
                return Err(damaged(place, found, expected));
            }
        }
        Ok(())
    })?;
    table.insert(previous.as_flattened(), &mut corner_points);
    Ok(Contents {
        corners: CORNERS,
        fluid_elements: header.fluid_elements,
        points: table.into_points(),
        corner_points,
        boundary_faces: FxHashSet::default(),
        periodic_partners: BTreeMap::new(),
    })
}

fn read_section(
    file: &mut BinaryFile,
    header: &Header,
    section: &str,
    mut visit: impl FnMut(Record) -> Result<(), MeshProblem>,
) -> Result<(), MeshProblem> {
    let count = header.whole(&file.read(header.word_bytes, section)?, 0);
    // Curves may be on all twelve edges, and on faces too.
    let most = 18.0 * header.elements as f64;
    if !(0.0..=most).contains(&count) || count.fract() != 0.0 {
        let expected = format!("a count of records from 0 to {most}");
        return Err(damaged(section, format!("{count:?}"), expected));
    }
    let record_bytes = RECORD_WORDS * header.word_bytes;
    file.read_records(count as usize, record_bytes, section, |first, batch| {
        let mut records = batch.chunks_exact(record_bytes).zip(first + 1..);
        records.try_for_each(|(bytes, number)| {
            let record = Record { header, bytes, section, number };
            record.index(header.whole(bytes, 0), "an element", header.elements)?;
            visit(record)
        })
    })
}

struct Record<'a> {
    header: &'a Header,
    bytes: &'a [u8],
    section: &'a str,
    number: usize,
}

impl Record<'_> {
    fn place(&self) -> String {
        format!("record {} of {}", self.number, self.section)
    }

    /// Turns a number counted from 1 into an index.
    fn index(&self, value: f64, what: &str, count: usize) -> Result<usize, MeshProblem> {
        if !(1.0..=count as f64).contains(&value) || value.fract() != 0.0 {
            let expected = format!("{what} from 1 to {count}");
            return Err(damaged(self.place(), format!("{value:?}"), expected));
        }
        Ok(value as usize - 1)
    }

    fn face(&self, element: f64, side: f64) -> Result<Face, MeshProblem> {
        Ok(Face {
            element: self.index(element, "an element", self.header.elements)?,
            side: self.index(side, "a face", 2 * self.header.dimensions)?,
        })
    }

    fn add_boundary(&self, contents: &mut Contents) -> Result<(), MeshProblem> {
        let Self { header, bytes, .. } = *self;
        let face = self.face(header.whole(bytes, 0), header.whole(bytes, 1))?;
        let kind = &bytes[(RECORD_WORDS - 1) * header.word_bytes..][..3];
        if !matches!(kind, [b'E' | b' ' | 0, b' ' | 0, b' ' | 0]) {
            contents.boundary_faces.insert(face);
        }
        if !matches!(kind, [b'P', b' ' | 0, b' ' | 0]) {
            return Ok(());
        }
        let partner_element = match header.elements >= INTEGER_PARTNER_ELEMENTS {
            true => header.whole(bytes, 2),
            false => header.real(bytes, 2),
        };
        let partner = self.face(partner_element, header.real(bytes, 3))?;
        match contents.periodic_partners.insert(face, partner) {
            Some(earlier) if earlier != partner => {
                let found = format!("{partner} as the periodic partner of {face}");
                let expected = format!("{earlier}, as in an earlier record");
                Err(damaged(self.place(), found, expected))
            }
            _ => Ok(()),
        }
    }
}
