//! The time of threads that inject small messages under one lock, while the links carry them.
//!
//! Nothing flows until a first buffer is full. From then on the threads, the lock and the links work at
//! once, and the slowest of them sets the pace.

use halocast_models::{Locality, Machine};
use halocast_plan::irregular::{Effort, Streams};
use halocast_plan::layout::Layout;

use crate::SimError;
use crate::cause::{Cost, Injecting};
use crate::critical_path::{Charges, Transfer};
use crate::local::host_pass;
use crate::span::Span;
use crate::tariff::TermsId;

/// A buffer that has left the cache is fetched, written back, and read again to be sent.
const SPILLED_PASSES: f64 = 3.0;

/// Checks that every thread has a core.
pub(crate) fn check_cores(
    machine: &Machine,
    layout: &Layout,
    threads: u32,
) -> Result<(), SimError> {
    let (ranks, cores) = (layout.fullest_node(), machine.node.cores);
    if ranks.saturating_mul(threads) > cores {
        return Err(SimError::TooManyThreads {
            ranks,
            threads,
            machine: machine.name.clone(),
            cores,
        });
    }
    Ok(())
}

/// One rank's times, by their costs.
struct Pace {
    before_first_message: Charges,
    threads: Charges,
    lock: Charges,
}

impl Pace {
    fn new(machine: &Machine, layout: &Layout, streams: &Streams, effort: &Effort) -> Self {
        let (runtime, threads) = (streams.injection.runtime, streams.injection.threads);
        let (costs, cost) = (machine.runtime.of(runtime), |part| Cost::Injecting(runtime, part));
        let neighbours = layout.ranks_on(layout.node(effort.rank)).len() as u32;
        let (memory_cost, memory_rate) = host_pass(&machine.node, neighbours * threads);
        let (threads, cache) = (f64::from(threads), machine.node.cache_per_core.value.0 as f64);
        let spilled = (1.0 - cache / effort.open_bytes.max(1.0)).max(0.0);
        let bytes = effort.kernel_bytes + SPILLED_PASSES * spilled * effort.buffered_bytes;
        let on_items = [
            (cost(Injecting::Item), effort.items * costs.item_time.value.0 / threads),
            (memory_cost, bytes / memory_rate / threads),
        ];
        let [mut before_first_message, mut own, mut lock] = [(); 3].map(|()| Charges::default());
        for (cost, seconds) in on_items {
            before_first_message.add(cost, seconds * effort.before_first_message);
            own.add(cost, seconds * (1.0 - effort.before_first_message));
        }
        let held = effort.messages * costs.hold_time.value.0;
        own.add(cost(Injecting::Outside), effort.messages * costs.outside_time.value.0 / threads);
        own.add(cost(Injecting::UnderLock), held / threads);
        lock.add(cost(Injecting::LockHeld), held);
        lock.add(cost(Injecting::LockContended), held * costs.growth.value * (threads - 1.0));
        Self { before_first_message, threads: own, lock }
    }

    fn seconds(&self) -> f64 {
        self.before_first_message.total() + self.threads.total().max(self.lock.total())
    }
}

fn slowest<'a>(machine: &Machine, layout: &Layout, streams: &'a Streams) -> (Pace, &'a Effort) {
    let paces = streams.efforts.iter().map(|one| (Pace::new(machine, layout, streams, one), one));
    let slowest = paces.max_by(|one, other| one.0.seconds().total_cmp(&other.0.seconds()));
    slowest.expect("a job has a rank")
}

/// The time of `streams` on links that never limit.
pub(crate) fn least_seconds(machine: &Machine, layout: &Layout, streams: &Streams) -> f64 {
    slowest(machine, layout, streams).0.seconds()
}

/// The span of `streams`, whose flows alone take that of `links`.
pub(crate) fn span(machine: &Machine, layout: &Layout, streams: &Streams, links: Span) -> Span {
    let (Pace { before_first_message: mut charges, threads, lock }, effort) =
        slowest(machine, layout, streams);
    let slowest =
        if links.seconds > threads.total().max(lock.total()) { links.slowest } else { effort.rank };
    charges.append(slowest_of([lock, threads, links.charges]), 1.0);

    // An agreement is a recursive doubling, first within the nodes and then between them.
    let rounds = |count: u32| f64::from(count.next_power_of_two().ilog2()) * streams.agreements;
    let (nodes, terms) = (layout.nodes(), TermsId::default());
    for (locality, rounds) in [
        (Locality::SameSocket, rounds(layout.ranks().div_ceil(nodes))),
        (Locality::Network, rounds(nodes)),
    ] {
        let costs = machine.host.at(locality);
        charges.add(Cost::Latency(terms, locality), rounds * costs.latency.value.0);
        charges.add(Cost::Send(terms, locality), rounds * costs.send_overhead.value.0);
        charges.add(Cost::Receive(terms, locality), rounds * costs.receive_overhead.value.0);
    }
    Span { seconds: charges.total(), slowest, charges, busy: links.busy }
}

/// The longest of some things that happen at once. Any of the others could be the longest on the real
/// machine, so each contends for every part of it, under the name of its own largest cost.
fn slowest_of(concurrent: [Charges; 3]) -> Charges {
    let parts = |charges: &Charges| -> Vec<(Cost, f64)> {
        let transfers = charges.transfers.iter().map(|one| (one.limit, one.seconds));
        charges.fixed.iter().map(|(&cost, &seconds)| (cost, seconds)).chain(transfers).collect()
    };
    let mut ranked: Vec<_> = concurrent.iter().map(|one| (one.total(), parts(one))).collect();
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
    let (longest, own) = ranked.remove(0);
    let rivals = ranked.iter().filter_map(|(total, parts)| {
        let largest = parts.iter().max_by(|one, other| one.1.total_cmp(&other.1))?;
        Some((largest.0, *total))
    });
    let transfer = |(limit, seconds)| Transfer {
        seconds,
        limit,
        contenders: rivals.clone().chain([(limit, longest)]).collect(),
    };
    Charges { transfers: own.into_iter().map(transfer).collect(), ..Charges::default() }
}
