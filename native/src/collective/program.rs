//! One rank's share of a schedule, with every place as an offset in one work array.

use std::ops::Range;

use halocast_plan::choices::Calls;
use halocast_plan::collective::{Kind, LibraryCall, Schedule};
use halocast_plan::phase::{self, Buffer, Matching, Phase, Place, Rhythm};
use halocast_plan::units::{Bytes, Rank};
use rustc_hash::FxHashMap;

use crate::Error;
use crate::mpi::{Communicator, HopMessages, Reduction, Transfer};

/// The arrays start this far apart at least, so that no two share a pair of cache lines.
const ALIGNMENT: usize = 128;

#[derive(Clone, Copy)]
pub(crate) enum Instruction {
    /// A hop of the transport.
    Exchange(usize),
    /// An index into [`Program::moves`].
    Move(usize),
    Library(LibraryCall),
}

/// Bytes that are copied, or reduced into others, which they do not overlap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) bytes: usize,
    pub(crate) reduces: bool,
}

/// The whole of most collectives, and one way of a ping-pong.
#[derive(Default)]
pub(crate) struct Operation {
    pub(crate) instructions: Vec<Instruction>,
    /// Whether it reads this rank's contribution, and whether it writes its result.
    pub(crate) gives: bool,
    pub(crate) gets: bool,
}

#[derive(Default)]
pub(crate) struct Program {
    /// `Input`, `Output` and `Scratch`.
    pub(crate) arrays: [Range<usize>; 3],
    /// This rank's own data at the start.
    pub(crate) contribution: Range<usize>,
    pub(crate) operations: Vec<Operation>,
    /// Equally many on all ranks.
    pub(crate) hops: Vec<HopMessages>,
    /// The hops whose receives are posted last first.
    pub(crate) reversed: Vec<usize>,
    /// The blocks between two exchanges, in order.
    pub(crate) moves: Vec<Vec<Block>>,
    pub(crate) transfers: Vec<Transfer>,
}

