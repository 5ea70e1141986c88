//! Which probes to run next. What a size took bounds what others will take, so no model is trusted with the budget.

use halocast_traces::job::Job;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

/// A probe is measured in up to this many launches.
const REPEATS: usize = 3;

/// What a probe takes in any case, for its communicators and barriers.
const LEAST_SECONDS: f64 = 0.005;

/// Probes that can share a launch have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Launch {
    pub threaded: bool,
    pub on_gpus: bool,
    pub nodes: u32,
    pub per_node: u32,
}

/// What a measurement takes beside the time that its iterations are given.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The fewest operations, with the warm-ups and the check.
    pub operations: f64,
    /// The seconds to set up and verify each byte of a rank's load.
    pub per_byte: f64,
}

/// One probe.
pub struct Rung {
    pub job: Job,
    /// As `halocast run` would take it.
    pub words: String,
    pub key: String,
    /// Its time grows no faster than this.
    pub load: f64,
    pub times: Vec<f64>,
}

/// One kind of probe, at ascending sizes.
pub struct Ladder {
    pub kind: &'static str,
    pub launch: Launch,
    pub effort: Effort,
    pub rungs: Vec<Rung>,
    /// The one to run while nothing is known.
    pub scout: usize,
    /// Those from here on have failed, or are larger than one that has.
    pub reach: usize,
    /// Why the ranks would not run one.
    pub refusal: Option<String>,
}

/// A probe to run.
#[derive(Clone, Copy)]
pub struct Pick {
    pub ladder: usize,
    pub rung: usize,
    /// About what it will take, in seconds.
    pub cost: f64,
}

pub struct Schedule {
    pub ladders: Vec<Ladder>,
    random: ChaCha8Rng,
}

impl Ladder {
    /// What `rung` will take at most, if any size has been measured.
    fn cost(&self, rung: usize) -> Option<f64> {
        let load = self.rungs[rung].load;
        let bounds = self.rungs.iter().flat_map(|other| {
            other.times.iter().map(move |seconds| seconds * (load / other.load).max(1.0))
        });
        // A size that has run needs no bound from the others.
        let own = self.rungs[rung].times.iter().copied().reduce(f64::min);
        let seconds = own.or_else(|| bounds.reduce(f64::min))?;
        Some(LEAST_SECONDS + self.effort.operations * seconds + self.effort.per_byte * load)
    }
}

impl Schedule {
    pub fn new(ladders: Vec<Ladder>, seed: u64) -> Self {
        Self { ladders, random: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// Takes note of a row that an earlier command has saved.
    pub fn recall(&mut self, key: &str, seconds: f64) {
        let rungs = self.ladders.iter_mut().flat_map(|ladder| &mut ladder.rungs);
        rungs.filter(|rung| rung.key == key).for_each(|rung| rung.times.push(seconds));
    }

    /// One small probe of each ladder of which nothing is known, in random order.
    pub fn scouts(&mut self) -> Vec<Pick> {
        let unknown = self
            .ladders
            .iter()
            .enumerate()
            .filter(|(_, one)| one.reach > 0 && one.cost(0).is_none());
        let pick = |(ladder, one): (usize, &Ladder)| {
            let rung = if one.scout < one.reach { one.scout } else { 0 };
            Pick { ladder, rung, cost: LEAST_SECONDS }
        };
        let mut picks: Vec<_> = unknown.map(pick).collect();
        picks.shuffle(&mut self.random);
        picks
    }

    /// The probes for `seconds`, of which each gets `each` for its iterations and none takes over `longest`.
    ///
    /// Those that have run least come first. The ladders take turns in random order, each with its largest
    /// size, its smallest, and then the others at random, so that any beginning of the list covers them all.
    pub fn wave(&mut self, seconds: f64, each: f64, longest: f64) -> Vec<Pick> {
        let mut turns = Vec::new();
        for (ladder, one) in self.ladders.iter().enumerate() {
            for runs in 0..REPEATS {
                let due = (0..one.reach).filter(|&rung| one.rungs[rung].times.len() == runs);
                let pick = |rung| Some(Pick { ladder, rung, cost: each + one.cost(rung)? });
                let mut picks: Vec<_> =
                    due.filter_map(pick).filter(|pick| pick.cost <= longest).collect();
                if picks.len() > 2 {
                    picks.rotate_right(1);
                    picks[2..].shuffle(&mut self.random);
                }
                // Long ladders get more turns, so that all advance by the same share.
                let stride = 1000 / picks.len().max(1);
                turns.extend((0..).zip(picks).map(|(turn, pick)| ((runs, turn * stride), pick)));
            }
        }
        turns.shuffle(&mut self.random);
        turns.sort_by_key(|&(turn, _)| turn);
        let mut left = seconds;
        let fits = |pick: &Pick| {
            let fits = pick.cost <= left;
            left -= if fits { pick.cost } else { 0.0 };
            fits
        };
        turns.into_iter().map(|(_, pick)| pick).filter(fits).collect()
    }
}

#[cfg(test)]
mod tests {
    use halocast_traces::job::WorkloadOptions;

    use super::*;

    /// Ten ladders of 1 kB to 1 GB, whose first rungs took 1 ms.
    fn schedule(seed: u64) -> Schedule {
        let job = Job {
            workload: WorkloadOptions::Irregular(Default::default()),
            options: Default::default(),
        };
        let rung = |power: i32| Rung {
            job: job.clone(),
            words: String::new(),
            key: power.to_string(),
            load: 10f64.powi(power),
            times: Vec::new(),
        };
        let ladder = |_| Ladder {
            kind: "",
            launch: Launch::default(),
            effort: Effort { operations: 1.0, per_byte: 0.0 },
            rungs: (3..=9).map(rung).collect(),
            scout: 0,
            reach: 7,
            refusal: None,
        };
        let mut schedule = Schedule::new((0..10).map(ladder).collect(), seed);
        assert_eq!(schedule.scouts().len(), 10);
        schedule.recall("3", 1e-3);
        schedule
    }

    #[test]
    fn a_wave_fits_its_time_and_gives_every_ladder_its_turn() {
        let order = |seed| -> Vec<_> {
            schedule(seed)
                .wave(12.0, 0.0, 2.0)
                .iter()
                .map(|pick| (pick.ladder, pick.rung))
                .collect()
        };
        let wave = order(0);
        // At 1 MB/s, 1 MB is the largest size that takes under 2 s.
        let mut first = wave[..10].to_vec();
        first.sort_unstable();
        assert_eq!(first, Vec::from_iter((0..10).map(|ladder| (ladder, 3))));
        assert!(wave.iter().map(|&(_, rung)| 1e-3 * 10f64.powi(rung as i32)).sum::<f64>() <= 12.0);
        assert_eq!(wave, order(0));
        assert_ne!(wave, order(1));
    }
}
