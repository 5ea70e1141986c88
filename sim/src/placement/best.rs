//! Chooses among block order, bricks and a mapping by their predicted times.

use halocast_plan::choices::{Choices, Engine, Placement};
use halocast_plan::layout::Layout;
use halocast_plan::plan::Plan;
use halocast_plan::units::{Bytes, Seconds};
use halocast_plan::workload::Workload;

use super::arrange;
use super::messages::Messages;
use crate::bricks::RankGrid;
use crate::prediction::{Prediction, Simulation, predict_choices};
use crate::site::Site;
use crate::{SimError, bracket};

/// The fast engine does not tell times apart that differ by less than this share.
pub(crate) const NOISE: f64 = 0.02;

/// A smaller gain than this share is none.
const LEAST_GAIN: f64 = 0.001;

/// A placement that ties with block order is taken if it sends at most this share as much between nodes.
const FAR_FEWER: f64 = 0.9;

/// From this many messages, simulating an exchange would take longer than the search for its placement.
const LEAST_TO_ESTIMATE: u64 = 50_000;

/// An estimate is the early end of its bracket, and is trusted to be short by no more than this factor.
const MOST_DELAY: f64 = 1.25;

/// What is placed, and how its placements are judged.
#[derive(Clone, Copy)]
pub struct Placer<'a> {
    /// What is sent.
    pub workload: &'a Workload,
    /// How.
    pub choices: Choices,
    /// Without one, a large exchange is estimated from its links' loads where that settles the choice.
    pub engine: Option<Engine>,
    /// Of the search, and of a random placement.
    pub seed: u64,
}

/// The time of one placement.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The time and its causes.
    pub prediction: Prediction,
    /// The least and the most that an engine would give, if the time is only estimated.
    pub bracket: Option<[Seconds; 2]>,
}

impl Timing {
    fn range(&self) -> [f64; 2] {
        let [early, late] = self.bracket.unwrap_or([self.prediction.seconds; 2]);
        [early.0, late.0.min(MOST_DELAY * early.0)]
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.prediction.seconds.0
    }
}

/// A placement beside block order.
#[derive(Clone, Debug)]
pub struct Chosen {
    /// Each rank's slot.
    pub layout: Layout,
    /// Its time.
    pub timing: Timing,
    /// That of block order.
    pub in_block_order: Timing,
    /// The bytes between nodes in block order and in `layout`, if the times tie and these decided.
    pub deciding_bytes: Option<[Bytes; 2]>,
}

