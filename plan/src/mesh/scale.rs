//! The sharing of a mesh too large to build, from a smaller one of the same shape.

use super::error::{check_order, check_ranks};
use super::groups::EntityGroups;
use super::sharing::Intervals;
use super::{Mesh, MeshError, MeshSharing, partition, refine};

/// The most elements that a mesh can be scaled to. Its points at any order still count exactly.
pub const MAX_SCALED_ELEMENTS: u64 = 1_000_000_000_000;

const MAX_SCALED_RANKS: u32 = 1 << 22;

impl MeshSharing {
    /// The sharing of a mesh of the same shape as `mesh` with `elements` elements.
    pub fn scaled(mesh: &Mesh, ranks: u32, order: u32, elements: u64) -> Result<Self, MeshError> {
        mesh.check()?;
        check_order(order)?;
        check_ranks(ranks, elements)?;
        let (own, dimension) = (mesh.elements() as u64, mesh.dimension() as u32);
        if elements == own {
            return Self::new(mesh, &partition(mesh, ranks)?, order);
        }
        if elements < own {
            return Err(MeshError::ScaledDown {
                wanted: elements,
                elements: own,
            });
        }
        if elements > MAX_SCALED_ELEMENTS {
            return Err(MeshError::TooManyElements {
                elements,
                limit: MAX_SCALED_ELEMENTS,
            });
        }
        if ranks > MAX_SCALED_RANKS {
            return Err(MeshError::TooManyRanksToScale {
                ranks,
                limit: MAX_SCALED_RANKS,
            });
        }
        let size = |factor: u32| own * u64::from(factor).pow(dimension);
        let goal = elements.min(4_000_000).min(u64::from(ranks) * 4096);
        let mut factor = 1;
        while size(factor) < u64::from(ranks) || size(factor + 1) <= goal {
            factor += 1;
        }
        let model = refine(mesh, factor)?;
        let groups = EntityGroups::new(&model, &partition(&model, ranks)?)?;
        let everywhere = f64::from(order)
            * (elements as f64 / size(factor) as f64).powf(1.0 / f64::from(dimension));
        let share =
            |rank: u32| (u128::from(elements) * u128::from(rank) / u128::from(ranks)) as u64;
        let sizes: Vec<_> = (0..ranks)
            .map(|rank| share(rank + 1) - share(rank))
            .collect();
        Ok(Self::from_groups(
            groups,
            &sizes,
            dimension,
            order,
            Intervals {
                everywhere,
                between_ranks: everywhere,
            },
        ))
    }
}
