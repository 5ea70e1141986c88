//! A plan as the engines see it: exchanges, with a stretch of local work before and after each.

use halocast_plan::plan::{Pattern, Stage};
use halocast_plan::units::Rank;
use halocast_plan::work::Local;
use rayon::prelude::*;

use crate::local::{Elapsed, LocalWork};
use crate::wires::Wires;

/// Below this many ranks or messages, starting threads costs more than it saves.
pub(crate) const PARALLEL_SIZE: u64 = 100_000;

/// One job, ready to simulate.
pub(crate) struct Schedule<'a> {
    pub(crate) wires: Wires<'a>,
    pub(crate) work: LocalWork<'a>,
    pub(crate) exchanges: Vec<&'a Pattern>,
    /// Stretch `k` comes before exchange `k`, and one more ends the operation.
    pub(crate) stretches: Vec<Vec<&'a Local>>,
}

impl<'a> Schedule<'a> {
    pub(crate) fn new(wires: Wires<'a>, work: LocalWork<'a>, stages: &'a [Stage]) -> Self {
        let mut schedule = Self { wires, work, exchanges: Vec::new(), stretches: Vec::new() };
        let mut stretch = Vec::new();
        schedule.append(stages, &mut stretch);
        schedule.stretches.push(stretch);
        schedule
    }

    fn append(&mut self, stages: &'a [Stage], stretch: &mut Vec<&'a Local>) {
        for stage in stages {
            match stage {
                Stage::Local(local) => stretch.push(local),
                Stage::Allreduce { modelled_as, .. } => self.append(modelled_as, stretch),
                Stage::Exchange { pattern, .. } => {
                    self.stretches.push(std::mem::take(stretch));
                    self.exchanges.push(pattern);
                }
            }
        }
    }

    pub(crate) fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.wires.ranks()).map(Rank)
    }

    /// The messages that the engines simulate, those inside library calls included.
    pub(crate) fn messages(&self) -> u64 {
        self.exchanges.iter().map(|pattern| pattern.messages(self.wires.ranks())).sum()
    }

    pub(crate) fn has_background_work(&self) -> bool {
        self.stretches[0].iter().any(|local| matches!(local, Local::Background(_)))
    }

    #[inline]
    pub(crate) fn elapsed(&self, stretch: usize, rank: Rank) -> Elapsed {
        self.work.run(&self.stretches[stretch], rank, |_, _| {})
    }

    /// How long each rank takes for one stretch.
    pub(crate) fn durations(&self, stretch: usize) -> Vec<f64> {
        let duration = |rank| self.elapsed(stretch, Rank(rank)).foreground;
        match self.wires.ranks() {
            ranks if u64::from(ranks) < PARALLEL_SIZE => (0..ranks).map(duration).collect(),
            ranks => (0..ranks).into_par_iter().map(duration).collect(),
        }
    }

    /// Runs `work` on the lower and the upper half of the senders, in parallel where that pays.
    ///
    /// Always two halves, so that sums round alike on any number of threads.
    pub(crate) fn in_halves<T: Send>(
        &self,
        pattern: &Pattern,
        work: impl Fn(std::ops::Range<u32>) -> T + Sync,
        merge: impl FnOnce(T, T) -> T,
    ) -> T {
        let ranks = self.wires.ranks();
        if pattern.messages(ranks) < PARALLEL_SIZE {
            return work(0..ranks);
        }
        let (lower, upper) = rayon::join(|| work(0..ranks / 2), || work(ranks / 2..ranks));
        merge(lower, upper)
    }
}
