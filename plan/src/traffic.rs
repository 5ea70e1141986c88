//! A workload that is nothing but messages.

use crate::units::{Bytes, Rank};

/// Bytes on their way from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    /// The sender.
    pub from: Rank,
    /// The receiver.
    pub to: Rank,
    /// The payload.
    pub bytes: Bytes,
}
