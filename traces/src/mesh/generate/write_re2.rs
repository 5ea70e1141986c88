//! Writes `.re2` files.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Re2Version;
use super::arrangement::Arrangement;
use crate::mesh::ByteOrder;
use crate::mesh::re2::layout::{HEADER_BYTES, INTEGER_PARTNER_ELEMENTS};
use crate::mesh::reference_element::{RE2_CORNERS, dimensions, face_corners};

struct Words<'a, W> {
    out: &'a mut W,
    order: ByteOrder,
    single: bool,
}

impl<W: Write> Words<'_, W> {
    fn real(&mut self, value: f64) -> io::Result<()> {
        match self.single {
            true => (self.out).write_all(&self.order.convert((value as f32).to_le_bytes())),
            false => self.out.write_all(&self.order.convert(value.to_le_bytes())),
        }
    }

    fn whole(&mut self, value: usize) -> io::Result<()> {
        match self.single {
            true => (self.out).write_all(&self.order.convert((value as i32).to_le_bytes())),
            false => self.real(value as f64),
        }
    }

    fn letter(&mut self, letter: char) -> io::Result<()> {
        let width = if self.single { 4 } else { 8 };
        write!(self.out, "{letter:width$}")
    }
}

pub(super) fn write(
    out: &mut impl Write,
    arrangement: &Arrangement,
    mut deform: impl FnMut([f64; 3]) -> [f64; 3],
) -> io::Result<()> {
    let (description, corners) = (arrangement.description, arrangement.corners);
    let (elements, dimensions) = (arrangement.cells.len(), dimensions(corners));
    let header = match description.re2_version {
        Re2Version::V004 => format!("#v004{elements:16}{dimensions:3}{elements:16}   1 hdr"),
        older => format!("#v00{}{elements:9}{dimensions:3}{elements:9} hdr", older as u8),
    };
    let order = description.byte_order;
    order.write_header(out, &header, HEADER_BYTES)?;
    let single = description.re2_version == Re2Version::V001;
    let mut words = Words { out, order, single };

    let lines: [_; 3] =
        from_fn(|axis| grid_lines(arrangement.extent[axis], description.grading[axis]));
    let mut points = Vec::new();
    for element in 0..elements {
        points.clear();
        points.extend(RE2_CORNERS[..corners].iter().map(|&corner| {
            let point = arrangement.grid_point(element, corner);
            deform(from_fn(|axis| lines[axis][point[axis] as usize]))
        }));
        let group = 0;
        words.whole(group)?;
        for axis in 0..dimensions {
            points.iter().try_for_each(|at| words.real(at[axis]))?;
        }
    }
    let curves = 0;
    words.whole(curves)?;
    write_boundaries(&mut words, arrangement)
}

/// Positions from 0 to 1.
fn grid_lines(cells: u32, grading: f64) -> Vec<f64> {
    let growth = grading.powf(1.0 / f64::from((cells - 1).max(1)));
    let (mut lines, mut end, mut thickness) = (vec![0.0], 0.0, 1.0);
    for _ in 0..cells {
        end += thickness;
        thickness *= growth;
        lines.push(end);
    }
    lines.iter().map(|line| line / end).collect()
}

fn write_boundaries(words: &mut Words<impl Write>, arrangement: &Arrangement) -> io::Result<()> {
    let (corners, elements) = (arrangement.corners, arrangement.cells.len());
    // From a face's axis, its cell with that axis zeroed and its end of the box, to its numbers.
    let mut faces = BTreeMap::new();
    for (element, &cell) in arrangement.cells.iter().enumerate() {
        for axis in 0..dimensions(corners) {
            for (high, line) in [(false, 0), (true, arrangement.extent[axis])] {
                if cell[axis] + u32::from(high) != line {
                    continue;
                }
                let on_line =
                    |&corner: &usize| arrangement.grid_point(element, corner)[axis] == line;
                let face = (0..2 * dimensions(corners))
                    .find(|&face| face_corners(corners, face).iter().all(on_line));
                let mut column = cell;
                column[axis] = 0;
                faces.extend(face.map(|face| ((axis, column, high), (element + 1, face + 1))));
            }
        }
    }
    words.whole(faces.len())?;
    for (&(axis, column, high), &(element, face)) in &faces {
        let (letter, (partner, partner_face)) = match arrangement.description.periodic[axis] {
            true => ('P', faces[&(axis, column, !high)]),
            false => ('W', (0, 0)),
        };
        words.whole(element)?;
        words.whole(face)?;
        match elements >= INTEGER_PARTNER_ELEMENTS {
            true => words.whole(partner)?,
            false => words.real(partner as f64)?,
        }
        for value in [partner_face as f64, 0.0, 0.0, 0.0] {
            words.real(value)?;
        }
        words.letter(letter)?;
    }
    Ok(())
}
