//! The least loaded of any run of bins, kept as a tournament.

use std::ops::Range;

#[derive(Clone)]
pub(super) struct Lightest {
    /// Each match's winner with its load. The bins are the second half, and entry `k` is over `2k` and `2k + 1`.
    winners: Vec<(f64, u32)>,
}

fn lighter(one: (f64, u32), other: (f64, u32)) -> (f64, u32) {
    if other < one { other } else { one }
}

impl Lightest {
    pub(super) fn new(loads: &[f64]) -> Self {
        let mut winners = vec![(0.0, 0); loads.len()];
        winners.extend(loads.iter().copied().zip(0..));
        for at in (1..loads.len()).rev() {
            winners[at] = lighter(winners[2 * at], winners[2 * at + 1]);
        }
        Self { winners }
    }

    pub(super) fn set(&mut self, bin: u32, load: f64) {
        let mut at = self.winners.len() / 2 + bin as usize;
        self.winners[at] = (load, bin);
        while at > 1 {
            at /= 2;
            self.winners[at] = lighter(self.winners[2 * at], self.winners[2 * at + 1]);
        }
    }

    /// `bins` is not empty.
    pub(super) fn among(&self, bins: &Range<usize>) -> u32 {
        let [mut start, mut end] = [bins.start, bins.end].map(|bin| self.winners.len() / 2 + bin);
        let mut best = self.winners[start];
        while start < end {
            if start % 2 == 1 {
                best = lighter(best, self.winners[start]);
            }
            if end % 2 == 1 {
                best = lighter(best, self.winners[end - 1]);
            }
            (start, end) = (start.div_ceil(2), end / 2);
        }
        best.1
    }
}
