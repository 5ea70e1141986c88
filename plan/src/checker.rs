//! Runs a plan on data, with all its ranks in one process.
//!
//! The sizes come from the simulator's tally and the contents from each rank's own relay, so a run
//! that ends without an error also shows that the two agree message for message.

use std::collections::{BTreeMap, HashMap};

use crate::error::PlanError;
use crate::layout::Layout;
use crate::plan::{Plan, Step};
use crate::relay::{Bundle, Program, Relay};
use crate::routes::{Route, route};
use crate::units::{Bytes, Rank};
use crate::work::{Local, Pass};
use crate::workload::Workload;

/// A way in which a plan failed on data.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum CheckError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("the plan is a library call, which has no route to check")]
    NoRoute,
    #[error("the messages of rank {0} in the plan differ from those of its own set-up")]
    Disagreement(Rank),
    #[error("rank {to} waits in hop {hop} for a message that rank {from} does not send")]
    Missing { hop: usize, from: Rank, to: Rank },
}

/// What became of one demand.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// The ranks that contributed.
    pub origins: Vec<Rank>,
    /// The ranks that needed the sum.
    pub destinations: Vec<Rank>,
    /// The words that each rank ended up with.
    pub values: BTreeMap<Rank, Vec<f64>>,
}

/// Runs `plan` with one value for every `word` bytes, and returns what became of each demand.
///
/// `contribution(demand, origin, word)` gives the inputs, where `demand` is an index into the result.
pub fn run(
    workload: &Workload,
    plan: &Plan,
    layout: &Layout,
    word: Bytes,
    contribution: impl Fn(usize, Rank, usize) -> f64,
) -> Result<Vec<Delivery>, CheckError> {
    let route =
        route(plan.choices.algorithm, workload.outline(), layout)?.ok_or(CheckError::NoRoute)?;
    let ranks = || (0..plan.ranks).map(Rank);
    let mut deliveries = Vec::new();
    let mut bundles = vec![Vec::new(); plan.ranks as usize];
    let mut work = vec![Vec::new(); plan.ranks as usize];
    for owner in ranks() {
        workload.for_each_demand_owned_by(owner, |demand| {
            let (key, words) = (deliveries.len(), (demand.bytes.0 / word.0) as usize);
            let (origins, destinations) = (demand.origins.to_vec(), demand.destinations.to_vec());
            for &origin in &origins {
                let bundle = Bundle { key: key as u64, words, destinations: destinations.clone() };
                bundles[origin.index()].push(bundle);
                work[origin.index()].extend((0..words).map(|at| contribution(key, origin, at)));
            }
            deliveries.push(Delivery { origins, destinations, values: BTreeMap::new() });
        });
    }
    let programs = set_up(&*route, bundles);
    let mut steps = Vec::new();
    for (rank, program) in ranks().zip(&programs) {
        let tables = program.tables(rank, plan.ranks, word);
        let own =
            Plan::from_hops(workload.outline(), plan.ranks, plan.choices, tables)?.steps(rank);
        if own != plan.steps(rank) {
            return Err(CheckError::Disagreement(rank));
        }
        work[rank.index()].resize(program.words, f64::NAN);
        steps.push(own);
    }
    if workload.outline().sends_in_place(plan.choices.algorithm) && plan.ranks > 1 {
        for steps in &mut steps {
            steps.insert(0, Step::Local(Local::Host(Pass::Pack(0))));
            steps.push(Step::Local(Local::Host(Pass::Combine(0))));
        }
    }
    execute(&steps, &programs, &mut work)?;
    for (rank, program) in ranks().zip(&programs) {
        for (key, place) in &program.delivered {
            deliveries[*key as usize]
                .values
                .insert(rank, work[rank.index()][place.clone()].to_vec());
        }
    }
    Ok(deliveries)
}

fn set_up(route: &dyn Route, bundles: Vec<Vec<Bundle>>) -> Vec<Program> {
    let start = |(rank, bundles)| Relay::new(route, Rank(rank), bundles);
    let mut relays: Vec<Relay<'_>> = (0..).zip(bundles).map(start).collect();
    for _ in 0..route.hops() {
        let mut inboxes = vec![Vec::new(); relays.len()];
        for (from, relay) in (0..).map(Rank).zip(&mut relays) {
            for (to, notices) in relay.notices() {
                inboxes[to.index()].push((from, notices));
            }
        }
        for (relay, inbox) in relays.iter_mut().zip(inboxes) {
            relay.accept(inbox);
        }
    }
    relays.into_iter().map(Relay::finish).collect()
}

/// Takes every rank from one wait to the next, then delivers what they sent.
fn execute(
    steps: &[Vec<Step>],
    programs: &[Program],
    work: &mut [Vec<f64>],
) -> Result<(), CheckError> {
    let mut phases: Vec<_> =
        steps.iter().map(|steps| steps.split(|step| *step == Step::Wait)).collect();
    for hop in 0..=programs[0].hops.len() {
        let mut mail = HashMap::new();
        for (index, phases) in phases.iter_mut().enumerate() {
            let (hops, work) = (&programs[index].hops, &mut work[index]);
            for step in phases.next().unwrap_or_default() {
                let passes = match step {
                    Step::Local(Local::Host(pass)) => std::slice::from_ref(pass),
                    Step::Local(Local::Kernel(passes)) => passes,
                    _ => &[],
                };
                for pass in passes {
                    let sums = match *pass {
                        Pass::Pack(hop) => &hops[hop].pack,
                        Pass::Combine(hop) => &hops[hop].combine,
                        _ => continue,
                    };
                    sums.iter().for_each(|sum| sum.apply(work, 1, |one, other| one + other));
                }
            }
            for (to, place) in hops.get(hop).iter().flat_map(|hop| &hop.sends) {
                mail.insert((Rank(index as u32), *to), work[place.clone()].to_vec());
            }
        }
        for (to, program) in (0..).map(Rank).zip(programs) {
            for &(from, ref place) in program.hops.get(hop).iter().flat_map(|hop| &hop.receives) {
                let message =
                    mail.remove(&(from, to)).ok_or(CheckError::Missing { hop, from, to })?;
                work[to.index()][place.clone()].copy_from_slice(&message);
            }
        }
    }
    Ok(())
}
