//! Pushes every rank's demands along a route, and counts what each message carries.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::routes::Route;
use crate::table::{BLOCK_RANKS, Block, MessageTable};
use crate::traffic::Message;
use crate::units::{Bytes, Rank};
use crate::workload::{Demand, Workload};

/// Parcels that travel together: enough to meet each message several times, few enough to stay in cache.
const BATCH_PARCELS: usize = 16_384;

/// The messages of each hop of `route`.
pub fn tally(workload: &Workload, route: &dyn Route) -> Vec<MessageTable> {
    let ranks = workload.ranks();
    let blocks: Vec<Range<u32>> = (0..ranks)
        .step_by(BLOCK_RANKS as usize)
        .map(|first| first..ranks.min(first + BLOCK_RANKS))
        .collect();
    match route.hops() {
        0 => Vec::new(),
        1 => {
            let rows = each(blocks, |senders| direct_block(workload, route, senders));
            vec![MessageTable::from_blocks(ranks, rows)]
        }
        hops => {
            let ledgers = |hop| -> Vec<_> {
                each(blocks.clone(), |senders| Mutex::new(Ledger::new(route, hop, senders)))
            };
            let ledgers: Vec<_> = (0..hops).map(ledgers).collect();
            each(blocks, |owners| push_demands(workload, route, owners, &ledgers));
            let close = |ledger: Mutex<Ledger>| {
                ledger.into_inner().unwrap_or_else(PoisonError::into_inner).close()
            };
            let table = |ledgers| MessageTable::from_blocks(ranks, each(ledgers, close));
            ledgers.into_iter().map(table).collect()
        }
    }
}

/// Maps in parallel, but spares a small job the start of the thread pool.
fn each<T: Send, U: Send>(items: Vec<T>, map: impl Fn(T) -> U + Sync + Send) -> Vec<U> {
    match items.len() {
        0 | 1 => items.into_iter().map(map).collect(),
        _ => items.into_par_iter().map(map).collect(),
    }
}

/// With one hop, a sender's own demands give its whole row.
fn direct_block(workload: &Workload, route: &dyn Route, senders: Range<u32>) -> Block {
    let mut block = Block::default();
    // Zeroed pages cost nothing until touched, and a block's peers are few.
    let mut bytes_to = vec![0u64; workload.ranks() as usize];
    let mut peers: Vec<Rank> = Vec::new();
    for sender in senders.map(Rank) {
        workload.for_each_demand_from(sender, |demand| {
            for &peer in demand.destinations {
                if bytes_to[peer.index()] == 0 {
                    peers.push(peer);
                }
                bytes_to[peer.index()] += demand.bytes.0;
            }
        });
        peers.extend(route.standing_partner(0, sender));
        peers.sort_unstable();
        peers.dedup();
        let row =
            peers.drain(..).map(|peer| (peer, Bytes(std::mem::take(&mut bytes_to[peer.index()]))));
        block.push_row(row.filter(|&(peer, _)| peer != sender));
    }
    block.shrink()
}

/// The running totals of one block of senders in one hop.
struct Ledger {
    first_sender: u32,
    /// Most hops give a sender one message, which then needs no hashing.
    first: Vec<(Option<Rank>, Bytes)>,
    further: FxHashMap<(Rank, Rank), Bytes>,
}

impl Ledger {
    fn new(route: &dyn Route, hop: usize, senders: Range<u32>) -> Self {
        Self {
            first_sender: senders.start,
            first: senders
                .map(|from| (route.standing_partner(hop, Rank(from)), Bytes(0)))
                .collect(),
            further: FxHashMap::default(),
        }
    }

    fn add(&mut self, Message { from, to, bytes }: Message) {
        let (peer, total) = &mut self.first[(from.0 - self.first_sender) as usize];
        if *peer.get_or_insert(to) == to {
            *total += bytes;
        } else {
            *self.further.entry((from, to)).or_default() += bytes;
        }
    }

