//! The messages and items of one operation, by the ranks that handle them and the links that they cross.

use std::ops::AddAssign;

use crate::traffic::Message;
use crate::units::Rank;

/// Some messages with their items. Expected numbers need not be whole.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) messages: f64,
    pub(super) items: f64,
}

impl Load {
    pub(super) fn times(self, factor: f64) -> Self {
        Self { messages: self.messages * factor, items: self.items * factor }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.items += other.items;
    }
}

/// One rank's part, without the answers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Part {
    pub(super) rank: Rank,
    /// The items that start here, whichever rank they are for.
    pub(super) made: f64,
    pub(super) sent: Load,
    pub(super) received: Load,
    /// The most buffers that one of its threads fills at a time.
    pub(super) buffers: u32,
}

/// Between whom some load is spread.
pub(super) enum Spread {
    /// Evenly, between all ranks.
    Everyone,
    /// Evenly, between the ranks of each node.
    WithinNodes,
    /// Evenly, between the ranks that have the same place on their nodes.
    AcrossNodes,
    /// As listed, with the answers.
    Listed(Vec<Message>),
}

/// One operation, without the answers.
pub(super) struct Census {
    /// A rank of each kind.
    pub(super) parts: Vec<Part>,
    pub(super) flows: Vec<(Spread, Load)>,
    /// How many times the threads start with empty buffers, route the items, and flush.
    pub(super) waves: f64,
}
