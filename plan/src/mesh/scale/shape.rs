//! Makes meshes of the same shape in other sizes.

use crate::mesh::partition::{Grid, grid_of};
use crate::mesh::{Mesh, MeshError, refine};

/// A box's side is rounded to between this many and twice as many steps of a power of two.
const SIDE_STEPS: f64 = 8.0;

/// The factor along each axis that gives `mesh` `growth` times its elements.
pub(super) fn linear_factor(mesh: &Mesh, growth: f64) -> f64 {
    if mesh.dimension() == 3 { growth.cbrt() } else { growth.sqrt() }
}

/// A mesh, with what is known of how to resize it.
pub(super) struct Shape<'a> {
    mesh: &'a Mesh,
    /// A box can take any size. Any other mesh can only be refined by a whole factor.
    grid: Option<Grid>,
}

impl<'a> Shape<'a> {
    pub fn of(mesh: &'a Mesh) -> Result<Self, MeshError> {
        let grid = if mesh.fluid_elements == mesh.elements() { grid_of(mesh)? } else { None };
        Ok(Self { mesh, grid })
    }

    /// A mesh that stands in for the one with `wanted` elements. It has at least `least`
    /// elements, and otherwise at most about `most`.
    pub fn model(&self, wanted: f64, least: u32, most: f64) -> Result<Mesh, MeshError> {
        let dimension = self.mesh.dimension();
        let own = self.mesh.elements() as f64;
        let factor_for = |elements: f64| linear_factor(self.mesh, elements / own);
        let Some(grid) = self.grid else {
            // The margin keeps a whole factor whole when the root is rounded.
            let fitting = (factor_for(wanted.min(most)) + 1e-9).floor();
            return refine(
                self.mesh,
                fitting.max((factor_for(f64::from(least)) - 1e-9).ceil()).max(1.0) as u32,
            );
        };
        // Halving keeps the cuts that fall between whole layers of the wanted box where they are.
        let halvings = (factor_for(wanted) / factor_for(most)).log2().ceil().max(0.0);
        let mut factor = factor_for(wanted) / halvings.exp2();
        // Where no halved box is whole, a side that halves well makes the smoothest ranks.
        let shortest = f64::from(grid.sizes[..dimension].iter().copied().fold(u32::MAX, u32::min));
        let side = shortest * factor;
        if halvings > 0.0 && (side - side.round()).abs() > 1e-6 && side > SIDE_STEPS {
            let step = (side / SIDE_STEPS).log2().floor().exp2();
            factor = (side / step).round() * step / shortest;
        }
        loop {
            let mut sizes = grid.sizes;
            for (size, periodic) in sizes[..dimension].iter_mut().zip(grid.periodic) {
                *size =
                    ((f64::from(*size) * factor).round() as u32).max(if periodic { 3 } else { 1 });
            }
            if sizes.iter().product::<u32>() >= least {
                return Ok(box_mesh(Grid { sizes, ..grid }, self.mesh.corners));
            }
            factor *= 1.01;
        }
    }
}

fn box_mesh(Grid { sizes, periodic }: Grid, corners: usize) -> Mesh {
    let lines = [0, 1, 2].map(|axis| sizes[axis] + u32::from(!periodic[axis]));
    let elements: u32 = sizes.iter().product();
    let mut vertices = Vec::with_capacity(elements as usize * corners);
    for element in 0..elements {
        let at = [element % sizes[0], element / sizes[0] % sizes[1], element / sizes[0] / sizes[1]];
        let ends = [0, 1, 2].map(|axis| [at[axis], (at[axis] + 1) % lines[axis]]);
        vertices.extend((0..corners).map(|corner| {
            ends[0][corner & 1]
                + lines[0] * (ends[1][corner >> 1 & 1] + lines[1] * ends[2][corner >> 2])
        }));
    }
    Mesh {
        corners,
        vertices,
        vertex_count: lines.iter().product(),
        fluid_elements: elements as usize,
        partition_keys: None,
    }
}