    fn close(self) -> Block {
        let senders = (self.first_sender..).map(Rank);
        let first =
            senders.zip(self.first).filter_map(|(from, (to, bytes))| Some(((from, to?), bytes)));
        let all = first.chain(self.further).map(|((from, to), bytes)| Message { from, to, bytes });
        Block::from_messages(&mut all.collect::<Vec<_>>())
    }
}

/// One parcel for each origin and destination of some demands.
#[derive(Default)]
struct Batch {
    holders: Vec<Rank>,
    destinations: Vec<Rank>,
    /// Parcels of one demand and one class are adjacent and form a lot, which a message carries once.
    lots: Vec<u32>,
    lot_bytes: Vec<Bytes>,
    next: Vec<Rank>,
    /// The sender and receiver, and the lot, of each parcel that moves in a hop.
    moving: Vec<(u64, u32)>,
    origins: Vec<(u32, Rank)>,
    /// For each sender and receiver, the last lot counted and the bytes so far.
    messages: FxHashMap<u64, (u32, Bytes)>,
}

impl Batch {
    fn add(&mut self, route: &dyn Route, demand: Demand<'_>) {
        self.origins.clear();
        self.origins.extend(demand.origins.iter().map(|&origin| (route.class(origin), origin)));
        self.origins.sort_unstable();
        for class in self.origins.chunk_by(|one, other| one.0 == other.0) {
            for &(_, origin) in class {
                self.destinations.extend(demand.destinations.iter().filter(|&&to| to != origin));
                self.holders.resize(self.destinations.len(), origin);
            }
            self.lots.resize(self.holders.len(), self.lot_bytes.len() as u32);
            self.lot_bytes.push(demand.bytes);
        }
    }

    fn deliver(&mut self, route: &dyn Route, ledgers: &[Vec<Mutex<Ledger>>]) {
        self.next.resize(self.holders.len(), Rank(0));
        self.moving.resize(self.holders.len(), (0, 0));
        for (hop, ledgers) in ledgers.iter().enumerate() {
            route.next_of_each(hop, &self.holders, &self.destinations, &mut self.next);
            // Most parcels stay, or go with the one before. Dropping those first needs no branch.
            let (mut previous, mut moving) = ((0, u32::MAX), 0);
            for ((from, to), &lot) in self.holders.iter().zip(&self.next).zip(&self.lots) {
                let parcel = (u64::from(from.0) << 32 | u64::from(to.0), lot);
                let counts = (from != to) & (previous != parcel);
                self.moving[moving] = parcel;
                moving += usize::from(counts);
                previous = std::hint::select_unpredictable(counts, parcel, previous);
            }
            for &(pair, lot) in &self.moving[..moving] {
                let (last_lot, bytes) = self.messages.entry(pair).or_insert((u32::MAX, Bytes(0)));
                *bytes += self.lot_bytes[lot as usize] * u64::from(*last_lot != lot);
                *last_lot = lot;
            }
            for (pair, (_, bytes)) in self.messages.drain() {
                let (from, to) = (Rank((pair >> 32) as u32), Rank(pair as u32));
                let ledger = &ledgers[(from.0 / BLOCK_RANKS) as usize];
                ledger.lock().unwrap_or_else(PoisonError::into_inner).add(Message {
                    from,
                    to,
                    bytes,
                });
            }
            std::mem::swap(&mut self.holders, &mut self.next);
        }
        self.holders.clear();
        self.destinations.clear();
        self.lots.clear();
        self.lot_bytes.clear();
    }
}

fn push_demands(
    workload: &Workload,
    route: &dyn Route,
    owners: Range<u32>,
    ledgers: &[Vec<Mutex<Ledger>>],
) {
    let mut batch = Batch::default();
    for owner in owners.map(Rank) {
        workload.for_each_demand_owned_by(owner, |demand| {
            batch.add(route, demand);
            if batch.holders.len() >= BATCH_PARCELS {
                batch.deliver(route, ledgers);
            }
        });
    }
    batch.deliver(route, ledgers);
}
