//! Uniform refinement.

use rayon::prelude::*;

use super::{MAX_ELEMENTS, Mesh, MeshError, Numbering};

/// Splits every element into `factor` along each axis. An element's children stay together, so
/// fluid still comes first. The result has no partition keys.
pub fn refine(mesh: &Mesh, factor: u32) -> Result<Mesh, MeshError> {
    if factor == 0 {
        return Err(MeshError::Malformed("it cannot be refined by a factor of 0".into()));
    }
    let numbering = Numbering::new(mesh)?;
    let children = u64::from(factor).saturating_pow(numbering.dimension);
    let elements = children.saturating_mul(mesh.elements() as u64);
    if elements > MAX_ELEMENTS as u64 {
        return Err(MeshError::TooManyElements { elements, limit: MAX_ELEMENTS as u64 });
    }
    // The new vertices are the old mesh's points at order `factor`.
    let (children, across, side) = (children as usize, factor as usize, factor as usize + 1);
    let mut vertices = vec![0; elements as usize * mesh.corners];
    vertices.par_chunks_mut(children * mesh.corners).enumerate().for_each_init(
        || vec![0; side.pow(numbering.dimension)],
        |ids, (parent, family)| {
            numbering.write_ids(parent, factor, ids);
            for (child, corners) in family.chunks_exact_mut(mesh.corners).enumerate() {
                let (r, s, t) = (child % across, child / across % across, child / across / across);
                for (corner, vertex) in corners.iter_mut().enumerate() {
                    let (r, s, t) = (r + (corner & 1), s + (corner >> 1 & 1), t + (corner >> 2));
                    *vertex = ids[(t * side + s) * side + r] as u32 - 1;
                }
            }
        },
    );
    Ok(Mesh {
        corners: mesh.corners,
        vertices,
        vertex_count: numbering.points_below(4, factor) as u32,
        fluid_elements: mesh.fluid_elements * children,
        partition_keys: None,
    })
}
