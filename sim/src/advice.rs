//! Ranks the ways to run one workload.

use std::sync::Arc;

use clap::ValueEnum;
use halocast_plan::choices::{Algorithm, Buffers, Calls, Choices, Engine, Placement};
use halocast_plan::layout::Layout;
use halocast_plan::plan::Plan;
use halocast_plan::table::MessageTable;
use halocast_plan::units::Seconds;
use halocast_plan::workload::Workload;
use rayon::prelude::*;
use serde::Serialize;

use crate::SimError;
use crate::placement::place;
use crate::prediction::{Prediction, Simulation};
use crate::site::Site;

/// Times closer than this share are within the fast engine's own error.
const ENGINE_ERROR: f64 = 0.03;

/// A winner must be faster on at least this share of plausible machines.
const CONFIDENCE: f64 = 0.9;

/// A candidate is not simulated if that takes more messages than `COSTLY_MESSAGES` and its local work
/// alone takes `HOPELESS` times as long as the default.
const HOPELESS: f64 = 10.0;
const COSTLY_MESSAGES: u64 = 200_000;

/// Above this many ranks candidates run one at a time, so that memory does not grow with the threads.
const MAX_RANKS_SIDE_BY_SIDE: u32 = 150_000;

/// The values to try for each choice. The first of each is the usual default.
#[derive(Clone, Debug)]
pub struct Search {
    /// The algorithms.
    pub algorithms: Vec<Algorithm>,
    /// The calls.
    pub calls: Vec<Calls>,
    /// The buffers, all with the data in the same place.
    pub buffers: Vec<Buffers>,
    /// The placements, by name.
    pub placements: Vec<(String, Layout)>,
}

impl Search {
    /// Every choice that can serve `workload` on the slots of `block`, for data on the GPUs if there are any.
    pub fn everything(
        site: &Site<'_>,
        block: &Layout,
        workload: &Workload,
    ) -> Result<Self, SimError> {
        let allowed = |algorithm: &Algorithm| workload.outline().allows(*algorithm).is_ok();
        let mut placements: Vec<(String, Layout)> = Vec::new();
        // A random placement is only ever a baseline.
        for rule in [Placement::Block, Placement::Best, Placement::Cyclic] {
            let layout = place(rule, block, workload, site.machine, 0)?;
            if placements.iter().all(|(_, other)| *other != layout) {
                placements.push((rule.to_string(), layout));
            }
        }
        Ok(Self {
            algorithms: Algorithm::value_variants()
                .iter()
                .copied()
                .filter(allowed)
                .collect(),
            calls: vec![Calls::SendRecv],
            buffers: match site.machine.gpu {
                Some(_) => vec![Buffers::Device, Buffers::Staged],
                None => vec![Buffers::Host],
            },
            placements,
        })
    }
}

/// One way to run the workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Way {
    /// The algorithm, calls and buffers.
    #[serde(flatten)]
    pub choices: Choices,
    /// The placement's name.
    pub placement: String,
}

/// A way with its prediction.
#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    /// The way.
    #[serde(flatten)]
    pub way: Way,
    /// Its prediction.
    #[serde(flatten)]
    pub prediction: Prediction,
    /// The default's time over this one's.
    pub gain: f64,
    /// Whether this may well be as fast as the fastest. False for the fastest itself.
    pub too_close_to_call: bool,
}

/// A way that was left out.
#[derive(Clone, Debug, Serialize)]
pub struct Dropped {
    /// The way.
    #[serde(flatten)]
    pub way: Way,
    /// Why.
    pub reason: String,
}

/// The result of a search.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// Fastest first. There is at least one.
    pub candidates: Vec<Candidate>,
    /// What gains are measured against: the first way of the search that was not dropped.
    pub default: Way,
    /// What was left out.
    pub dropped: Vec<Dropped>,
}

type Verdict = (Way, Result<Prediction, String>);

struct Trial<'a> {
    site: &'a Site<'a>,
    workload: &'a Workload,
    search: &'a Search,
    engine: Engine,
}

