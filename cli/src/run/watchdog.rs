//! Decides that a launch is stuck, and says which ranks wait for whom.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use halocast_traces::watch::{Stall, Watch};

/// The ranks report this many times within the time limit.
const REPORTS: u32 = 8;

/// The files are read no more often than this.
const GLANCE: Duration = Duration::from_millis(100);

/// A longer gap between two glances means that this process was not running, and counts as this.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// Starting MPI loads libraries and sets up the network, which no short limit is meant for.
const START_UP: Duration = Duration::from_secs(20);

const MOST_LINES: usize = 24;
const MOST_RANGES: usize = 8;

/// Reads a time limit such as `20s`, `500 ms`, `2min` or `20`.
pub fn parse_limit(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit {
        "ms" => 1e-3,
        "" | "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => f64::NAN,
    };
    match number.trim().parse::<f64>().map(|number| number * scale) {
        Ok(seconds @ 0.1..=1e6) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("write a time from 100ms to 277h, such as 20s or 5min".into()),
    }
}

/// The watch over one launch.
pub struct Watchdog {
    pub watch: Watch,
    period: Duration,
    pulse: Option<Vec<u8>>,
    last_glance: Instant,
    /// For how long no rank has moved.
    pub still: Duration,
}

impl Watchdog {
    /// For the launch in `directory`, whose shortest time limit is `limit`.
    pub fn open(directory: &Path, limit: Duration) -> io::Result<Self> {
        let (watch, period) = (Watch::within(directory), limit / REPORTS);
        watch.open(period)?;
        Ok(Self { watch, period, pulse: None, last_glance: Instant::now(), still: Duration::ZERO })
    }

    /// The stalls, once no rank has moved for what `limit` makes of them. Call this often.
    pub fn stuck(&mut self, limit: impl FnOnce(&[Stall]) -> Duration) -> Option<Vec<Stall>> {
        let gap = self.last_glance.elapsed();
        if gap < GLANCE {
            return None;
        }
        self.last_glance = Instant::now();
        let pulse = self.watch.pulse();
        let moved = pulse.is_none() || pulse != self.pulse;
        self.still = if moved { Duration::ZERO } else { self.still + gap.min(LONGEST_GAP) };
        self.pulse = pulse;
        // The first stall is reported up to two periods after the last move.
        if self.still < self.period * (REPORTS - 2) {
            return None;
        }
        let stalls = self.watch.stalls();
        let allowance = stalls.iter().map(|stall| stall.allowance).max().unwrap_or_default();
        let starts = |stall: &Stall| stall.call.as_deref() == Some("MPI_Init_thread");
        let least = if stalls.iter().any(starts) { START_UP } else { Duration::ZERO };
        let limit = (limit(&stalls) + allowance).max(least);
        let lasted = stalls.iter().map(|stall| stall.lasted).max()?;
        (self.still + 2 * self.period >= limit && lasted + self.period >= limit).then_some(stalls)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.watch.close();
    }
}

/// The ranks that `stall` waits for, among `all` those of its job.
fn awaited(stall: &Stall, all: &BTreeMap<u32, &Stall>) -> String {
    let (peers, late): (_, Vec<u32>) = match &stall.hop {
        Some((_, peers)) => {
            let behind = |peer: &u32| all.get(peer).is_none_or(|peer| peer.posted < stall.posted);
            (&peers[..], peers.iter().copied().filter(behind).collect())
        }
        None => {
            let elsewhere = |rank: &u32| all.get(rank).is_none_or(|other| other.call != stall.call);
            (&[][..], (0..stall.ranks).filter(elsewhere).collect())
        }
    };
    match (&late[..], peers) {
        ([], []) if stall.hop.is_some() || stall.rank.is_none() => String::new(),
        ([], []) => ", as do all".into(),
        ([], peers) => format!(", with {}, none of which is behind", listed(peers)),
        (late, _) => format!(", for {}", listed(late)),
    }
}

