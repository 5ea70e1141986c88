//! Migration: every particle once, on the right rank, with its attributes.

mod large;
mod mistakes;
mod story;

use std::time::Duration;

use clap::ValueEnum;
use halocast_native::mpi::{Communicator, Limits, Transfer};
use halocast_native::particles::{
    Boxes, Column, Discovery, Migration, MigrationError, MigrationOptions, Moved,
};
use halocast_native::{Algorithm, Calls, Error};
use halocast_plan::choices::{Buffers, Choices};
use halocast_plan::routes::route;
use halocast_plan::tally::tally;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};
use halocast_plan::workload::{Outline, Workload};
pub use story::Setting;
use story::Story;

use crate::{ALGORITHMS, on_ranks, shuffled_layout};

/// Set this to run every combination on every number of ranks, which takes minutes.
const EVERYTHING: &str = "HALOCAST_TEST_EVERY_COMBINATION";

/// A migration on the host or on a GPU, seen from the host.
pub trait Mover {
    fn migrate(&mut self, arrays: &mut [Vec<u8>]) -> Result<Moved, Error>;
    fn set_boxes(&mut self, boxes: Boxes);
    fn transfers(&self) -> &[Transfer];
}

impl Mover for Migration<'_> {
    fn migrate(&mut self, arrays: &mut [Vec<u8>]) -> Result<Moved, Error> {
        self.migrate(&mut Vec::from_iter(arrays.iter_mut().map(|array| array as &mut dyn Column)))
    }

    fn set_boxes(&mut self, boxes: Boxes) {
        self.set_boxes(boxes).unwrap();
    }

    fn transfers(&self) -> &[Transfer] {
        self.transfers()
    }
}

/// One combination, and the story that it is tried on.
#[derive(Clone, Debug)]
pub struct Trial {
    pub choices: Choices,
    pub discovery: Discovery,
    pub setting: Setting,
    pub steps: usize,
    pub seed: u64,
}

impl Trial {
    pub fn follow<M: Mover>(
        &self,
        world: &Communicator<'_>,
        set_up: impl FnOnce(Boxes, MigrationOptions) -> Result<M, Error>,
    ) {
        let Self { choices: Choices { algorithm, calls, .. }, discovery, ref setting, .. } = *self;
        let (rank, ranks) = (world.rank().index(), world.size() as usize);
        let layout = shuffled_layout(world.size(), 3);
        let mut story = Story::new(setting.clone(), 70 + 2 * ranks, self.seed);
        let mut boxes = setting.cut(ranks, true, &mut story.random);
        let options =
            MigrationOptions { discovery, algorithm, calls, layout: Some(layout.clone()) };
        let mut mover = set_up(setting.boxes(&boxes), options).unwrap();
        // All start on the last rank.
        let mut owners = vec![ranks - 1; story.images.len()];
        let mut own = Vec::from_iter((0..owners.len()).filter(|_| rank == ranks - 1));
        for step in 0..self.steps {
            let context = || format!("step {step} on rank {rank} of {ranks}, {self:?}");
            if step % 20 == 13 {
                boxes = setting.cut(
                    ranks,
                    algorithm == Algorithm::ByAxis || step % 40 > 20,
                    &mut story.random,
                );
                mover.set_boxes(setting.boxes(&boxes));
            }
            story.advance(step, &boxes);
            let given = Vec::from_iter(
                own.iter().map(|&number| setting.record(number, story.positions[number])),
            );
            if step % 23 == 6 {
                self.refuses_nan(&mut mover, &given, [rank, owners[step % owners.len()]]);
            }
            if step % 7 < 2 && rank == step / 7 % ranks {
                std::thread::sleep(Duration::from_micros(500));
            }
            let mut arrays = setting.arrays(&given);
            let moved =
                mover.migrate(&mut arrays).unwrap_or_else(|error| panic!("{error}: {}", context()));

            let before = std::mem::replace(
                &mut owners,
                story.images.iter().map(|&image| setting.owner(&boxes, image)).collect(),
            );
            let mut found = setting.records(&arrays);
            let order = Vec::from_iter(found.iter().map(|record| setting.number(record)));
            let has_kept_its_place =
                |(old, new): (&usize, &usize)| old == new || owners[*old] != rank;
            assert!(own.iter().zip(&order).all(has_kept_its_place), "{}", context());
            own = order;
            found.sort_by_cached_key(|record| setting.number(record));
            let expected = (0..owners.len()).filter(|&number| owners[number] == rank);
            assert!(
                found
                    .into_iter()
                    .eq(expected.map(|number| setting.record(number, story.images[number]))),
                "{}",
                context()
            );

            let moves = Vec::from_iter(
                before.into_iter().zip(owners.iter().copied()).filter(|(from, to)| from != to),
            );
            let [left, arrived] =
                [0, 1].map(|end| moves.iter().filter(|pair| [pair.0, pair.1][end] == rank).count());
            assert_eq!(moved, Moved { count: own.len(), left, arrived }, "{}", context());
            if step % 3 == 0 {
                let bytes = Bytes(setting.format.particle_bytes() as u64);
                let message = |&(from, to): &(usize, usize)| Message {
                    from: Rank(from as u32),
                    to: Rank(to as u32),
                    bytes,
                };
                let traffic =
                    Workload::traffic(world.size(), moves.iter().map(message).collect()).unwrap();
                let outline =
                    Outline::Migration { grid: Some(setting.grid(ranks).map(|side| side as u32)) };
                let mut planned = Vec::new();
                for hop in tally(&traffic, &*route(algorithm, outline, &layout).unwrap().unwrap()) {
                    let is_real = |&(_, bytes): &(Rank, Bytes)| bytes.0 > 0;
                    planned.extend(
                        hop.receives(world.rank())
                            .iter()
                            .filter(is_real)
                            .map(|(from, bytes)| Transfer::Receive(from, bytes)),
                    );
                    planned.extend(
                        hop.sends(world.rank())
                            .iter()
                            .filter(is_real)
                            .map(|(to, bytes)| Transfer::Send(to, bytes)),
                    );
                }
                assert_eq!(mover.transfers(), planned, "{}", context());
            }
        }
    }