/// Predicts every combination in `search`.
pub fn advise(
    site: &Site<'_>,
    workload: &Workload,
    search: &Search,
    engine: Engine,
) -> Result<Advice, SimError> {
    let trial = Trial {
        site,
        workload,
        search,
        engine,
    };
    // A library call has no messages to route, and waits for the default's time to be judged against.
    let (library, routed): (Vec<_>, Vec<_>) = search
        .algorithms
        .iter()
        .partition(|&&algorithm| algorithm == Algorithm::Allreduce);
    let mut verdicts = trial.each(&routed, |&algorithm| trial.algorithm(algorithm, None))?;
    let default = verdicts
        .iter()
        .find_map(|(_, prediction)| prediction.as_ref().ok())
        .map(|default| default.seconds);
    verdicts.extend(trial.each(&library, |&algorithm| trial.algorithm(algorithm, default))?);

    let (mut candidates, mut dropped) = (Vec::new(), Vec::new());
    for (way, verdict) in verdicts {
        match verdict {
            Ok(prediction) => candidates.push(Candidate {
                way,
                prediction,
                gain: 1.0,
                too_close_to_call: false,
            }),
            Err(reason) => dropped.push(Dropped { way, reason }),
        }
    }
    let Some(default) = candidates.first().cloned() else {
        let reasons = dropped
            .iter()
            .take(1)
            .map(|dropped| format!("{} {}", dropped.way.choices.algorithm, dropped.reason));
        return Err(SimError::NoCandidate(reasons.collect()));
    };
    candidates.sort_by(|one, other| {
        one.prediction
            .seconds
            .0
            .total_cmp(&other.prediction.seconds.0)
    });
    let fastest = candidates[0].prediction.clone();
    for (place, candidate) in candidates.iter_mut().enumerate() {
        let seconds = candidate.prediction.seconds.0;
        if seconds > 0.0 {
            candidate.gain = default.prediction.seconds.0 / seconds;
        }
        let near = seconds <= fastest.seconds.0 * (1.0 + ENGINE_ERROR);
        candidate.too_close_to_call =
            place > 0 && (near || fastest.chance_to_beat(&candidate.prediction) < CONFIDENCE);
    }
    Ok(Advice {
        candidates,
        default: default.way,
        dropped,
    })
}

impl Trial<'_> {
    /// Tries each item, and joins the verdicts in the items' order.
    fn each<T: Sync>(
        &self,
        items: &[T],
        try_one: impl Fn(&T) -> Result<Vec<Verdict>, SimError> + Sync + Send,
    ) -> Result<Vec<Verdict>, SimError> {
        let verdicts: Result<Vec<_>, _> = match self.workload.ranks() {
            ..=MAX_RANKS_SIDE_BY_SIDE => items.par_iter().with_max_len(1).map(try_one).collect(),
            _ => items.iter().map(try_one).collect(),
        };
        Ok(verdicts?.concat())
    }

    fn algorithm(
        &self,
        algorithm: Algorithm,
        default: Option<Seconds>,
    ) -> Result<Vec<Verdict>, SimError> {
        let Search {
            calls,
            buffers,
            placements,
            ..
        } = self.search;
        let route = |layout| Plan::route_messages(self.workload, algorithm, layout);
        let first = placements
            .first()
            .filter(|_| !algorithm.depends_on_placement());
        let common = first.map(|(_, layout)| route(layout)).transpose()?;
        let with_buffers = |&calls| {
            buffers.iter().map(move |&buffers| Choices {
                algorithm,
                calls,
                buffers,
            })
        };
        let choices: Vec<Choices> = calls.iter().flat_map(with_buffers).collect();
        self.each(placements, |(name, layout)| {
            let hops = match &common {
                Some(hops) => hops.clone(),
                None => Plan::route_messages(self.workload, algorithm, layout)?,
            };
            self.each(&choices, |&choices| {
                let verdict = self.judge(choices, layout, hops.clone(), default)?;
                Ok(vec![(
                    Way {
                        choices,
                        placement: name.clone(),
                    },
                    verdict,
                )])
            })
        })
    }

    fn judge(
        &self,
        choices: Choices,
        layout: &Layout,
        hops: Vec<Arc<MessageTable>>,
        default: Option<Seconds>,
    ) -> Result<Result<Prediction, String>, SimError> {
        let plan = match Plan::from_hops(self.workload.outline(), layout.ranks(), choices, hops) {
            Ok(plan) => plan,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let simulation = Simulation::new(self.site, layout, self.workload, &plan)?;
        let (memory, least) = (simulation.memory, simulation.lower_bound());
        if !memory.fits() {
            let place = if choices.buffers.on_gpu() {
                "GPU"
            } else {
                "node"
            };
            return Ok(Err(format!(
                "needs {} on a {place} that has {}",
                memory.needed, memory.available
            )));
        }
        if simulation.messages() > COSTLY_MESSAGES
            && default.is_some_and(|default| least > default * HOPELESS)
        {
            return Ok(Err(format!("takes {least} for its local work alone")));
        }
        simulation.run(self.engine).map(Ok)
    }
}
