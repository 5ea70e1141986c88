//! Writes a plan's stages, with the copies and waits that its buffers call for.

use std::sync::Arc;

use crate::choices::{Buffers, Choices};
use crate::collective::Schedule;
use crate::plan::{Carrier, Memory, Stage};
use crate::table::MessageTable;
use crate::work::{Local, Pass};

pub(crate) struct Stages {
    pub(crate) list: Vec<Stage>,
    pub(crate) buffers: Buffers,
    /// What carries the payload.
    pub(crate) carrier: Carrier,
}

impl Stages {
    pub(crate) fn new(choices: Choices) -> Self {
        Self { list: Vec::new(), buffers: choices.buffers, carrier: Carrier::of(choices) }
    }

    /// A pass in the given memory. Passes that follow each other on a GPU share one kernel.
    pub(crate) fn pass(&mut self, memory: Memory, pass: Pass) {
        match (memory, self.list.last_mut()) {
            (Memory::Host, _) => self.list.push(Stage::Local(Local::Host(pass))),
            (Memory::Device, Some(Stage::Local(Local::Kernel(passes)))) => passes.push(pass),
            (Memory::Device, _) => self.list.push(Stage::Local(Local::Kernel(vec![pass]))),
        }
    }

    pub(crate) fn on_field(&mut self, pass: Pass) {
        self.pass(if self.buffers.on_gpu() { Memory::Device } else { Memory::Host }, pass);
    }

    pub(crate) fn on_messages(&mut self, pass: Pass) {
        self.pass(self.carrier.memory, pass);
    }

    /// Waits for the GPU, if it has anything queued.
    pub(crate) fn synchronize(&mut self) {
        if let Some(Stage::Local(Local::Kernel(_) | Local::Download | Local::Upload)) =
            self.list.last()
        {
            self.list.push(Stage::Local(Local::Synchronize));
        }
    }

    pub(crate) fn exchange(&mut self, hop: usize, table: Arc<MessageTable>) {
        self.synchronize();
        self.list.push(Stage::Exchange { hop, table, carrier: self.carrier });
    }

    /// Runs `communicate` where MPI can reach the data.
    pub(crate) fn staged(&mut self, communicate: impl FnOnce(&mut Self)) {
        if self.buffers == Buffers::Staged {
            self.list.push(Stage::Local(Local::Download));
            self.synchronize();
        }
        communicate(self);
        if self.buffers == Buffers::Staged {
            self.list.push(Stage::Local(Local::Upload));
        }
    }

    pub(crate) fn gather_scatter(&mut self, communicate: impl FnOnce(&mut Self)) {
        if !self.buffers.on_gpu() {
            self.on_field(Pass::Interior);
        }
        self.on_field(Pass::Gather);
        self.staged(communicate);
        self.on_field(Pass::Scatter);
        if self.buffers.on_gpu() {
            // Launching the interior just before the first wait hides the launch behind the halo's work.
            let waits = |stage: &Stage| matches!(stage, Stage::Local(Local::Synchronize));
            let first_wait = self.list.iter().position(waits).unwrap_or(0);
            self.list.insert(first_wait, Stage::Local(Local::Background(Pass::Interior)));
        }
    }

    pub(crate) fn merge_along(&mut self, hops: &[Arc<MessageTable>]) {
        for (hop, table) in hops.iter().cloned().enumerate() {
            self.on_messages(Pass::Pack(hop));
            self.exchange(hop, table);
            self.on_messages(Pass::Combine(hop));
        }
    }

    /// One operation of `schedule`: its call of the library, or else its phases.
    pub(crate) fn schedule(&mut self, schedule: &Schedule, carrier: Carrier) {
        self.synchronize();
        let phases = schedule.one_operation().iter().cloned();
        let stages = phases.map(|phase| Stage::Rounds { phase, carrier });
        match schedule.library {
            Some(call) => {
                let (memory, modelled_as) = (carrier.memory, stages.collect());
                self.list.push(Stage::Library { call, memory, modelled_as });
            }
            None => self.list.extend(stages),
        }
    }

    pub(crate) fn allreduce(&mut self, sum: &Schedule) {
        self.on_messages(Pass::Spread);
        self.schedule(sum, self.carrier);
        self.on_messages(Pass::Collect);
    }

    /// Messages that go straight to their receivers need no copying; `forwarded` ones do.
    pub(crate) fn traffic(&mut self, hops: &[Arc<MessageTable>], forwarded: bool) {
        self.staged(|stages| {
            for (hop, table) in hops.iter().cloned().enumerate() {
                if forwarded {
                    stages.on_messages(Pass::Pack(hop));
                }
                stages.exchange(hop, table);
            }
            if let Some(last) = hops.len().checked_sub(1).filter(|_| forwarded) {
                stages.on_messages(Pass::Combine(last));
            }
        });
    }
}
