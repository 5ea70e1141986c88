//! Why fine-grained traffic cannot be planned.

use super::MAX_SIZE;
use crate::choices::{Algorithm, Buffers, Calls};

/// A problem or a choice that `irregular` cannot serve. Rows and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum IrregularError {
    #[error("a size of {0} is outside 1 to {MAX_SIZE}")]
    Size(u64),
    #[error("{ranks} ranks are more than the {size} {unit}; use fewer ranks or a larger problem")]
    MoreRanksThanKeys { ranks: u32, size: u64, unit: &'static str },
    #[error("irregular cannot use {0}; choose pairwise (direct) or node-aware (through nodes)")]
    Algorithm(Algorithm),
    #[error("irregular sends each buffer as it fills, so it cannot use {0}; leave out --calls")]
    Calls(Calls),
    #[error("irregular runs on the CPU's threads, so it cannot use {0} buffers; use host buffers")]
    Buffers(Buffers),
    #[error(
        "the matrix is not symmetric: entry ({row}, {column}) is {value}, but ({column}, {row}) is \
         {mirrored}; cg needs a symmetric matrix, and a file of one triangle needs `symmetric` in \
         its banner"
    )]
    NotSymmetric { row: u64, column: u64, value: String, mirrored: String },
    #[error("the messages of irregular are counted and not listed; plan it with `Plan::new`")]
    NotListed,
    #[error("the matrix is not positive definite, which cg needs: {0}")]
    NotPositiveDefinite(String),
}
