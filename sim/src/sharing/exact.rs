//! Event-driven max-min sharing: the reference.
//!
//! Rates are max-min fair exactly when every flow has a bottleneck: a full link on which no flow is
//! faster. After an event the solver frees the flows that may have lost theirs, fills the links
//! progressively with all others held fixed, and frees more until every flow has one again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::{Flow, Paths, Solver};

/// Rates and times that differ by less than this share are equal but for rounding.
const ROUNDING: f64 = 1e-12;

/// Earliest first. The bits of numbers that are not negative sort as the numbers do.
type Queue = BinaryHeap<Reverse<(u64, u32)>>;

fn first(queue: &Queue) -> Option<(f64, u32)> {
    queue.peek().map(|&Reverse((bits, index))| (f64::from_bits(bits), index))
}

struct Record<T> {
    tag: T,
    route: SmallVec<[u32; 8]>,
    /// The bytes left at `since`, from when the flow has moved at `pace`, to stop at `end`.
    remaining: f64,
    since: f64,
    pace: f64,
    end: f64,
}

/// What a solve reads of every flow on a link, apart from the rest so that it stays in cache.
#[derive(Clone, Copy, Default)]
struct Share {
    rate: f64,
    bottleneck: u32,
    free: bool,
    unfilled: bool,
}

#[derive(Clone, Default)]
struct Link {
    flows: Vec<u32>,
    spare: f64,
    unfilled: u32,
    touched: bool,
}

/// The exact solver.
pub struct ExactSolver<'a, P: Paths> {
    paths: &'a P,
    now: f64,
    records: Vec<Record<P::Tag>>,
    shares: Vec<Share>,
    vacant: Vec<u32>,
    links: Vec<Link>,
    running: usize,
    starts: Queue,
    /// An entry is stale unless it equals its flow's `end`.
    ends: Queue,
    free: Vec<u32>,
    touched: Vec<u32>,
    /// Links that a flow has left since the last solve.
    relieved: Vec<u32>,
}

impl<'a, P: Paths> ExactSolver<'a, P> {
    /// A solver with no flows.
    pub fn new(paths: &'a P) -> Self {
        Self {
            paths,
            now: 0.0,
            records: Vec::new(),
            shares: Vec::new(),
            vacant: Vec::new(),
            links: vec![Link::default(); paths.capacities().len()],
            running: 0,
            starts: Queue::new(),
            ends: Queue::new(),
            free: Vec::new(),
            touched: Vec::new(),
            relieved: Vec::new(),
        }
    }

    fn admit(&mut self, flow: u32) {
        let record = &mut self.records[flow as usize];
        self.paths.route(&record.tag, |link| record.route.push(link));
        record.route.iter().for_each(|&link| self.links[link as usize].flows.push(flow));
        self.shares[flow as usize] = Share { free: true, ..Share::default() };
        self.free.push(flow);
        self.running += 1;
    }

    fn retire(&mut self, flow: u32) {
        let record = &mut self.records[flow as usize];
        record.end = f64::INFINITY;
        for &link in &record.route {
            self.links[link as usize].flows.retain(|&other| other != flow);
            self.relieved.push(link);
        }
        self.vacant.push(flow);
        self.running -= 1;
    }

    /// Frees the fixed flows on `link` that `must_move` picks.
    fn release(&mut self, link: u32, must_move: impl Fn(&Share) -> bool) {
        for &flow in &self.links[link as usize].flows {
            let share = &mut self.shares[flow as usize];
            if !share.free && must_move(share) {
                share.free = true;
                self.free.push(flow);
            }
        }
    }

    /// Gives the free flows their max-min shares of what the fixed ones leave.
    fn fill(&mut self) {
        let mut levels = Vec::with_capacity(self.touched.len());
        self.free.iter().for_each(|&flow| self.shares[flow as usize].unfilled = true);
        for &index in &self.touched {
            let link = &mut self.links[index as usize];
            (link.spare, link.unfilled) = (self.paths.capacities()[index as usize], 0);
            for share in link.flows.iter().map(|&flow| &self.shares[flow as usize]) {
                link.unfilled += u32::from(share.free);
                link.spare -= if share.free { 0.0 } else { share.rate };
            }
            levels.push(Reverse((link.level().to_bits(), index)));
        }
        let (mut levels, mut unfilled) = (Queue::from(levels), self.free.len());
        while let Some(Reverse((queued, index))) = levels.pop().filter(|_| unfilled > 0) {
            let link = &mut self.links[index as usize];
            if link.unfilled == 0 {
                continue;
            }
            // Filling only raises levels, so an entry that is too low can simply queue again.
            let level = link.level();
            if level.to_bits() > queued {
                levels.push(Reverse((level.to_bits(), index)));
                continue;
            }
            let flows = std::mem::take(&mut link.flows);
            for &flow in &flows {
                let share = &mut self.shares[flow as usize];
                if std::mem::take(&mut share.unfilled) {
                    (share.rate, share.bottleneck) = (level, index);
                    unfilled -= 1;
                    for &crossed in &self.records[flow as usize].route {
                        self.links[crossed as usize].spare -= level;
                        self.links[crossed as usize].unfilled -= 1;
                    }
                }
            }
            self.links[index as usize].flows = flows;
        }
    }

