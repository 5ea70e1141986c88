//! Max-min sharing on a clock that moves in slices, in time proportional to the flows.
//!
//! Each link keeps a level, the rate that it grants a flow, from slice to slice. A slice corrects the
//! levels twice, moves each flow at the lowest level on its path, and estimates when within the slice
//! a flow ended. Its successors then start in the past, and use what capacity was left over there.

use super::{Flow, Paths, Solver};
use crate::wires::{earlier, later};

/// A link's window is never less than this share of the time that its flows have had.
const LEAST_WINDOW: f64 = 0.05;

struct Running<T> {
    tag: T,
    remaining: f64,
    /// The time that it may use in this slice.
    time: f64,
    /// The length of its part of `SlicedSolver::routes`.
    links: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Link {
    level: f64,
    /// The time of its flows in this slice: summed, and the longest.
    total_time: f64,
    longest_time: f64,
    /// The time of the flows that it limits, and the bytes and top rate of the others.
    limited_time: f64,
    bytes: f64,
    top_rate: f64,
    /// When it has carried the bytes of earlier slices.
    busy_until: f64,
    capacity: f64,
}

impl Link {
    /// How much of the time before `end` the link has for this slice's flows.
    #[inline]
    fn window(&self, end: f64) -> f64 {
        later(
            earlier(self.longest_time, end - self.busy_until),
            LEAST_WINDOW * self.longest_time,
        )
    }

    #[inline]
    fn correct_level(&mut self, end: f64) {
        let room = self.capacity * self.window(end);
        let (base, time) = match self.limited_time > 0.0 {
            true => (0.0, self.limited_time),
            false => (self.top_rate, self.longest_time),
        };
        let level = base + (room - self.bytes) / time;
        self.level = earlier(later(level, room / self.total_time), self.capacity);
        (self.limited_time, self.bytes, self.top_rate) = (0.0, 0.0, 0.0);
    }
}

/// The fast solver.
pub struct SlicedSolver<'a, P: Paths> {
    paths: &'a P,
    now: f64,
    waiting: Vec<Flow<P::Tag>>,
    first_start: f64,
    running: Vec<Running<P::Tag>>,
    /// The links of the running flows, in their order.
    routes: Vec<u32>,
    links: Vec<Link>,
    used: Vec<u32>,
}

/// Each running flow with its links.
#[inline]
fn with_routes<'a, T>(
    running: &'a mut [Running<T>],
    mut routes: &'a [u32],
) -> impl Iterator<Item = (&'a mut Running<T>, &'a [u32])> {
    running.iter_mut().map(move |flow| {
        let route;
        (route, routes) = routes.split_at(flow.links as usize);
        (flow, route)
    })
}

#[inline]
fn lowest_level(links: &[Link], route: &[u32]) -> f64 {
    route.iter().fold(f64::INFINITY, |lowest, &link| {
        earlier(lowest, links[link as usize].level)
    })
}

impl<'a, P: Paths> SlicedSolver<'a, P> {
    /// A solver with no flows.
    pub fn new(paths: &'a P) -> Self {
        let idle = |&capacity: &f64| Link {
            level: capacity,
            capacity,
            ..Link::default()
        };
        Self {
            paths,
            now: 0.0,
            waiting: Vec::new(),
            first_start: f64::INFINITY,
            running: Vec::new(),
            routes: Vec::new(),
            links: paths.capacities().iter().map(idle).collect(),
            used: Vec::new(),
        }
    }

    fn admit(&mut self, end: f64) {
        let slice = end - self.now;
        self.running.iter_mut().for_each(|flow| flow.time = slice);
        if self.first_start >= end {
            return;
        }
        self.first_start = f64::INFINITY;
        self.waiting.retain(|&Flow { start, bytes, tag }| {
            if start >= end {
                self.first_start = earlier(self.first_start, start);
                return true;
            }
            let before = self.routes.len();
            self.paths.route(&tag, |link| self.routes.push(link));
            let links = (self.routes.len() - before) as u32;
            self.running.push(Running {
                tag,
                remaining: bytes,
                time: end - start,
                links,
            });
            false
        });
    }

    /// Tells each link what its flows would move at today's levels, and corrects the levels.
    fn correct_levels<const FIRST: bool>(&mut self, end: f64) {
        for (flow, route) in with_routes(&mut self.running, &self.routes) {
            let rate = earlier(lowest_level(&self.links, route), flow.remaining / flow.time);
            let bytes = rate * flow.time;
            for &index in route {
                let link = &mut self.links[index as usize];
                if FIRST {
                    if link.total_time == 0.0 {
                        self.used.push(index);
                    }
                    link.total_time += flow.time;
                    link.longest_time = later(link.longest_time, flow.time);
                }
                let limited = f64::from(u8::from(link.level <= rate));
                link.limited_time += limited * flow.time;
                link.bytes += (1.0 - limited) * bytes;
                link.top_rate = later(link.top_rate, rate);
            }
        }
        self.used
            .iter()
            .for_each(|&link| self.links[link as usize].correct_level(end));
    }

    fn move_bytes(&mut self, end: f64, ended: &mut Vec<(P::Tag, f64)>) {
        for (flow, route) in with_routes(&mut self.running, &self.routes) {
            let moved = lowest_level(&self.links, route) * flow.time;
            route.iter().for_each(|&link| {
                self.links[link as usize].bytes += earlier(moved, flow.remaining)
            });
            if moved < flow.remaining * (1.0 - 1e-9) {
                flow.remaining -= moved;
                flow.time = 0.0;
            }
        }
        let (mut read, mut written) = (0, 0);
        self.running.retain(|flow| {
            let route = read..read + flow.links as usize;
            read = route.end;
            if flow.time == 0.0 {
                for at in route {
                    self.routes[written] = self.routes[at];
                    written += 1;
                }
                return true;
            }
            let route = &self.routes[route];
            let alone = end - flow.time + flow.remaining / lowest_level(&self.links, route);
            let shared = route.iter().map(|&link| {
                let link = &self.links[link as usize];
                let ahead = earlier(
                    link.bytes,
                    flow.remaining * link.total_time / link.longest_time,
                );
                end - link.window(end) + ahead / link.capacity
            });
            ended.push((flow.tag, shared.fold(alone, later)));
            false
        });
        self.routes.truncate(written);
        for index in self.used.drain(..) {
            let link = &mut self.links[index as usize];
            link.busy_until =
                later(link.busy_until, end - link.longest_time) + link.bytes / link.capacity;
            (link.total_time, link.longest_time, link.bytes) = (0.0, 0.0, 0.0);
        }
    }
}

impl<P: Paths> Solver<P::Tag> for SlicedSolver<'_, P> {
    #[inline]
    fn add(&mut self, flow: Flow<P::Tag>) {
        self.first_start = earlier(self.first_start, flow.start);
        self.waiting.push(flow);
    }

    fn advance(&mut self, resolution: f64, ended: &mut Vec<(P::Tag, f64)>) -> bool {
        if self.running.is_empty() {
            if self.waiting.is_empty() {
                return false;
            }
            self.now = self.first_start;
        }
        // The clock must move even when the slice is lost in its rounding.
        let end = self.now + later(resolution, self.now * 1e-9);
        self.admit(end);
        self.correct_levels::<true>(end);
        self.correct_levels::<false>(end);
        self.move_bytes(end, ended);
        self.now = end;
        true
    }
}
