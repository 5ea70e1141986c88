//! Why a set-up or an operation failed.

use halocast_plan::choices::{Buffers, Calls};
use halocast_plan::error::PlanError;
use halocast_plan::units::{Bytes, Rank};

use crate::MAX_ENTRIES;
use crate::cuda::CudaError;
use crate::particles::MigrationError;

/// A failure on this rank or, in a set-up, on any rank.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("{call} failed: {reason}")]
    Mpi { call: &'static str, reason: String },
    #[error("MPI was started before, and a process can start it only once")]
    AlreadyStarted,
    #[error("an earlier operation is unfinished, or failed with its messages open")]
    Unfinished,
    #[error("no operation has been started, so none can be finished")]
    NotStarted,
    #[error("rank {0} failed, and has the cause")]
    Elsewhere(Rank),
    #[error("{calls} cannot be set up on rank {rank}: {cause}")]
    Calls { calls: Calls, rank: Rank, cause: String },
    #[error(
        "{0}; use other calls, or enable the MPI library's one-sided support for this network \
         (with Open MPI 4 over TCP: --mca osc sm,pt2pt)"
    )]
    Window(Box<Error>),
    #[error(
        "the windows on its host need {needed}, but /dev/shm has {free} free; \
         enlarge it, or use other calls"
    )]
    SharedMemoryFull { needed: Bytes, free: Bytes },
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Cuda(#[from] CudaError),
    #[error(transparent)]
    Migration(#[from] MigrationError),
    #[error("the layout has {layout} ranks, but the communicator has {communicator}")]
    LayoutSize { layout: u32, communicator: u32 },
    #[error("the grid {grid:?} does not have the communicator's {ranks} ranks")]
    GridSize { grid: [u32; 3], ranks: u32 },
    #[error(
        "ranks differ in their options, operation, type or number of fields; pass the same on all"
    )]
    Disagreement,
    #[error("{0} buffers serve only data on a GPU; use host buffers here")]
    Buffers(Buffers),
    #[error("entry {entry} has the id -2^63, which is the negative of none; use a smaller one")]
    IdRange { entry: usize },
    #[error("{0} points on one rank are above the limit of {MAX_ENTRIES}; use more ranks")]
    TooManyEntries(u64),
    #[error("a gather-scatter needs at least one field")]
    NoFields,
    #[error("an array has {given} values, but its points times its fields are {expected}")]
    FieldLength { given: usize, expected: usize },
    #[error("an array has {given} values, but the collective has {expected} there on this rank")]
    ArrayLength { given: usize, expected: usize },
    #[error(
        "items of {item} bytes would split values of {value} bytes; describe it with of_values"
    )]
    ItemSize { item: u64, value: usize },
    #[error(
        "halocast cannot call this MPI library in place; choose another algorithm, or give an input"
    )]
    NoInPlace,
    #[error("{given} fields are given to an operation on {expected}")]
    FieldCount { given: usize, expected: usize },
    #[error("the operation that was started has another type or kind; finish it as it began")]
    OtherOperation,
    #[error("MPI is not running; call this between MPI_Init and MPI_Finalize")]
    NotRunning,
    #[error("the communicator is null or joins two groups; pass an intracommunicator")]
    NotIntracommunicator,
    #[error("a message to rank {0} is to the sender itself, outside the job, or listed twice")]
    Receiver(Rank),
    #[error(
        "the MPI library does not grant MPI_THREAD_MULTIPLE, which threads that inject need; \
         use one thread and more ranks, or a library built with thread support"
    )]
    NoThreadMultiple,
    #[error("{threads} threads cannot be started ({cause}); use fewer")]
    Threads { threads: u32, cause: String },
    #[error("no memory for {0} of messages or indices; use more nodes or a smaller workload")]
    OutOfMemory(Bytes),
}
