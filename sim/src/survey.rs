//! One pass over every message, for the load on each link and the links that are used at all.

use std::collections::BTreeMap;

use halocast_models::{Groups, Locality, Tier};
use halocast_plan::units::Rank;
use rustc_hash::FxHashMap;

use crate::cause::Resource;
use crate::exchange::Exchange;
use crate::schedule::Schedule;
use crate::wires::later;

const GLOBAL: Resource = Resource::Fabric(Tier::GlobalLink);

/// What one exchange asks of the machine.
pub(crate) struct Pressure {
    /// For each kind of link, the time that its busiest needs at full rate.
    pub(crate) busy: BTreeMap<Resource, f64>,
    /// The longest that a rank takes to send its messages.
    pub(crate) sending: f64,
    /// The longest time in flight.
    pub(crate) latency: f64,
    /// The longest from the sending of a rendezvous message to its start, if its receiver is ready.
    pub(crate) handshake: f64,
    /// The share of the NICs' load that is owed to their message rate.
    pub(crate) per_message_share: f64,
}

impl Pressure {
    /// No engine can move the exchange's bytes faster than this.
    pub(crate) fn link_bound(&self) -> f64 {
        self.busy.values().copied().fold(0.0, later)
    }
}

/// The links that a job uses, numbered without gaps, and each exchange's pressure on them.
pub(crate) struct Survey {
    /// The new number of each of the `Wires`' links.
    pub(crate) numbers: Vec<u32>,
    /// By new number.
    pub(crate) capacities: Vec<f64>,
    pub(crate) exchanges: Vec<Pressure>,
}

/// The links that something has touched. A large machine has many that a small job never uses.
struct LinkSet(Vec<u64>);

impl LinkSet {
    fn new(links: usize) -> Self {
        Self(vec![0; links.div_ceil(64)])
    }

    fn include(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests
                .take_while(|&rest| rest != 0)
                .map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        })
    }
}

/// The sums over some senders of one exchange.
struct Loads {
    on_link: Vec<f64>,
    used: LinkSet,
    between_groups: FxHashMap<(u32, u32), f64>,
    sending: f64,
    latency: f64,
    handshake: f64,
    network_weight: f64,
    padded_weight: f64,
}

impl Loads {
    fn new(
        schedule: &Schedule<'_>,
        exchange: &Exchange<'_>,
        senders: std::ops::Range<u32>,
    ) -> Self {
        let wires = &schedule.wires;
        let groups = wires.site.network.adaptive_groups();
        let mut loads = Self {
            on_link: vec![0.0; wires.links()],
            used: LinkSet::new(wires.links()),
            between_groups: FxHashMap::default(),
            sending: 0.0,
            latency: 0.0,
            handshake: 0.0,
            network_weight: 0.0,
            padded_weight: 0.0,
        };
        let mut route = Vec::new();
        for from in senders.map(Rank) {
            let sent = wires.for_each_post(exchange, from, 0.0, &mut route, |post, links| {
                for &link in links {
                    loads.on_link[link as usize] += post.weight;
                    loads.used.0[link as usize / 64] |= 1 << (link % 64);
                }
                loads.latency = later(loads.latency, wires.latency(&post.transit));
                loads.handshake = later(loads.handshake, wires.start(&post.transit, 0.0, 0.0));
                if post.transit.locality != Locality::Network {
                    return;
                }
                loads.network_weight += post.weight;
                loads.padded_weight +=
                    if post.weight > post.payload.0 as i64 as f64 { post.weight } else { 0.0 };
                if let Some(groups) = groups {
                    let [source, target] = [from, post.transit.to]
                        .map(|rank| groups.group_of(wires.machine_node(rank)));
                    if source != target {
                        *loads.between_groups.entry((source, target)).or_default() += post.weight;
                    }
                }
            });
            loads.sending = later(loads.sending, sent);
        }
        loads
    }

    fn merge(mut self, other: Self) -> Self {
        other.used.iter().for_each(|link| self.on_link[link] += other.on_link[link]);
        self.used.include(&other.used);
        for (pair, load) in other.between_groups {
            *self.between_groups.entry(pair).or_default() += load;
        }
        self.sending = later(self.sending, other.sending);
        self.latency = later(self.latency, other.latency);
        self.handshake = later(self.handshake, other.handshake);
        self.network_weight += other.network_weight;
        self.padded_weight += other.padded_weight;
        self
    }
}

/// The least time in which all global links together carry `loads`, given for each pair of groups.
///
/// What the cables between a pair cannot carry in that time detours through a third group, and so
/// crosses two global links.
fn time_with_detours(groups: &Groups, mut loads: Vec<f64>) -> f64 {
    let cable = groups.pair_capacity().0;
    let all_cables = cable * f64::from(groups.count()) * f64::from(groups.count() - 1);
    loads.sort_unstable_by(|one, other| other.total_cmp(one));
    let (mut bytes, mut capacity) = (loads.iter().sum::<f64>(), all_cables);
    for load in loads {
        if load <= cable * bytes / capacity {
            break;
        }
        bytes += load;
        capacity += cable;
    }
    bytes / capacity
}

impl Survey {
    pub(crate) fn new(schedule: &Schedule<'_>) -> Self {
        let wires = &schedule.wires;
        let mut used = LinkSet::new(wires.links());
        let mut exchanges = Vec::new();
        let (mut direct, mut detoured) = (0.0, 0.0);
        for exchange in &schedule.exchanges {
            let loads = schedule.in_halves(
                exchange,
                |senders| Loads::new(schedule, exchange, senders),
                Loads::merge,
            );
            used.include(&loads.used);
            let mut peaks: Vec<(Resource, f64)> = Vec::new();
            for link in loads.used.iter() {
                let (resource, capacity) = wires.describe(link as u32);
                let time = loads.on_link[link] / capacity;
                match peaks.last_mut() {
                    Some((last, peak)) if *last == resource => *peak = later(*peak, time),
                    _ => peaks.push((resource, time)),
                }
            }
            // Of two peaks of one kind, the map keeps the last.
            peaks.sort_by(|one, other| one.1.total_cmp(&other.1));
            let busy = BTreeMap::from_iter(peaks);
            if let (Some(groups), Some(&busiest)) =
                (wires.site.network.adaptive_groups(), busy.get(&GLOBAL))
            {
                direct += busiest;
                detoured += time_with_detours(groups, loads.between_groups.into_values().collect())
                    .max(busiest);
            }
            let per_message_share = loads.padded_weight / loads.network_weight.max(1.0);
            exchanges.push(Pressure {
                busy,
                sending: loads.sending,
                latency: loads.latency,
                handshake: loads.handshake,
                per_message_share,
            });
        }

        // Transit traffic takes this much of every group's global links from the group's own.
        let slowdown = if direct > 0.0 { detoured / direct } else { 1.0 };
        for busiest in exchanges.iter_mut().filter_map(|pressure| pressure.busy.get_mut(&GLOBAL)) {
            *busiest *= slowdown;
        }
        let (mut numbers, mut capacities) = (vec![0; wires.links()], Vec::new());
        for link in used.iter() {
            let (resource, capacity) = wires.describe(link as u32);
            numbers[link] = capacities.len() as u32;
            capacities.push(if resource == GLOBAL { capacity / slowdown } else { capacity });
        }
        Self { numbers, capacities, exchanges }
    }
}