    /// The last particle of the `culprit` gets a NaN. All ranks hear of it, and keep their particles.
    fn refuses_nan(&self, mover: &mut impl Mover, given: &[Vec<u8>], [rank, culprit]: [usize; 2]) {
        let (setting, mut spoilt) = (&self.setting, given.to_vec());
        if rank == culprit {
            setting.set_position(spoilt.last_mut().unwrap(), [1.0, f64::NAN, 3.0]);
        }
        let mut arrays = setting.arrays(&spoilt);
        let error = mover.migrate(&mut arrays).unwrap_err();
        assert!(error.to_string().ends_with("has y = NaN, which is not finite"), "{error}");
        match error {
            Error::Migration(MigrationError::NotFinite { particle, .. }) => {
                assert_eq!((rank, particle + 1), (culprit, given.len()))
            }
            Error::Migration(MigrationError::OnRank { rank, .. }) => {
                assert_eq!(rank.index(), culprit)
            }
            other => panic!("{other}"),
        }
        let without_position = |mut record: Vec<u8>| {
            setting.set_position(&mut record, [0.0; 3]);
            record
        };
        assert!(
            setting
                .records(&arrays)
                .into_iter()
                .map(without_position)
                .eq(spoilt.into_iter().map(without_position))
        );
    }
}

/// Each pair of a discovery and calls runs on one number of ranks, with a route that takes turns.
fn trials(ranks: u32) -> Vec<Trial> {
    let calls = Calls::value_variants().iter().filter(|&&calls| calls != Calls::Nccl);
    let pairs = calls.flat_map(|&calls| {
        Discovery::value_variants().iter().map(move |&discovery| (calls, discovery))
    });
    let (everything, mut trials) = (std::env::var_os(EVERYTHING).is_some(), Vec::new());
    for (number, (calls, discovery)) in pairs.enumerate() {
        for (route, &algorithm) in ALGORITHMS[..4].iter().enumerate() {
            let is_due = ranks as usize == 2 + number % 11 && route == number % 4
                || ranks == 1 && number % 6 == route;
            let seed = number + number / 7 + route + ranks as usize;
            let choices = Choices { algorithm, calls, buffers: Buffers::Host };
            let trial = Trial {
                choices,
                discovery,
                setting: Setting::numbered(seed),
                steps: 100,
                seed: seed as u64,
            };
            trials.extend((everything || is_due).then_some(trial));
        }
    }
    trials
}

#[test]
fn every_particle_arrives_once_on_1_to_12_ranks() {
    on_ranks(12, |world| {
        for ranks in 1..=12 {
            let mut some = world.split((world.rank().0 >= ranks).into(), world.rank()).unwrap();
            for trial in trials(ranks).into_iter().filter(|_| world.rank().0 < ranks) {
                // The ways of messages over 2 GiB.
                let largest_count = if trial.seed % 2 == 0 { 60 } else { usize::MAX };
                some.set_limits(Limits { largest_count, ..Limits::default() });
                trial.follow(&some, |boxes, options| {
                    Migration::new(&some, boxes, trial.setting.format.clone(), options)
                });
            }
            if ranks == 5 && world.rank().0 < ranks {
                mistakes::reach_all_ranks(&some);
            }
            world.barrier_asleep().unwrap();
        }
    });
}

/// Needs 12 GB, so it runs only with every combination.
#[test]
fn a_message_over_2_gib_arrives() {
    if std::env::var_os(EVERYTHING).is_none() {
        return eprintln!("skipped: {EVERYTHING} is not set");
    }
    on_ranks(2, |world| large::send_over_2_gib(world));
}
