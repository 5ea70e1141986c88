//! What a fit learned beside the values: what was measured, how well, and what is known only together.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The table `[fit]` of a machine file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FitRecord {
    /// A hash of the times of the last fit. Fitting to them again narrows nothing.
    #[serde(default)]
    pub fingerprint: String,
    /// The jobs that were measured.
    #[serde(default)]
    pub measured: Vec<Coverage>,
    /// The values whose errors depend on each other.
    #[serde(default)]
    pub correlated: Vec<Correlated>,
    /// For values that the measurements bound on one side only: the slowest that they allow, in seconds
    /// or bytes per second.
    #[serde(default)]
    pub slowest: BTreeMap<String, f64>,
    /// For fitted rates that had been published: the most that the published figure allows.
    #[serde(default)]
    pub fastest: BTreeMap<String, f64>,
    /// How much more than the one-way rate of a link the pairs of a ping-pong got, from 1 to 2.
    pub pingpong_overlap: Option<f64>,
}

/// The measurements of one kind of workload on one count of nodes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Coverage {
    /// The workload's name.
    pub workload: String,
    /// Whether the data was on GPUs.
    pub on_gpu: bool,
    /// The nodes.
    pub nodes: u32,
    /// The fewest and the most.
    pub ranks_per_node: [u32; 2],
    /// The least and the greatest mean size of a message.
    pub bytes: [u64; 2],
    /// 80% of the measurements are within this factor of the fitted machine's time.
    pub noise: f64,
}

/// One row of the lower triangle of a correlation matrix.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correlated {
    /// The value's key path.
    pub key: String,
    /// The correlation of its effect on time with that of each value above it.
    pub with: Vec<f64>,
}

impl FitRecord {
    /// The correlation between the values of two rows of `correlated`.
    pub fn correlation(&self, one: usize, other: usize) -> f64 {
        match one == other {
            true => 1.0,
            false => self.correlated[one.max(other)].with[one.min(other)],
        }
    }
}
