//! What one kind of operation reads, sends and writes, whatever the values and wherever they are.

use std::cell::OnceCell;
use std::rc::Rc;

use halocast_plan::choices::{Algorithm, Calls, Choices};
use halocast_plan::layout::Layout;
use halocast_plan::relay::Bundle;
use halocast_plan::units::Bytes;
use halocast_plan::workload::Outline;

use super::runner::Kernels;
use super::{GatherScatter, Mode, Movement};
use crate::Error;
use crate::executor::{Method, Routing};
use crate::setup::{Copies, Side};

/// The indices of one kind of operation on this rank.
///
/// For each interior point, the values of its `sources` are combined from left to right, and the result
/// goes to all its `targets`. The halo's sources are combined into the first words of the work array,
/// and after the exchange its targets take the words from [`Self::results`] on. A group without sources
/// gives [`Value::of_no_copies`](crate::Value::of_no_copies).
pub struct Pattern {
    /// What is read.
    pub sources: Side,
    /// What is written.
    pub targets: Side,
    pub(super) copies: [Copies; 2],
    bundles: Vec<Bundle>,
    pub(super) kernels: OnceCell<Result<Rc<Kernels>, Error>>,
}

impl Pattern {
    /// The word of the work array at which a route leaves the result of the halo's first target.
    ///
    /// An allreduce has no such place: its results are in its second vector, by [`Side::stretches`].
    pub fn results(routing: &Routing<'_>) -> usize {
        let delivered = routing.program.delivered.first();
        delivered.map_or(0, |(_, place)| place.start)
    }
}

impl<'a> GatherScatter<'a> {
    pub(super) fn copies(&self, movement: Movement, mode: Mode) -> [Copies; 2] {
        let unflagged = match (self.unique, self.topology.any_flagged) {
            (true, _) => Copies::Owner,
            (false, true) => Copies::Unflagged,
            (false, false) => Copies::All,
        };
        movement.copies(mode, unflagged)
    }

    /// The indices of an operation, for a back end that runs it elsewhere. Collective.
    ///
    /// Operations that come to the same, such as all modes without flags, share one pattern.
    pub fn pattern(&mut self, movement: Movement, mode: Mode) -> Result<Rc<Pattern>, Error> {
        let copies = self.copies(movement, mode);
        if let Some(known) = self.patterns.iter().find(|known| known.copies == copies) {
            return Ok(known.clone());
        }
        let ([sources, targets], bundles) =
            self.communicator.agree(self.topology.select(copies))?;
        let pattern =
            Rc::new(Pattern { sources, targets, copies, bundles, kernels: OnceCell::new() });
        self.patterns.push(pattern.clone());
        Ok(pattern)
    }

    /// The messages of one of this handle's patterns under `algorithm`. Collective.
    pub fn routing(&self, pattern: &Pattern, algorithm: Algorithm) -> Result<Routing<'a>, Error> {
        self.route(pattern, algorithm, self.layout()?)
    }

    /// The same, without asking for the hosts where they do not matter.
    pub(super) fn routing_on_host(
        &self,
        pattern: &Pattern,
        algorithm: Algorithm,
        calls: Calls,
    ) -> Result<Routing<'a>, Error> {
        let matter = algorithm.depends_on_placement() || calls == Calls::SharedMemory;
        if matter || self.layout.get().is_some() {
            return self.routing(pattern, algorithm);
        }
        let ranks = self.communicator.size();
        self.route(pattern, algorithm, &Layout::block(ranks, ranks)?)
    }

    fn route(
        &self,
        pattern: &Pattern,
        algorithm: Algorithm,
        layout: &Layout,
    ) -> Result<Routing<'a>, Error> {
        let method = Method {
            choices: Choices { algorithm, ..Choices::default() },
            layout,
            grid: self.grid,
        };
        let outline = Outline::GatherScatter {
            shared: Bytes(self.topology.totals.shared_points),
            grid: self.grid,
        };
        Routing::new(self.communicator, method, outline, pattern.bundles.clone())
    }
}
