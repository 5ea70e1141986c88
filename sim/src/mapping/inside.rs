//! Seats a node's tasks: down its sockets, NUMA domains and caches, and then for an even load on its NICs.

use halocast_models::{NodeModel, Position};

use super::divide::{Bin, Divider};
use super::refine::Division;

/// A swap must gain this share of a node's strain to be worth breaking up a cache's tasks.
const LEAST_GAIN: f64 = 0.02;

/// The places of a node's ranks, and the rates of what they share.
pub(super) struct Seating<'a> {
    pub(super) node: &'a NodeModel,
    pub(super) nic_rate: f64,
    pub(super) positions: Vec<Position>,
}

impl Seating<'_> {
    /// The tasks of `part` in the order of the first positions.
    pub(super) fn by_hierarchy(
        &self,
        division: &Division<'_>,
        part: u32,
        divider: Divider<'_>,
    ) -> Vec<u32> {
        let members = &division.members[part as usize];
        let node = Bin { path: Default::default(), size: 0 };
        let path = |at: &Position| node.at(at).path;
        let runs = self.positions[..members.len()].chunk_by(|one, other| path(one) == path(other));
        let bins: Vec<_> =
            runs.map(|run| Bin { path: path(&run[0]), size: run.len() as u32 }).collect();
        if bins.len() < 2 {
            return members.clone();
        }
        let number = |task: u32| {
            Some(division.seats[task as usize]).filter(|seat| seat[0] == part).map(|seat| seat[1])
        };
        divider
            .divide(&division.tasks.graph(members, |_| 1, number), members.clone(), &bins)
            .concat()
    }

    /// Swaps tasks of `seated`, the members of `part`, while that relieves its NICs and its memory.
    ///
    /// The strain is the sum of the squared times of each NIC, each NUMA domain and the socket link.
    /// A node whose NICs and domains all take less than `enough` seconds is left as it is.
    pub(super) fn relieve(
        &self,
        division: &Division<'_>,
        part: u32,
        seated: &mut [u32],
        enough: f64,
    ) {
        let (count, node) = (seated.len(), self.node);
        let index = |task: u32| division.seats[task as usize][1] as usize;
        let (mut outer, mut inner) = (vec![0.0; count], vec![0.0; count]);
        let mut within = vec![Vec::new(); count];
        let domain_rate = node.memory_rate.value.0 / f64::from(node.numa_domains);
        for &task in &*seated {
            for tie in division.tasks.ties(task) {
                let bytes = f64::from(tie.bytes);
                inner[index(task)] += bytes / domain_rate;
                match division.seats[tie.to as usize] {
                    [other, at] if other == part => within[index(task)].push((at as usize, bytes)),
                    // A NIC carries both directions at once.
                    _ => outer[index(task)] += bytes / 2.0 / self.nic_rate,
                }
            }
        }
        let mut order: Vec<usize> = seated.iter().map(|&task| index(task)).collect();
        let (mut nics, mut domains) =
            (vec![0.0; node.nics as usize], vec![0.0; node.numa_domains as usize]);
        let mut sockets = vec![0; count];
        for (&task, at) in order.iter().zip(&self.positions) {
            nics[at.nic as usize] += outer[task];
            domains[at.numa_domain as usize] += inner[task];
            sockets[task] = at.socket;
        }
        let per_byte = 0.5 / node.socket_link_rate.value.0;
        // What `task` would send across sockets from `socket`, to all but `partner`.
        let crossing = |sockets: &[u32], task: usize, socket: u32, partner: usize| {
            let away =
                within[task].iter().filter(|&&(to, _)| to != partner && sockets[to] != socket);
            away.map(|(_, bytes)| bytes * per_byte).sum::<f64>()
        };
        let mut link =
            (0..count).map(|task| crossing(&sockets, task, sockets[task], task)).sum::<f64>() / 2.0;
        for _ in 0..count {
            let times = || nics.iter().chain(&domains);
            if times().all(|&time| time <= enough) {
                break;
            }
            let strain = times().map(|time| time * time).sum::<f64>() + link * link;
            let mut best = (-LEAST_GAIN * strain / count as f64, None);
            for (one, other) in (0..count).flat_map(|one| (0..one).map(move |other| (one, other))) {
                let ([here, there], [first, second]) =
                    ([one, other].map(|at| &self.positions[at]), [order[one], order[other]]);
                let shifted = |times: &[f64], from: u32, to: u32, time: f64| match from == to {
                    true => 0.0,
                    false => 2.0 * time * (times[to as usize] - times[from as usize] + time),
                };
                let mut change = shifted(&nics, here.nic, there.nic, outer[first] - outer[second])
                    + shifted(
                        &domains,
                        here.numa_domain,
                        there.numa_domain,
                        inner[first] - inner[second],
                    );
                let mut more = 0.0;
                if change < best.0 && here.socket != there.socket {
                    let moved = |task, from, to, partner| {
                        crossing(&sockets, task, to, partner)
                            - crossing(&sockets, task, from, partner)
                    };
                    more = moved(first, here.socket, there.socket, second)
                        + moved(second, there.socket, here.socket, first);
                    change += more * (2.0 * link + more);
                }
                if change < best.0 {
                    best = (change, Some((one, other, more)));
                }
            }
            let Some((one, other, more)) = best.1 else { break };
            for (from, to) in [(one, other), (other, one)] {
                let (task, here, there) = (order[from], &self.positions[from], &self.positions[to]);
                nics[here.nic as usize] -= outer[task];
                nics[there.nic as usize] += outer[task];
                domains[here.numa_domain as usize] -= inner[task];
                domains[there.numa_domain as usize] += inner[task];
                sockets[task] = there.socket;
            }
            link += more;
            order.swap(one, other);
            seated.swap(one, other);
        }
    }
}
