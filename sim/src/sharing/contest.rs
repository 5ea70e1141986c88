//! Shares the congested links of one slice of time, by correcting each link's level in rounds.

use crate::wires::{earlier, later};

/// The rounds of correction end when no level moves by more than this share, or at `MOST_ROUNDS`.
const SETTLED: f64 = 0.02;
const MOST_ROUNDS: usize = 3;

/// A congested link.
pub(super) struct ContestedLink {
    pub(super) level: f64,
    /// The bytes that it can carry in this slice.
    room: f64,
    lowest_level: f64,
    longest_time: f64,
    /// The time of the flows that it limits.
    limited_time: f64,
    /// Of all its flows at their present rates.
    bytes: f64,
    top_rate: f64,
    /// Each flow's time by the fourth power of its rate, which in effect counts the fastest flows.
    fourth_moment: f64,
}

impl ContestedLink {
    /// A link that can carry `room` bytes for flows that have this much time, summed and at the most.
    /// `level` is its level in the slice before, or infinite.
    #[inline]
    pub(super) fn new(level: f64, room: f64, total_time: f64, longest_time: f64) -> Self {
        let lowest_level = room / total_time;
        Self {
            level: if level.is_finite() { later(level, lowest_level) } else { lowest_level },
            room,
            lowest_level,
            longest_time,
            limited_time: 0.0,
            bytes: 0.0,
            top_rate: 0.0,
            fourth_moment: 0.0,
        }
    }
}

/// A flow that crosses a congested link.
pub(super) struct ContestedFlow {
    pub(super) index: u32,
    /// The length of its part of `Contest::routes`.
    pub(super) links: u32,
    pub(super) time: f64,
    /// The most that it can use.
    pub(super) wanted_rate: f64,
}

/// The congested part of one slice, packed so that the rounds stay in cache.
#[derive(Default)]
pub(super) struct Contest {
    pub(super) links: Vec<ContestedLink>,
    pub(super) flows: Vec<ContestedFlow>,
    pub(super) routes: Vec<u32>,
}

/// Takes the next `length` links off the front of `routes`.
#[inline(always)]
pub(super) fn next_route<'a>(routes: &mut &'a [u32], length: u32) -> &'a [u32] {
    let route;
    (route, *routes) = routes.split_at(length as usize);
    route
}

impl Contest {
    #[inline(always)]
    pub(super) fn level(&self, route: &[u32], at_most: f64) -> f64 {
        route.iter().fold(at_most, |lowest, &link| earlier(lowest, self.links[link as usize].level))
    }

    /// Brings the levels close to the max-min fair ones.
    pub(super) fn settle(&mut self) {
        for _ in 0..MOST_ROUNDS {
            if self.correct_levels() {
                break;
            }
        }
    }

    /// Tells each link what its flows would move at the present levels, and corrects the levels.
    /// Returns whether they had settled.
    fn correct_levels(&mut self) -> bool {
        let mut routes = &self.routes[..];
        for flow in &self.flows {
            let route = next_route(&mut routes, flow.links);
            let rate = self.level(route, flow.wanted_rate);
            let (bytes, fourth_moment) = (rate * flow.time, rate.powi(4) * flow.time);
            for &link in route {
                let link = &mut self.links[link as usize];
                link.limited_time += if link.level <= rate { flow.time } else { 0.0 };
                link.bytes += bytes;
                link.fourth_moment += fourth_moment;
                link.top_rate = later(link.top_rate, rate);
            }
        }
        let mut settled = true;
        for link in &mut self.links {
            let (spare, limits) = (link.room - link.bytes, link.limited_time > 0.0);
            // A higher level speeds up the flows that the link limits. A lower one also slows those
            // just below, and two links that overlook this can undercut each other for ever.
            let time = match spare < 0.0 {
                true => link.fourth_moment / link.top_rate.powi(4),
                false => {
                    if limits {
                        link.limited_time
                    } else {
                        link.longest_time
                    }
                }
            };
            let level = later(link.top_rate + spare / time, link.lowest_level);
            settled &=
                !(limits | (spare < 0.0)) | ((level - link.top_rate).abs() <= SETTLED * level);
            (link.level, link.limited_time, link.bytes, link.fourth_moment, link.top_rate) =
                (level, 0.0, 0.0, 0.0, 0.0);
        }
        settled
    }
}