/// One line for each group of ranks that wait in the same place for the same ranks.
pub fn who_waits(stalls: &[Stall]) -> String {
    let all: BTreeMap<_, _> = stalls.iter().filter_map(|one| Some((one.rank?, one))).collect();
    if all.is_empty() {
        let calls: BTreeSet<_> = stalls.iter().filter_map(|stall| stall.call.as_deref()).collect();
        return format!("  the processes wait in {}", Vec::from_iter(calls).join(" and "));
    }
    let mut groups = BTreeMap::<String, Vec<u32>>::new();
    // Ranks that are in one call and in no hop wait for the same others.
    let mut of_call = BTreeMap::new();
    for (&rank, stall) in &all {
        let place = match (&stall.call, &stall.hop) {
            (None, _) => "blocked outside MPI".into(),
            (Some(call), Some((hop, _))) => {
                format!("in {call} in hop {hop}{}", awaited(stall, &all))
            }
            (Some(call), None) => {
                format!("in {call}{}", of_call.entry(call).or_insert_with(|| awaited(stall, &all)))
            }
        };
        groups.entry(place).or_default().push(rank);
    }
    let ranks = all.values().map(|stall| stall.ranks).max().unwrap_or(0);
    for rank in (0..ranks).filter(|rank| !all.contains_key(rank)) {
        groups.entry("silent: stopped, ended or cut off".into()).or_default().push(rank);
    }
    // The cause is usually among those that wait for nobody.
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(place, ranks)| (place.contains(", for "), ranks[0]));
    let line = |(place, ranks): &(String, Vec<u32>)| format!("  {}: {place}", listed(ranks));
    let mut lines: Vec<_> = groups.iter().take(MOST_LINES).map(line).collect();
    let more: usize = groups.iter().skip(MOST_LINES).map(|(_, ranks)| ranks.len()).sum();
    lines.extend((more > 0).then(|| format!("  and {more} more ranks")));
    lines.join("\n")
}

/// Ascending ranks, as in `ranks 0-3, 7`.
fn listed(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|one, next| one + 1 == *next);
    let mut ranges: Vec<_> = (runs.clone().take(MOST_RANGES))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    let more: usize = runs.skip(MOST_RANGES).map(<[u32]>::len).sum();
    ranges.extend((more > 0).then(|| format!("and {more} more")));
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, ranges.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_waits_for_the_peers_that_are_behind_it() {
        let stall = |rank, call: &str, peers: &[u32], posted| Stall {
            rank: Some(rank),
            ranks: 6,
            call: Some(call.into()),
            hop: (!peers.is_empty()).then(|| (1, peers.to_vec())),
            posted,
            ..Stall::default()
        };
        let stalls = [
            stall(0, "MPI_Waitall", &[1, 2], 8),
            stall(1, "MPI_Isend", &[0, 2], 7),
            stall(2, "MPI_Waitall", &[0, 1, 3], 8),
            stall(3, "MPI_Barrier", &[], 8),
            stall(4, "MPI_Barrier", &[], 8),
        ];
        let expected = [
            "  rank 1: in MPI_Isend in hop 1, with ranks 0, 2, none of which is behind",
            "  rank 5: silent: stopped, ended or cut off",
            "  ranks 0, 2: in MPI_Waitall in hop 1, for rank 1",
            "  ranks 3-4: in MPI_Barrier, for ranks 0-2, 5",
        ];
        assert_eq!(who_waits(&stalls), expected.join("\n"));
    }

    #[test]
    fn limits_are_read_as_people_type_them() {
        for (text, milliseconds) in [("20s", 20_000), (" 1.5 S", 1500), ("2min", 120_000)] {
            assert_eq!(parse_limit(text), Ok(Duration::from_millis(milliseconds)));
        }
        for text in ["", "0s", "-1", "inf", "nan", "5 years", "99999999999999999999"] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }
}
