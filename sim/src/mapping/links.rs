//! Swaps the contents of whole nodes, to relieve the fabric's busiest links on its real routes.

use halocast_models::{Endpoint, LinkId, Tier};
use halocast_plan::units::Node;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;

use crate::site::Site;

/// The share of the nodes that each pass tries to move: those whose routes are the busiest.
const BUSY_SHARE: usize = 4;

/// The traffic from one NIC of a crew, the tasks of one node, to one NIC of another.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub(super) to: u32,
    pub(super) nics: [u32; 2],
    pub(super) bytes: f64,
}

struct Fabric<'a> {
    site: &'a Site<'a>,
    streams: &'a [Vec<Stream>],
    /// The job's node of each crew.
    homes: Vec<u32>,
    loads: Vec<f64>,
    routed: u64,
}

impl Fabric<'_> {
    fn route(&self, crew: u32, stream: &Stream, backwards: bool, mut visit: impl FnMut(LinkId)) {
        let end = |crew: u32, nic| {
            let node: Node = self.site.nodes[self.homes[crew as usize] as usize];
            Endpoint { node, nic }
        };
        let (own, other) = (end(crew, stream.nics[0]), end(stream.to, stream.nics[1]));
        let (from, to) = if backwards { (other, own) } else { (own, other) };
        self.site.network.route(from, to, &mut visit);
    }

    fn time(&self, link: LinkId, bytes: f64) -> f64 {
        bytes / self.site.network.capacity(link).0
    }

    /// Adds to `changes` the streams to and from two crews, times `sign`.
    fn count(&mut self, pair: [u32; 2], sign: f64, changes: &mut FxHashMap<u32, f64>) {
        for crew in pair {
            for stream in &self.streams[crew as usize] {
                let mut add =
                    |link: LinkId| *changes.entry(link.0).or_default() += sign * stream.bytes;
                self.route(crew, stream, false, &mut add);
                if !pair.contains(&stream.to) {
                    self.route(crew, stream, true, &mut add);
                }
            }
            self.routed += 1 + 2 * self.streams[crew as usize].len() as u64;
        }
    }

    /// Swaps two crews if that lowers the sum of the fourth powers of the links' times.
    fn try_swap(&mut self, pair: [u32; 2], changes: &mut FxHashMap<u32, f64>) -> bool {
        changes.clear();
        self.count(pair, -1.0, changes);
        self.homes.swap(pair[0] as usize, pair[1] as usize);
        self.count(pair, 1.0, changes);
        let (mut before, mut after) = (0.0, 0.0);
        for (&link, change) in &*changes {
            let load = self.loads[link as usize];
            before += self.time(LinkId(link), load).powi(4);
            after += self.time(LinkId(link), load + change).powi(4);
        }
        let gains = after < before * (1.0 - 1e-9);
        match gains {
            true => changes.iter().for_each(|(&link, change)| self.loads[link as usize] += change),
            false => self.homes.swap(pair[0] as usize, pair[1] as usize),
        }
        gains
    }

    /// For each crew, the time of the busiest cable on its routes; and the time of the busiest NIC.
    fn heat(&mut self) -> (Vec<f64>, f64) {
        let (mut heat, mut busiest_nic) = (vec![0.0f64; self.homes.len()], 0.0f64);
        for (crew, streams) in (0..).zip(self.streams) {
            for stream in streams {
                self.route(crew, stream, false, |link| {
                    let is_nic = self.site.network.tier(link) == Tier::Nic;
                    let most = if is_nic { &mut busiest_nic } else { &mut heat[crew as usize] };
                    *most = most.max(self.time(link, self.loads[link.0 as usize]));
                });
            }
            self.routed += 1 + streams.len() as u64;
        }
        (heat, busiest_nic)
    }
}

/// The node for each crew, which starts on the node of its own number. Only crews of one size swap,
/// and the search ends after `budget` routes, or once a NIC limits.
pub(super) fn relieve(
    site: &Site<'_>,
    streams: &[Vec<Stream>],
    sizes: &[usize],
    budget: u64,
    seed: u64,
) -> Vec<u32> {
    let crews = streams.len() as u32;
    let mut fabric =
        Fabric { site, streams, homes: (0..crews).collect(), loads: Vec::new(), routed: 0 };
    let mut loads = vec![0.0; site.network.links() as usize];
    for (crew, streams) in (0..).zip(streams) {
        for stream in streams {
            fabric.route(crew, stream, false, |link| loads[link.0 as usize] += stream.bytes);
        }
    }
    fabric.loads = loads;
    let (mut random, mut changes) = (Xoshiro256PlusPlus::seed_from_u64(seed), FxHashMap::default());
    let (mut guests, mut best) = (fabric.homes.clone(), (f64::INFINITY, Vec::new()));
    loop {
        let (heat, busiest_nic) = fabric.heat();
        let mut busy: Vec<u32> = (0..crews).collect();
        busy.sort_by(|&one, &other| heat[other as usize].total_cmp(&heat[one as usize]));
        let busiest = heat[busy[0] as usize];
        if busiest < best.0 {
            best = (busiest, fabric.homes.clone());
        }
        if busiest <= busiest_nic || fabric.routed >= budget {
            return best.1;
        }
        for &crew in busy.iter().take(busy.len().div_ceil(BUSY_SHARE)) {
            let own = &streams[crew as usize];
            if own.is_empty() || fabric.routed >= budget {
                break;
            }
            // Beside a crew that it talks to, or beside one of that crew's own peers.
            let mut peer = own[random.random_range(0..own.len())].to;
            if random.random() {
                let further = &streams[peer as usize];
                peer = further[random.random_range(0..further.len())].to;
            }
            let beside =
                fabric.homes[peer as usize].saturating_add_signed(random.random_range(-2..=2));
            let other = guests[beside.min(crews - 1) as usize];
            let is_alike = other != crew && sizes[other as usize] == sizes[crew as usize];
            if is_alike && fabric.try_swap([crew, other], &mut changes) {
                guests.swap(
                    fabric.homes[crew as usize] as usize,
                    fabric.homes[other as usize] as usize,
                );
            }
        }
    }
}
