//! A plan: a short list of stages, each describing all ranks.

use std::sync::Arc;

use crate::allreduce::{self, Round};
use crate::choices::{Algorithm, Buffers, Choices};
use crate::error::PlanError;
use crate::layout::Layout;
use crate::routes::route;
use crate::table::{MessageTable, Row, Volume};
use crate::tally::tally;
use crate::units::{Bytes, Rank};
use crate::work::{Local, Pass};
use crate::workload::{Outline, Workload};

/// The memory that MPI reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// The CPU's.
    Host,
    /// The GPU's.
    Device,
}

/// Who sends what to whom in one exchange.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// One hop of a route.
    Routed {
        /// Its number.
        hop: usize,
        /// Its messages.
        table: Arc<MessageTable>,
    },
    /// One round of an allreduce.
    Round(Round),
}

impl Pattern {
    /// Visits the receiver and size of each message of `rank`, in the order of sending.
    #[inline(always)]
    pub fn for_each_send(&self, rank: Rank, mut visit: impl FnMut(Rank, Bytes)) {
        // One loop for both, so that `visit` is inlined.
        let receiver;
        let row = match self {
            Self::Routed { table, .. } => table.sends(rank),
            Self::Round(round) => {
                receiver = round.receiver(rank);
                Row { peers: receiver.as_slice(), sizes: std::slice::from_ref(&round.bytes) }
            }
        };
        for (to, bytes) in row.iter() {
            visit(to, bytes);
        }
    }

    /// The number of messages that `rank` receives.
    #[inline]
    pub fn receives(&self, rank: Rank) -> u64 {
        match self {
            Self::Routed { table, .. } => table.received(rank).messages,
            Self::Round(round) => round.sender(rank).is_some().into(),
        }
    }

    /// The number of messages of all `ranks` ranks.
    pub fn messages(&self, ranks: u32) -> u64 {
        match self {
            Self::Routed { table, .. } => table.total().messages,
            Self::Round(round) => round.messages(ranks),
        }
    }
}

/// Something that all ranks do, each at its own pace.
#[derive(Clone, Debug)]
pub enum Stage {
    /// Work that needs no other rank.
    Local(Local),
    /// Each rank posts its receives, sends, and waits for both.
    Exchange {
        /// The messages.
        pattern: Pattern,
        /// Where they are.
        memory: Memory,
    },
    /// The MPI library's own allreduce.
    Allreduce {
        /// The size of each rank's vector.
        vector: Bytes,
        /// Where it is.
        memory: Memory,
        /// What the simulator takes the library to do.
        modelled_as: Vec<Stage>,
    },
}

/// One rank's share of a stage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of `Stage` and `Message`")]
pub enum Step {
    /// Do local work.
    Local(Local),
    /// Post a receive.
    Receive { hop: usize, from: Rank, bytes: Bytes, memory: Memory },
    /// Start a send.
    Send { hop: usize, to: Rank, bytes: Bytes, memory: Memory },
    /// Wait for every open receive and send.
    Wait,
    /// Call the library's allreduce.
    Allreduce { vector: Bytes, memory: Memory },
}

/// A workload with every choice made.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The number of ranks.
    pub ranks: u32,
    /// The choices that made it.
    pub choices: Choices,
    /// The stages, in order.
    pub stages: Vec<Stage>,
    /// The messages of each hop of the route.
    pub hops: Vec<Arc<MessageTable>>,
}

impl Plan {
    /// Plans `workload` for all ranks.
    pub fn new(workload: &Workload, choices: Choices, layout: &Layout) -> Result<Self, PlanError> {
        let hops = Self::route_messages(workload, choices.algorithm, layout)?;
        Self::from_hops(workload.outline(), layout.ranks(), choices, hops)
    }

    /// The costly half of [`Plan::new`], which does not depend on the calls or the buffers.
    pub fn route_messages(
        workload: &Workload,
        algorithm: Algorithm,
        layout: &Layout,
    ) -> Result<Vec<Arc<MessageTable>>, PlanError> {
        Ok(match (workload, route(algorithm, workload.outline(), layout)?) {
            (_, None) => Vec::new(),
            (Workload::Traffic(table), _)
                if algorithm == Algorithm::Pairwise && table.ranks() > 1 =>
            {
                vec![table.clone()]
            }
            (_, Some(route)) => tally(workload, &*route).into_iter().map(Arc::new).collect(),
        })
    }

    /// Puts the stages around the messages of a route. A native rank passes only its own messages.
    pub fn from_hops(
        outline: Outline,
        ranks: u32,
        choices: Choices,
        hops: Vec<Arc<MessageTable>>,
    ) -> Result<Self, PlanError> {
        outline.allows(choices.algorithm)?;
        choices.check()?;
        let mut stages = Stages { list: Vec::new(), buffers: choices.buffers };
        match outline {
            Outline::Traffic => stages.traffic(&hops, !outline.sends_in_place(choices.algorithm)),
            Outline::GatherScatter { .. } if ranks == 1 => stages.on_field(Pass::Interior),
            Outline::GatherScatter { shared, .. } if choices.algorithm == Algorithm::Allreduce => {
                if shared.0.checked_mul(ranks.into()).is_none() {
                    return Err(PlanError::TooLarge("the vectors of an allreduce"));
                }
                stages.gather_scatter(|stages| stages.allreduce(ranks, shared));
            }
            Outline::GatherScatter { .. } => {
                stages.gather_scatter(|stages| stages.merge_along(&hops))
            }
        }
        stages.synchronize();
        Ok(Self { ranks, choices, stages: stages.list, hops })
    }

