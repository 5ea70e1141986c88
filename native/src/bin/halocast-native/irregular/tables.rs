//! The kernels whose items are places in a table, drawn at random.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use halocast_native::Error;
use halocast_native::irregular::Crew;
use halocast_native::mpi::Reduction;
use halocast_plan::irregular::{scramble, table_places};

use super::{Given, Runnable, Verdict};

/// Each thread's places.
fn draw_places(crew: &mut Crew<'_>, Given { blocks, seed }: Given) -> Result<Vec<Vec<u64>>, Error> {
    let (own, place) = (blocks.of(crew.ranks().rank()), table_places(blocks.keys(), seed));
    crew.each(|thread| Ok(thread.share(own.clone()).map(place).collect()))
}

/// What the table of a gather holds at `place`, and the weight of that place in a checksum.
fn value_at(place: u64) -> u64 {
    scramble([place])
}

/// Compares what all ranks sent with what they say arrived, given as each place with its count.
fn compare_sums(
    crew: &Crew<'_>,
    places: &[Vec<u64>],
    arrived: impl Iterator<Item = (u64, u64)>,
) -> Result<Verdict> {
    let add = |[items, sum]: [u64; 2], (count, weight): (u64, u64)| {
        [items.wrapping_add(count), sum.wrapping_add(weight)]
    };
    let sent = places.iter().flatten().map(|&place| (1, value_at(place))).fold([0; 2], add);
    let [sent, sent_sum] = crew.ranks().reduce(Reduction::Sum, sent)?;
    let [arrived, arrived_sum] = crew.ranks().reduce(Reduction::Sum, arrived.fold([0; 2], add))?;
    let fault = match (sent == arrived, sent_sum == arrived_sum) {
        (false, _) => Some(format!("{sent} items were sent, but {arrived} arrived")),
        (true, false) => Some("some items arrived at other places than they were for".to_owned()),
        (true, true) => None,
    };
    Ok(Verdict { fault, answer: None })
}

/// Index-gather: each item fetches the table's value at its place.
pub struct Gather {
    first: u64,
    table: Vec<u64>,
    /// Each thread's places, and their values.
    threads: Vec<[Vec<u64>; 2]>,
}

impl Gather {
    pub(super) fn new(crew: &mut Crew<'_>, given: Given) -> Result<Self, Error> {
        let own = given.blocks.of(crew.ranks().rank());
        let threads = draw_places(crew, given)?.into_iter().map(|places| [places, Vec::new()]);
        Ok(Self {
            first: own.start,
            table: own.map(value_at).collect(),
            threads: threads.collect(),
        })
    }
}

impl Runnable for Gather {
    fn prepare(&mut self, _crew: &mut Crew<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn run(&mut self, crew: &mut Crew<'_>) -> Result<(), Error> {
        let (table, first) = (&self.table[..], self.first);
        let look_up =
            |place: u64| table.get(place.wrapping_sub(first) as usize).map_or(0, |at| *at);
        crew.each_with(&mut self.threads, |thread, [places, values]| {
            values.clone_from(places);
            thread.gather(values, look_up)
        })?;
        Ok(())
    }

    fn check(&mut self, _crew: &mut Crew<'_>) -> Result<Verdict> {
        let mut pairs = self.threads.iter().flat_map(|[places, values]| places.iter().zip(values));
        let wrong = pairs.find(|&(&place, &value)| value != value_at(place));
        let fault = wrong.map(|(place, _)| format!("a gather of entry {place} got another value"));
        Ok(Verdict { fault, answer: None })
    }
}

/// Each item adds one to the table at its place.
pub struct Histogram {
    first: u64,
    counts: Vec<AtomicU64>,
    places: Vec<Vec<u64>>,
}

impl Histogram {
    pub(super) fn new(crew: &mut Crew<'_>, given: Given) -> Result<Self, Error> {
        let own = given.blocks.of(crew.ranks().rank());
        let (first, counts) = (own.start, own.map(|_| AtomicU64::new(0)).collect());
        Ok(Self { first, counts, places: draw_places(crew, given)? })
    }
}

impl Runnable for Histogram {
    fn prepare(&mut self, _crew: &mut Crew<'_>) -> Result<(), Error> {
        self.counts.iter_mut().for_each(|count| *count.get_mut() = 0);
        Ok(())
    }

    fn run(&mut self, crew: &mut Crew<'_>) -> Result<(), Error> {
        let (counts, first, alone) = (&self.counts[..], self.first, self.places.len() == 1);
        let count = |items: &[[u64; 1]]| {
            let at = |[place]: &[u64; 1]| counts.get(place.wrapping_sub(first) as usize);
            // An atomic addition keeps the misses of later items from overlapping its own.
            match alone {
                true => items
                    .iter()
                    .filter_map(at)
                    .for_each(|count| count.store(count.load(Relaxed) + 1, Relaxed)),
                false => {
                    items.iter().filter_map(at).for_each(|count| _ = count.fetch_add(1, Relaxed))
                }
            }
        };
        crew.each_with(&mut self.places, |thread, places| {
            thread.push(places.iter().map(|&place| [place]), count)
        })?;
        Ok(())
    }

    fn check(&mut self, crew: &mut Crew<'_>) -> Result<Verdict> {
        let counts = self.counts.iter().map(|count| count.load(Relaxed)).zip(self.first..);
        let weighed = counts.map(|(count, place)| (count, count.wrapping_mul(value_at(place))));
        compare_sums(crew, &self.places, weighed)
    }
}

/// The items of a histogram, of which the owner keeps only a checksum.
pub struct Probe {
    given: Given,
    places: Vec<Vec<u64>>,
    /// For each thread, the items that came and the sum of their weights.
    arrived: Vec<(u64, u64)>,
}

impl Probe {
    pub(super) fn new(crew: &mut Crew<'_>, given: Given) -> Result<Self, Error> {
        Ok(Self { given, places: draw_places(crew, given)?, arrived: Vec::new() })
    }
}

impl Runnable for Probe {
    fn prepare(&mut self, _crew: &mut Crew<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn run(&mut self, crew: &mut Crew<'_>) -> Result<(), Error> {
        let own = self.given.blocks.of(crew.ranks().rank());
        self.arrived = crew.each_with(&mut self.places, |thread, places| {
            let (mut count, mut sum) = (0u64, 0u64);
            thread.push(places.iter().map(|&place| [place]), |items| {
                for &[place] in items.iter().filter(|[place]| own.contains(place)) {
                    (count, sum) = (count + 1, sum.wrapping_add(value_at(place)));
                }
            })?;
            Ok((count, sum))
        })?;
        Ok(())
    }

    fn check(&mut self, crew: &mut Crew<'_>) -> Result<Verdict> {
        compare_sums(crew, &self.places, self.arrived.iter().copied())
    }
}
