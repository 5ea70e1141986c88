//! Why particles cannot be described or moved.

use halocast_plan::units::Rank;

use super::{MAX_ATTRIBUTES, MAX_PARTICLE_BYTES, MAX_PARTICLES};
use crate::Error;

/// A mistake in the boxes, the format or the particles. Numbers that may be NaN are kept as text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum MigrationError {
    #[error("particles have 2 or 3 coordinates, not {0}")]
    Dimensions(usize),
    #[error("the boxes have {boxes} dimensions, but the positions have {positions}")]
    OtherDimensions { boxes: usize, positions: usize },
    #[error("there are {boxes} boxes for {ranks} ranks; give each rank one, which may be empty")]
    BoxCount { boxes: usize, ranks: u32 },
    #[error("the box of rank {0} is not finite, or has an upper face below its lower one")]
    Bounds(Rank),
    #[error("the boxes leave no room for a position along {0}, or more than its type can span")]
    Extent(char),
    #[error("no box covers the space just above {0}; the boxes must fill one larger box")]
    Gap(String),
    #[error(
        "the boxes of ranks {0} and {1} overlap; give them the same number as their shared face"
    )]
    Overlap(Rank, Rank),
    #[error("the reach along {0} is negative or NaN")]
    Reach(char),
    #[error("{0} arrays are outside the limits of 1 to {MAX_ATTRIBUTES}")]
    Attributes(usize),
    #[error("an item has no bytes, or a particle has more than the limit of {MAX_PARTICLE_BYTES}")]
    ItemBytes,
    #[error("coordinate {0} lies outside the items of its array, or on another coordinate")]
    Coordinate(char),
    #[error("{given} arrays are given, but the format has {expected}")]
    ArrayCount { given: usize, expected: usize },
    #[error("array {array} has {bytes} bytes, but {particles} particles take {expected}")]
    ArrayLength { array: usize, bytes: usize, particles: usize, expected: usize },
    #[error("the items of array {0} are not a whole number of its values")]
    ArrayType(usize),
    #[error("{0} particles on one rank are above the limit of {MAX_PARTICLES}; use more ranks")]
    TooMany(u64),
    #[error("particle {particle} has {axis} = {value}, which is not finite")]
    NotFinite { particle: usize, axis: char, value: String },
    #[error(
        "particle {particle} has {axis} = {value}, outside the domain, which is not periodic there"
    )]
    Outside { particle: usize, axis: char, value: String },
    #[error(
        "the arrays need room for {0} particles; no particle is lost, so enlarge them and finish \
         the migration"
    )]
    NeedsRoom(usize),
    #[error("the last migration is unfinished, and holds particles that arrived; finish it first")]
    Unfinished,
    #[error("{0}")]
    Refused(String),
    #[error("on rank {rank}, {cause}")]
    OnRank { rank: Rank, cause: String },
    #[error("{0}; other ranks may be waiting for this one, so abort the job")]
    Stranded(Box<Error>),
}
