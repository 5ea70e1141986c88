//! The one stage of a plan of fine-grained traffic: what each rank's threads do, and what flows meanwhile.

use std::sync::Arc;

use super::census::{Census, Load, Part, Spread};
use super::{Injection, Irregular, IrregularError, Kernel, WORD, flows, listed, uniform};
use crate::choices::Choices;
use crate::error::PlanError;
use crate::layout::Layout;
use crate::plan::{Plan, Stage};
use crate::routes::{Route, route};
use crate::table::Volume;
use crate::units::{Bytes, Rank};
use crate::workload::Outline;

/// What a read or a write at a random place moves.
const CACHE_LINE: f64 = 64.0;

/// What the threads of one rank do together. Expected numbers need not be whole.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The rank, which stands for all that do the same.
    pub rank: Rank,
    /// The mean of the messages that it sends and receives.
    pub messages: f64,
    /// The items that it makes, forwards or answers.
    pub items: f64,
    /// The bytes that its kernel reads and writes in memory.
    pub kernel_bytes: f64,
    /// The bytes that it puts in buffers.
    pub buffered_bytes: f64,
    /// The bytes of one thread's buffers that are in use at a time.
    pub open_bytes: f64,
    /// The share of its work on items that it does before a first buffer is full.
    pub before_first_message: f64,
}

/// Items that threads inject while earlier ones cross the links.
#[derive(Clone, Debug)]
pub struct Streams {
    /// The runtime, the threads and their buffers.
    pub injection: Injection,
    /// A rank of each kind.
    pub efforts: Vec<Effort>,
    /// The memory of all buffers of the rank that has most, each with a second one in flight.
    pub buffer_space: Bytes,
    /// How many times all ranks agree on something, such as the end of a hop or a dot product.
    pub agreements: f64,
    /// The messages with items, and their payload.
    pub volume: Volume,
    /// The load on the links, as exchanges whose messages travel in [`Pieces`](crate::plan::Pieces).
    pub flows: Vec<Stage>,
}

impl Irregular {
    /// The route of the items under `choices`.
    pub fn route(choices: Choices, layout: &Layout) -> Result<Box<dyn Route + '_>, PlanError> {
        Self::check(choices)?;
        let route = route(choices.algorithm, Outline::Irregular, layout)?;
        Ok(route.ok_or(IrregularError::Algorithm(choices.algorithm))?)
    }

    /// The plan for all ranks.
    pub fn plan(&self, choices: Choices, layout: &Layout) -> Result<Plan, PlanError> {
        let (mut streams, flows) = self.count(choices, layout)?;
        let stages = |(spread, load)| flows::stages(spread, self.volume(load), layout);
        streams.flows = flows.into_iter().flat_map(stages).collect();
        let stages = vec![Stage::Streams(Arc::new(streams))];
        Ok(Plan { ranks: layout.ranks(), choices, stages, hops: Vec::new(), schedule: None })
    }

    /// The plan's stage without its flows, which take far longer to write and to simulate.
    pub fn efforts(&self, choices: Choices, layout: &Layout) -> Result<Streams, PlanError> {
        Ok(self.count(choices, layout)?.0)
    }

    fn count(
        &self,
        choices: Choices,
        layout: &Layout,
    ) -> Result<(Streams, Vec<(Spread, Load)>), PlanError> {
        let route = Self::route(choices, layout)?;
        let Census { parts, flows, waves } = match &self.problem.matrix {
            Some(matrix) => listed::of_product(self, matrix.rows(), &*route),
            None => uniform::census(self, layout, route.hops()),
        };
        let sums = match self.problem.kernel {
            Kernel::Cg => 2.0,
            Kernel::Bfs => waves,
            _ => 0.0,
        };
        let Injection { threads, aggregate, .. } = self.injection;
        let buffers = parts.iter().map(|part| u64::from(part.buffers)).max().unwrap_or(0);
        let capacity = buffers * u64::from(threads) * u64::from(aggregate);
        let streams = Streams {
            injection: self.injection,
            efforts: parts.iter().map(|part| self.effort(part)).collect(),
            buffer_space: self.problem.kernel.item() * (2 * capacity),
            agreements: waves * route.hops() as f64 + sums,
            volume: flows.iter().map(|(_, load)| self.volume(*load)).sum(),
            flows: Vec::new(),
        };
        Ok((streams, flows))
    }

    /// Each message of requests is answered by one of the same size.
    fn with_answers(&self, load: Load) -> Load {
        load.times(if self.problem.kernel.is_answered() { 2.0 } else { 1.0 })
    }

    pub(super) fn volume(&self, load: Load) -> Volume {
        let Load { messages, items } = self.with_answers(load);
        let bytes = self.problem.kernel.item() * items.round() as u64;
        Volume { messages: messages.round() as u64, bytes }
    }

    fn effort(&self, part: &Part) -> Effort {
        let (kernel, Injection { threads, aggregate, .. }) = (self.problem.kernel, self.injection);
        let (item, word) = (kernel.item().0 as f64, WORD.0 as f64);
        let mut handled = part.sent.times(0.5);
        handled += part.received.times(0.5);
        let filling = if handled.messages > 0.0 { handled.items / handled.messages } else { 0.0 };
        let kept = part.made / f64::from(self.blocks.ranks());
        let items = part.made.max(handled.items + kept);
        let rows = self.problem.size as f64 / f64::from(self.blocks.ranks());
        let kernel_bytes = match kernel {
            Kernel::MessageRate => part.made * word,
            Kernel::IndexGather => part.made * (2.0 * word + CACHE_LINE),
            Kernel::Histogram => part.made * (word + 2.0 * CACHE_LINE),
            // The three updates of vectors and the two dot products take twelve words of each row.
            Kernel::Cg => part.made * (2.0 * word + CACHE_LINE) + rows * 12.0 * word,
            Kernel::Bfs => part.made * (word + CACHE_LINE),
        };
        let buffers = f64::from(part.buffers);
        let with_answers = self.with_answers(Load { items, ..handled });
        Effort {
            rank: part.rank,
            messages: with_answers.messages,
            items: with_answers.items,
            kernel_bytes,
            buffered_bytes: self.with_answers(handled).items * item,
            open_bytes: buffers * filling * item,
            before_first_message: match aggregate {
                1 => 0.0,
                _ => (buffers * f64::from(threads) / handled.messages.max(1.0)).min(1.0),
            },
        }
    }
}