impl Placer<'_> {
    /// Places the ranks in the slots that `block` occupies. `Best` is what [`Self::choose`] finds, except
    /// that a grid is not mapped, so that it is the placement that advice names.
    pub fn place(
        self,
        rule: Placement,
        site: &Site<'_>,
        block: &Layout,
    ) -> Result<Layout, SimError> {
        if rule != Placement::Best {
            return arrange(rule, site, block, self.workload, self.seed);
        }
        if RankGrid::of(self.workload).is_some() {
            return Ok(self.search(site, block, None)?.layout);
        }
        let messages = Messages::under(self.choices, self.workload, block)?;
        if messages.is_none() {
            return Ok(block.clone());
        }
        Ok(self.search(site, block, messages)?.layout)
    }

    /// The fastest of block order, bricks and a mapping, or else the `given` layout, with its time.
    pub fn choose(
        self,
        site: &Site<'_>,
        block: &Layout,
        given: Option<&Layout>,
    ) -> Result<Chosen, SimError> {
        let Some(layout) = given else {
            return self.search(site, block, Messages::under(self.choices, self.workload, block)?);
        };
        let in_block_order = self.simulate(site, block)?;
        let timing = match layout.slots() == block.slots() {
            true => in_block_order.clone(),
            false => self.simulate(site, layout)?,
        };
        Ok(Chosen { layout: layout.clone(), timing, in_block_order, deciding_bytes: None })
    }

    fn search(
        self,
        site: &Site<'_>,
        block: &Layout,
        messages: Option<Messages>,
    ) -> Result<Chosen, SimError> {
        let rivals = || -> Result<Vec<Layout>, SimError> {
            let bricks = RankGrid::of(self.workload)
                .map(|_| arrange(Placement::Best, site, block, self.workload, self.seed));
            let mapped = messages.as_ref().map(|messages| messages.map(site, block, self.seed));
            bricks.into_iter().chain(mapped).collect()
        };
        let (rivals, in_block_order) = rayon::join(rivals, || self.estimate(site, block));
        let mut timed = vec![(block.clone(), in_block_order?)];
        for layout in rivals? {
            if timed.iter().all(|(other, _)| other.slots() != layout.slots()) {
                let timing = self.estimate(site, &layout)?;
                timed.push((layout, timing));
            }
        }
        self.simulate_close_ones(site, &mut timed)?;

        let (_, in_block_order) = timed.remove(0);
        let fastest =
            timed.into_iter().min_by(|one, other| one.1.seconds().total_cmp(&other.1.seconds()));
        if let Some((layout, timing)) = fastest {
            let ratio = timing.seconds() / in_block_order.seconds();
            let bytes = |all: &Messages| [block, &layout].map(|layout| all.between_nodes(layout));
            let deciding_bytes = (messages.as_ref())
                .filter(|_| (1.0 - LEAST_GAIN..=1.0 + NOISE).contains(&ratio))
                .map(bytes)
                .filter(|[before, after]| (after.0 as f64) < FAR_FEWER * before.0 as f64);
            if ratio < 1.0 - LEAST_GAIN || deciding_bytes.is_some() {
                return Ok(Chosen { layout, timing, in_block_order, deciding_bytes });
            }
        }
        let timing = in_block_order.clone();
        Ok(Chosen { layout: block.clone(), timing, in_block_order, deciding_bytes: None })
    }

    /// Simulates the estimated layouts that might be the fastest, until one surely is or none is left.
    fn simulate_close_ones(
        self,
        site: &Site<'_>,
        timed: &mut [(Layout, Timing)],
    ) -> Result<(), SimError> {
        loop {
            let surely_reached =
                timed.iter().map(|(_, timing)| timing.range()[1]).fold(f64::INFINITY, f64::min);
            let is_close = |timing: &Timing| timing.range()[0] <= surely_reached * (1.0 + NOISE);
            let mut close: Vec<_> = timed.iter_mut().filter(|one| is_close(&one.1)).collect();
            let is_open = close.len() > 1;
            match close.iter_mut().find(|one| is_open && one.1.bracket.is_some()) {
                Some((layout, timing)) => *timing = self.simulate(site, layout)?,
                None => return Ok(()),
            }
        }
    }

    fn simulate(self, site: &Site<'_>, layout: &Layout) -> Result<Timing, SimError> {
        let engine = self.engine.unwrap_or_default();
        let prediction = predict_choices(site, layout, self.workload, self.choices, engine)?;
        Ok(Timing { prediction, bracket: None })
    }

    fn estimate(self, site: &Site<'_>, layout: &Layout) -> Result<Timing, SimError> {
        if self.engine.is_some() || matches!(self.workload, Workload::Migrations(_)) {
            return self.simulate(site, layout);
        }
        let plan = Plan::new(self.workload, self.choices, layout)?;
        let simulation = Simulation::new(site, layout, self.workload, &plan)?;
        let is_large = simulation.messages() >= LEAST_TO_ESTIMATE;
        Ok(match is_large.then(|| simulation.bracketed()).flatten() {
            Some((prediction, ends)) => Timing {
                prediction,
                bracket: (!bracket::is_narrow(ends)).then(|| ends.map(Seconds)),
            },
            None => Timing { prediction: simulation.run(Engine::Fast)?, bracket: None },
        })
    }
}
