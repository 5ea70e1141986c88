//! The progress bar, on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const WIDTH: usize = 30;

/// A log gets a line this many times in the budget.
const LINES: f64 = 10.0;

pub struct Progress {
    began: Instant,
    budget: Duration,
    on_terminal: bool,
    /// The tenths of the budget that had passed at the last line.
    shown: Option<u32>,
}

impl Progress {
    pub fn new(began: Instant, budget: Duration) -> Self {
        Self { began, budget, on_terminal: io::stderr().is_terminal(), shown: None }
    }

    pub fn show(&mut self, measurements: usize) {
        let (spent, budget) = (self.began.elapsed().as_secs_f64(), self.budget.as_secs_f64());
        let share = (spent / budget).min(1.0);
        let tenth = Some((share * LINES) as u32);
        if self.on_terminal || tenth != self.shown {
            let bar = "#".repeat((share * WIDTH as f64) as usize);
            let end = if self.on_terminal { '\r' } else { '\n' };
            let line =
                format!("[{bar:WIDTH$}] {spent:.0} of {budget:.0} s, {measurements} measured{end}");
            // A log that is full or closed is no reason to stop measuring.
            io::stderr().write_all(line.as_bytes()).ok();
            self.shown = tenth;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.on_terminal && self.shown.is_some() {
            io::stderr().write_all(b"\n").ok();
        }
    }
}
