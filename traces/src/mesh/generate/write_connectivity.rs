//! Writes `.co2` and `.ma2` files or, given no byte order, their text forms `.con` and `.map`.

use std::io::{self, Write};

use halocast_plan::mesh::Mesh;

use super::arrangement::Arrangement;
use crate::mesh::ByteOrder;
use crate::mesh::connectivity::HEADER_BYTES;

pub(super) fn write_co2(
    out: &mut impl Write,
    mesh: &Mesh,
    order: Option<ByteOrder>,
) -> io::Result<()> {
    let counts = columns(&[mesh.elements(), mesh.fluid_elements, mesh.corners]);
    write_records(out, &format!("#v001{counts}"), mesh, 1.., order)
}

pub(super) fn write_ma2(
    out: &mut impl Write,
    arrangement: &Arrangement,
    order: Option<ByteOrder>,
) -> io::Result<()> {
    let mesh = arrangement.mesh();
    let (elements, vertices) = (mesh.elements(), mesh.vertex_count as usize);
    let depth = elements.ilog2() as usize;
    let corners = mesh.vertices.len();
    let counts = columns(&[elements, vertices, depth, 1 << depth, corners, vertices, 0]);
    let tag = if order.is_some() { "#v001" } else { "" };
    let keys = arrangement.partition_keys(depth as u32);
    write_records(out, &format!("{tag}{counts}"), &mesh, keys, order)
}

fn columns(counts: &[usize]) -> String {
    counts.iter().map(|count| format!("{count:12}")).collect()
}

fn write_records(
    out: &mut impl Write,
    header: &str,
    mesh: &Mesh,
    leaders: impl IntoIterator<Item = u32>,
    order: Option<ByteOrder>,
) -> io::Result<()> {
    match order {
        Some(order) => order.write_header(out, header, HEADER_BYTES)?,
        None => writeln!(out, "{header}")?,
    }
    for (vertices, leader) in mesh.vertices.chunks(mesh.corners).zip(leaders) {
        let mut record = std::iter::once(leader).chain(vertices.iter().map(|vertex| vertex + 1));
        if let Some(order) = order {
            record.try_for_each(|number| out.write_all(&order.convert(number.to_le_bytes())))?;
        } else {
            record.try_for_each(|number| write!(out, "{number:12}"))?;
            writeln!(out)?;
        }
    }
    Ok(())
}
