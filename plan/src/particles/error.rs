//! Why particles cannot be set up as asked.

use super::domain::MAX_CELLS_PER_AXIS;

/// A domain, a decomposition or a scenario that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ParticleError {
    #[error("{cells} cells along {axis} are outside the limits of 1 to {MAX_CELLS_PER_AXIS}")]
    Cells { axis: char, cells: u64 },
    #[error(
        "the domain has no room for its cells along {0}; \
         give finite bounds, the lower well below the upper"
    )]
    Extent(char),
    #[error("{ranks} ranks are more than the {cells} cells; use fewer ranks or a finer grid")]
    MoreRanksThanCells { ranks: u32, cells: u64 },
    #[error(
        "no grid of {0} bricks fits in the cells; \
         use orb, a finer grid, or a rank count with smaller factors"
    )]
    NoBricksFit(u32),
    #[error("the boxes do not tile the domain by straight cuts, from rank {0}'s on")]
    NotATiling(u32),
    #[error("in one time step particles cross the whole domain along {0}; use a shorter time step")]
    StepCrossesDomain(char),
    #[error("the Penning trap cannot be followed with a time step above 0.25; use a shorter one")]
    StepTooLongForTrap,
    #[error("bricks never move, so they cannot be rebalanced; use the orb decomposition")]
    BricksAreFixed,
    #[error("the particles would be above the limit of 2^56 bytes; use fewer or smaller ones")]
    TooLarge,
    #[error(
        "particles would pass between more than {0} pairs of ranks in a step; \
         use a shorter time step or fewer ranks"
    )]
    TooManyPairs(u64),
}