    /// Frees the fixed flows that keep `link` from being the bottleneck of those that name it.
    fn verify(&mut self, link: u32) {
        let (mut total, mut fastest, mut slowest_held) = (0.0, 0.0f64, f64::INFINITY);
        for &flow in &self.links[link as usize].flows {
            let share = &self.shares[flow as usize];
            total += share.rate;
            fastest = fastest.max(share.rate);
            if share.bottleneck == link {
                slowest_held = slowest_held.min(share.rate);
            }
        }
        let full = total >= self.paths.capacities()[link as usize] * (1.0 - ROUNDING);
        let limit = slowest_held * (1.0 + ROUNDING);
        if slowest_held.is_finite() && (!full || fastest > limit) {
            self.release(link, |share| share.bottleneck == link || (full && share.rate > limit));
        }
    }

    fn solve(&mut self) {
        while let Some(link) = self.relieved.pop() {
            self.release(link, |share| share.bottleneck == link);
        }
        let mut known = 0;
        while known < self.free.len() {
            // A change of rate nearly always moves the flows that the same links hold back.
            while let Some(&flow) = self.free.get(known) {
                known += 1;
                for at in 0..self.records[flow as usize].route.len() {
                    let link = self.records[flow as usize].route[at];
                    if !std::mem::replace(&mut self.links[link as usize].touched, true) {
                        self.touched.push(link);
                        self.release(link, |share| share.bottleneck == link);
                    }
                }
            }
            self.fill();
            (0..self.touched.len()).for_each(|at| self.verify(self.touched[at]));
        }
        self.touched.drain(..).for_each(|link| self.links[link as usize].touched = false);
        for flow in self.free.drain(..) {
            let (record, share) =
                (&mut self.records[flow as usize], &mut self.shares[flow as usize]);
            share.free = false;
            if share.rate != record.pace {
                record.remaining =
                    (record.remaining - record.pace * (self.now - record.since)).max(0.0);
                (record.since, record.pace) = (self.now, share.rate);
                record.end = self.now + record.remaining / share.rate;
                self.ends.push(Reverse((record.end.to_bits(), flow)));
            }
        }
        if self.ends.len() > 4 * self.running + 64 {
            self.ends
                .retain(|&Reverse((end, flow))| self.records[flow as usize].end.to_bits() == end);
        }
    }

    fn next_end(&mut self) -> Option<(f64, u32)> {
        while first(&self.ends).is_some_and(|(end, flow)| self.records[flow as usize].end != end) {
            self.ends.pop();
        }
        first(&self.ends)
    }
}

impl Link {
    fn level(&self) -> f64 {
        if self.spare > 0.0 { self.spare / f64::from(self.unfilled) } else { 0.0 }
    }
}

impl<P: Paths> Solver<P::Tag> for ExactSolver<'_, P> {
    fn add(&mut self, Flow { start, bytes, tag }: Flow<P::Tag>) {
        let record = Record {
            tag,
            route: SmallVec::new(),
            remaining: bytes,
            since: start,
            pace: 0.0,
            end: f64::INFINITY,
        };
        let flow = self.vacant.pop().unwrap_or(self.records.len() as u32);
        match self.records.get_mut(flow as usize) {
            Some(vacant) => *vacant = record,
            None => self.records.push(record),
        }
        self.shares.resize(self.records.len(), Share::default());
        self.starts.push(Reverse((start.to_bits(), flow)));
    }

    fn advance(&mut self, _resolution: f64, ended: &mut Vec<(P::Tag, f64)>) -> bool {
        let due = |now: f64| move |&(time, _): &(f64, u32)| time <= now * (1.0 + ROUNDING);
        while let Some((_, flow)) = first(&self.starts).filter(due(self.now)) {
            self.starts.pop();
            self.admit(flow);
        }
        self.solve();
        let events = [first(&self.starts), self.next_end()];
        let Some(next) = events.into_iter().flatten().map(|(time, _)| time).reduce(f64::min) else {
            return false;
        };
        self.now = next;
        while let Some((end, flow)) = self.next_end().filter(due(next)) {
            ended.push((self.records[flow as usize].tag, end));
            self.retire(flow);
        }
        true
    }
}