impl Program {
    /// Collective.
    pub(crate) fn new(
        communicator: &Communicator<'_>,
        schedule: &Schedule,
        calls: Calls,
    ) -> Result<Self, Error> {
        let (rank, mut end) = (communicator.rank(), 0usize);
        let arrays = [Buffer::Input, Buffer::Output, Buffer::Scratch].map(|buffer| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + schedule.size(rank, buffer).0 as usize;
            start..end
        });
        let mut program = Self { arrays, ..Self::default() };
        let (place, bytes) = schedule.contribution(rank);
        program.contribution = program.range(place, bytes);
        let gets = schedule.collective.kind != Kind::Broadcast || rank != schedule.collective.root;
        let whole = || Operation { instructions: Vec::new(), gives: true, gets };
        if let Some(call) = schedule.library {
            let instructions = vec![Instruction::Library(call)];
            program.operations.push(Operation { instructions, ..whole() });
            return Ok(program);
        }
        for phases in schedule.phases.chunks(schedule.one_operation().len().max(1)) {
            let mut operation =
                if schedule.operations == 1 { whole() } else { Operation::default() };
            for phase in phases {
                for round in 0..phase.rounds() {
                    if communicator.size() > 1 && !matches!(phase.rhythm(), Rhythm::Local) {
                        program.add_messages(
                            communicator,
                            &**phase,
                            round,
                            calls,
                            &mut operation,
                        )?;
                    }
                    program.add_moves(rank, &**phase, round, &mut operation);
                }
            }
            program.operations.push(operation);
        }
        Ok(program)
    }

    /// The length of the work array.
    pub(crate) fn bytes(&self) -> usize {
        self.arrays[Buffer::Scratch as usize].end
    }

    /// Memory safety rests on this check. An empty range may lie anywhere.
    fn range(&self, place: Place, bytes: Bytes) -> Range<usize> {
        let array = &self.arrays[place.buffer as usize];
        let start = array.start + if bytes.0 == 0 { 0 } else { place.offset.0 as usize };
        let end = start + bytes.0 as usize;
        assert!(end <= array.end, "a schedule stays within its arrays");
        start..end
    }

    fn written_range(&self, place: Place, bytes: Bytes) -> Range<usize> {
        assert!(place.buffer != Buffer::Input, "a schedule only reads its input");
        self.range(place, bytes)
    }

    fn add_messages(
        &mut self,
        communicator: &Communicator<'_>,
        phase: &dyn Phase,
        round: u32,
        calls: Calls,
        operation: &mut Operation,
    ) -> Result<(), Error> {
        let (rank, mut hop) = (communicator.rank(), HopMessages::default());
        phase.for_each_receive(round, rank, &mut |phase::Transfer { peer, at, bytes }| {
            hop.receives.push((peer, self.written_range(at, bytes)));
            self.transfers.push(Transfer::Receive(peer, bytes));
        });
        phase.for_each_send(round, rank, &mut |phase::Transfer { peer, at, bytes }| {
            hop.sends.push((peer, self.range(at, bytes)));
            self.transfers.push(Transfer::Send(peer, bytes));
        });
        operation.gives |= !hop.sends.is_empty();
        operation.gets |= !hop.receives.is_empty();
        let idle = hop.sends.is_empty() && hop.receives.is_empty();
        let (hops, involves_all) = match calls {
            Calls::SendRecv | Calls::Persistent | Calls::Nccl => (vec![hop], false),
            Calls::SharedMemory => {
                hop.receives.sort_by_key(|(peer, _)| *peer);
                (vec![hop], false)
            }
            Calls::Neighbor | Calls::Alltoallv | Calls::Rma => {
                (with_distinct_peers(communicator, hop)?, true)
            }
        };
        for hop in hops {
            let number = self.hops.len();
            self.reversed.extend((phase.matching() == Matching::Reversed).then_some(number));
            operation
                .instructions
                .extend((involves_all || !idle).then_some(Instruction::Exchange(number)));
            self.hops.push(hop);
        }
        Ok(())
    }

    fn add_moves(&mut self, rank: Rank, phase: &dyn Phase, round: u32, operation: &mut Operation) {
        phase.for_each_move(round, rank, &mut |one| {
            for (from, to) in (0..one.blocks).filter(|_| one.block.0 > 0).map(one.places) {
                let (from, to) = (self.range(from, one.block), self.written_range(to, one.block));
                assert!(from.end <= to.start || to.end <= from.start, "no move overlaps itself");
                if !matches!(operation.instructions.last(), Some(Instruction::Move(_))) {
                    operation.instructions.push(Instruction::Move(self.moves.len()));
                    self.moves.push(Vec::new());
                }
                let block =
                    Block { from: from.start, to: to.start, bytes: to.len(), reduces: one.reduces };
                self.moves.last_mut().expect("one was just pushed").push(block);
            }
        });
    }
}

/// For calls that take one message for each peer, by ascending peer. The second message between two
/// ranks, as along an axis of two, goes in a second hop.
fn with_distinct_peers(
    communicator: &Communicator<'_>,
    HopMessages { receives, sends }: HopMessages,
) -> Result<Vec<HopMessages>, Error> {
    let mut hops: Vec<HopMessages> = Vec::new();
    for (outgoing, mut messages) in [(false, receives), (true, sends)] {
        messages.sort_by_key(|(peer, _)| *peer);
        let mut counts = FxHashMap::default();
        for message in messages {
            let count: &mut usize = counts.entry(message.0).or_default();
            hops.resize(hops.len().max(*count + 1), HopMessages::default());
            let HopMessages { receives, sends } = &mut hops[*count];
            if outgoing { sends } else { receives }.push(message);
            *count += 1;
        }
    }
    let [most] = communicator.reduce(Reduction::Maximum, [hops.len() as u64])?;
    hops.resize(most as usize, HopMessages::default());
    Ok(hops)
}
