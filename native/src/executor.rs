//! Builds one rank's plan and carries out its steps, whatever the payload.

use std::hash::BuildHasher;
use std::ops::Range;

use halocast_plan::boxes::Grid;
use halocast_plan::choices::Choices;
use halocast_plan::layout::Layout;
use halocast_plan::plan::{Plan, Step};
use halocast_plan::relay::{Bundle, Program, Relay};
use halocast_plan::routes::{Route, route};
use halocast_plan::units::{Bytes, Rank};
use halocast_plan::work::{Local, Pass};
use halocast_plan::workload::Outline;
use rustc_hash::FxBuildHasher;

use crate::Error;
use crate::mpi::{Buffer, Communicator, Direction, Number, Transfer};

/// How to exchange. It must be the same on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Method<'a> {
    /// The algorithm, calls and buffers.
    pub choices: Choices,
    /// The node of each rank of the communicator.
    pub layout: &'a Layout,
    /// The grid that the ranks form, x fastest, which `by-axis` needs.
    pub grid: Option<Grid>,
}

impl<'a> Method<'a> {
    /// One message to each neighbour.
    pub fn pairwise(layout: &'a Layout) -> Self {
        Self {
            choices: Choices::default(),
            layout,
            grid: None,
        }
    }

    /// Refuses, on all ranks alike, what would make some wait for ever.
    fn check(&self, communicator: &Communicator<'_>, word: [usize; 2]) -> Result<(), Error> {
        let Self {
            choices,
            layout,
            grid,
        } = *self;
        let Choices {
            algorithm,
            calls,
            buffers,
        } = choices;
        let placement = (layout.ranks_per_node(), layout.slots());
        let fingerprint =
            FxBuildHasher.hash_one((algorithm, calls, buffers, placement, grid, word));
        if !communicator.all_equal(fingerprint as u32)? {
            return Err(Error::Disagreement);
        }
        let ranks = communicator.size();
        let fits = |grid: &Grid| grid.map(u128::from).iter().product::<u128>() == ranks.into();
        match grid {
            _ if layout.ranks() != ranks => Err(Error::LayoutSize {
                layout: layout.ranks(),
                communicator: ranks,
            }),
            Some(grid) if !fits(&grid) => Err(Error::GridSize { grid, ranks }),
            _ => Ok(()),
        }
    }
}

/// A step of the plan with its place in the work array, in values.
enum Instruction {
    Pass(Pass),
    Post(Direction, Rank, Range<usize>),
    Wait,
    Allreduce(Range<usize>),
}

/// One rank's plan, with the work array that it runs on.
///
/// The array starts with the rank's bundles. The vector of an allreduce, and then its sum, come after
/// all that the program uses.
pub(crate) struct Executor<'a, T> {
    pub(crate) program: Program,
    /// The memory of the messages. Until the first run it is only reserved.
    pub(crate) buffer_space: Bytes,
    /// Values to a word.
    width: usize,
    instructions: Vec<Instruction>,
    buffer: Buffer<'a, T>,
}

impl<'a, T: Number> Executor<'a, T> {
    pub(crate) fn new(
        communicator: &'a Communicator<'a>,
        method: Method<'_>,
        outline: Outline,
        bundles: Vec<Bundle>,
        width: usize,
    ) -> Result<Self, Error> {
        method.check(communicator, [size_of::<T>(), width])?;
        let program = match route(method.choices.algorithm, outline, method.layout)? {
            Some(route) => relay(communicator, &*route, bundles)?,
            None => Program {
                words: bundles.iter().map(|bundle| bundle.words).sum(),
                ..Program::default()
            },
        };
        communicator.agree(Self::from_program(
            communicator,
            method.choices,
            outline,
            program,
            width,
        ))
    }

    fn from_program(
        communicator: &'a Communicator<'a>,
        choices: Choices,
        outline: Outline,
        program: Program,
        width: usize,
    ) -> Result<Self, Error> {
        let (rank, ranks) = (communicator.rank(), communicator.size());
        let tables = program.tables(rank, ranks, Bytes((width * size_of::<T>()) as u64));
        let plan = Plan::from_hops(outline, ranks, choices, tables)?;
        let place = |messages: &[(Rank, Range<usize>)], peer: Rank| {
            let (_, words) = &messages[messages.partition_point(|(other, _)| *other < peer)];
            words.start * width..words.end * width
        };
        let mut length = program.words * width;
        let mut instructions = Vec::new();
        for step in plan.steps(rank) {
            instructions.push(match step {
                Step::Local(Local::Host(pass)) => Instruction::Pass(pass),
                Step::Local(_) => return Err(Error::Buffers(choices.buffers)),
                Step::Receive { hop, from, .. } => Instruction::Post(
                    Direction::In,
                    from,
                    place(&program.hops[hop].receives, from),
                ),
                Step::Send { hop, to, .. } => {
                    Instruction::Post(Direction::Out, to, place(&program.hops[hop].sends, to))
                }
                Step::Wait => Instruction::Wait,
                Step::Allreduce { vector, .. } => {
                    let vector = length..length + vector.0 as usize / size_of::<T>();
                    length += 2 * vector.len();
                    Instruction::Allreduce(vector)
                }
            });
        }
        Ok(Self {
            program,
            buffer_space: plan.buffer_space(rank),
            width,
            instructions,
            buffer: Buffer::new(communicator, length)?,
        })
    }

    pub(crate) fn work(&mut self) -> Result<&mut [T], Error> {
        self.buffer.values()
    }

    pub(crate) fn transfers(&self) -> &[Transfer] {
        &self.buffer.transfers
    }

    /// Runs the plan once. `on_data` makes the passes between the user's data and the work array.
    pub(crate) fn run(
        &mut self,
        add: impl Fn(T, T) -> T + Copy,
        mut on_data: impl FnMut(Pass, &mut [T]),
    ) -> Result<(), Error> {
        let Self {
            program,
            width,
            buffer,
            ..
        } = self;
        buffer.transfers.clear();
        for instruction in &self.instructions {
            match *instruction {
                Instruction::Pass(pass) => {
                    let work = buffer.values()?;
                    let sums = match pass {
                        Pass::Pack(hop) => &program.hops[hop].pack,
                        Pass::Combine(hop) => &program.hops[hop].combine,
                        _ => {
                            on_data(pass, work);
                            continue;
                        }
                    };
                    sums.iter().for_each(|sum| sum.apply(work, *width, add));
                }
                Instruction::Post(direction, peer, ref place) => {
                    buffer.post(direction, peer, place)?
                }
                Instruction::Wait => buffer.wait()?,
                Instruction::Allreduce(ref place) => buffer.allreduce(place)?,
            }
        }
        Ok(())
    }
}

/// Pushes this rank's bundles along `route`, together with all other ranks.
fn relay(
    communicator: &Communicator<'_>,
    route: &dyn Route,
    bundles: Vec<Bundle>,
) -> Result<Program, Error> {
    let mut relay = Relay::new(route, communicator.rank(), bundles);
    for _ in 0..route.hops() {
        let outgoing = relay.notices().into_iter();
        let outgoing = outgoing.map(|(to, notices)| (to, notices.into_flattened()));
        let incoming = communicator
            .exchange_sparse(outgoing.collect())?
            .into_iter();
        let incoming = incoming.map(|(from, words)| (from, bytemuck::cast_slice(&words).to_vec()));
        relay.accept(incoming.collect());
    }
    Ok(relay.finish())
}
