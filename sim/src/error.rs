//! Why a job cannot be simulated.

use halocast_models::Inconsistency;
use halocast_plan::choices::Buffers;
use halocast_plan::error::PlanError;
use halocast_plan::timing::Includes;

use crate::prediction::MAX_EXACT_MESSAGES;

/// A job that does not fit its machine or its engine.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SimError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Particles(#[from] halocast_plan::particles::error::ParticleError),
    #[error(transparent)]
    Machine(#[from] Inconsistency),
    #[error(
        "{ranks} ranks need {nodes} nodes, but {machine} has only {available}; \
         use fewer, or a larger machine"
    )]
    TooManyNodes { ranks: u32, nodes: u32, machine: String, available: u32 },
    #[error(
        "{ranks_per_node} ranks per node are more than the {cores} cores of a node of {machine}"
    )]
    TooManyRanksPerNode { ranks_per_node: u32, machine: String, cores: u32 },
    #[error(
        "ranks per node x threads ({ranks} x {threads}) are more than the {cores} cores of a node of \
         {machine}; use fewer of either"
    )]
    TooManyThreads { ranks: u32, threads: u32, machine: String, cores: u32 },
    #[error(
        "the job needs {needed} nodes, but its allocation has {listed}; list more, or use fewer"
    )]
    TooFewHosts { needed: u32, listed: usize },
    #[error("the job needs {needed} nodes, but only {free} are free; list more, or use fewer")]
    TooFewFree { needed: u32, free: usize },
    #[error("{buffers} buffers need GPUs, and {machine} has none; use host buffers")]
    NoGpu { buffers: Buffers, machine: String },
    #[error(
        "{0} messages are more than the exact engine's limit of {MAX_EXACT_MESSAGES}; \
         use the fast engine"
    )]
    TooManyMessages(u64),
    #[error("the job's nodes have more than 2^32 links in all; use fewer nodes or GPUs")]
    TooManyLinks,
    #[error(
        "with includes = {0} nothing of this job takes any time; `local` is for gs and `reply` for \
         pingpong, and messages need two ranks"
    )]
    NothingTimed(Includes),
    #[error("no candidate is left: {0}")]
    NoCandidate(String),
}