    /// What `rank` does, in order.
    pub fn steps(&self, rank: Rank) -> Vec<Step> {
        let mut steps = Vec::new();
        for stage in &self.stages {
            match *stage {
                Stage::Local(ref local) => steps.push(Step::Local(local.clone())),
                Stage::Allreduce { vector, memory, .. } => {
                    steps.push(Step::Allreduce { vector, memory })
                }
                Stage::Exchange { pattern: Pattern::Routed { hop, ref table }, memory } => {
                    let (receives, sends) = (table.receives(rank).iter(), table.sends(rank).iter());
                    steps.extend(receives.map(|(from, bytes)| Step::Receive {
                        hop,
                        from,
                        bytes,
                        memory,
                    }));
                    steps.extend(sends.map(|(to, bytes)| Step::Send { hop, to, bytes, memory }));
                    steps.push(Step::Wait);
                }
                // Rounds only model the inside of a library call.
                Stage::Exchange { pattern: Pattern::Round(_), .. } => {}
            }
        }
        steps
    }

    /// The payload of all ranks. An allreduce counts as one message of its vector from each rank.
    pub fn volume(&self) -> Volume {
        let messages = u64::from(self.ranks);
        let library = self.stages.iter().filter_map(|stage| match stage {
            Stage::Allreduce { vector, .. } => Some(Volume { messages, bytes: *vector * messages }),
            _ => None,
        });
        self.hops.iter().map(|table| table.total()).chain(library).sum()
    }
}

/// Writes a plan's stages, with the copies and waits that its buffers call for.
struct Stages {
    list: Vec<Stage>,
    buffers: Buffers,
}

impl Stages {
    fn memory(&self) -> Memory {
        match self.buffers {
            Buffers::Device => Memory::Device,
            Buffers::Host | Buffers::Staged => Memory::Host,
        }
    }

    /// A pass in the given memory. Passes that follow each other on a GPU share one kernel.
    fn pass(&mut self, memory: Memory, pass: Pass) {
        match (memory, self.list.last_mut()) {
            (Memory::Host, _) => self.list.push(Stage::Local(Local::Host(pass))),
            (Memory::Device, Some(Stage::Local(Local::Kernel(passes)))) => passes.push(pass),
            (Memory::Device, _) => self.list.push(Stage::Local(Local::Kernel(vec![pass]))),
        }
    }

    fn on_field(&mut self, pass: Pass) {
        self.pass(if self.buffers.on_gpu() { Memory::Device } else { Memory::Host }, pass);
    }

    fn on_messages(&mut self, pass: Pass) {
        self.pass(self.memory(), pass);
    }

    /// Waits for the GPU, if it has anything queued.
    fn synchronize(&mut self) {
        if let Some(Stage::Local(Local::Kernel(_) | Local::Download | Local::Upload)) =
            self.list.last()
        {
            self.list.push(Stage::Local(Local::Synchronize));
        }
    }

    fn exchange(&mut self, pattern: Pattern) {
        self.synchronize();
        self.list.push(Stage::Exchange { pattern, memory: self.memory() });
    }

    /// Runs `communicate` where MPI can reach the data.
    fn staged(&mut self, communicate: impl FnOnce(&mut Self)) {
        if self.buffers == Buffers::Staged {
            self.list.push(Stage::Local(Local::Download));
            self.synchronize();
        }
        communicate(self);
        if self.buffers == Buffers::Staged {
            self.list.push(Stage::Local(Local::Upload));
        }
    }

    fn gather_scatter(&mut self, communicate: impl FnOnce(&mut Self)) {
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

    fn merge_along(&mut self, hops: &[Arc<MessageTable>]) {
        for (hop, table) in hops.iter().cloned().enumerate() {
            self.on_messages(Pass::Pack(hop));
            self.exchange(Pattern::Routed { hop, table });
            self.on_messages(Pass::Combine(hop));
        }
    }

    fn allreduce(&mut self, ranks: u32, vector: Bytes) {
        let mut library = Self { list: Vec::new(), buffers: self.buffers };
        for round in allreduce::rounds(ranks, vector) {
            library.exchange(Pattern::Round(round));
            if round.reduces {
                library.on_messages(Pass::Reduce(round));
            }
        }
        library.synchronize();
        self.on_messages(Pass::Spread);
        self.synchronize();
        self.list.push(Stage::Allreduce {
            vector,
            memory: self.memory(),
            modelled_as: library.list,
        });
        self.on_messages(Pass::Collect);
    }

    /// Messages that go straight to their receivers need no copying; `forwarded` ones do.
    fn traffic(&mut self, hops: &[Arc<MessageTable>], forwarded: bool) {
        self.staged(|stages| {
            for (hop, table) in hops.iter().cloned().enumerate() {
                if forwarded {
                    stages.on_messages(Pass::Pack(hop));
                }
                stages.exchange(Pattern::Routed { hop, table });
            }
            if let Some(last) = hops.len().checked_sub(1).filter(|_| forwarded) {
                stages.on_messages(Pass::Combine(last));
            }
        });
    }
}
