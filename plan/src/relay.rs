//! One rank's set-up of a route, from only its own data and what its peers tell it.
//!
//! For each hop every rank calls [`Relay::notices`], delivers the result by whatever means it has, and
//! hands what reached it to [`Relay::accept`]. What comes out is a [`Program`] of copies and sums over
//! one work array, whose messages are those that the simulator [tallies](crate::tally).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::routes::Route;
use crate::table::MessageTable;
use crate::traffic::Message;
use crate::units::{Bytes, Rank};

/// Consecutive words that have the same origins and the same destinations, and so travel together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    /// A name that all its origins use, and no other bundle has.
    pub key: u64,
    /// Its length.
    pub words: usize,
    /// The ranks that need it, which may include this one.
    pub destinations: Vec<Rank>,
}

/// Tells the next holder of a bundle for one destination: key, class, words and destination.
pub type Notice = [u64; 4];

/// `words` words at `target` become the sum, from left to right, of those at `sources`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum {
    /// Where the result starts: after the end of every source.
    pub target: usize,
    /// The length of the result and of each source.
    pub words: usize,
    /// Where each term starts. There is at least one.
    pub sources: SmallVec<[usize; 2]>,
}

impl Sum {
    /// Carries out the sum on a work array that has `width` values to a word.
    #[inline]
    pub fn apply<T: Copy>(&self, work: &mut [T], width: usize, add: impl Fn(T, T) -> T) {
        let (before, after) = work.split_at_mut(self.target * width);
        let target = &mut after[..self.words * width];
        let term = |source: usize| &before[source * width..][..self.words * width];
        target.copy_from_slice(term(self.sources[0]));
        for &source in &self.sources[1..] {
            for (total, &value) in target.iter_mut().zip(term(source)) {
                *total = add(*total, value);
            }
        }
    }
}

/// What one rank does in one hop. Ranges and offsets count words of the work array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hop {
    /// The copies that fill the outgoing messages.
    pub pack: Vec<Sum>,
    /// The outgoing messages, by ascending receiver.
    pub sends: Vec<(Rank, Range<usize>)>,
    /// The incoming messages, by ascending sender. They lie after the outgoing ones.
    pub receives: Vec<(Rank, Range<usize>)>,
    /// The sums that follow. Those of the last hop fill [`Program::delivered`].
    pub combine: Vec<Sum>,
}

/// One rank's part of an exchange. The work array starts with its bundles, in the order given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The hops.
    pub hops: Vec<Hop>,
    /// The key and the final place of each bundle bound for this rank: adjacent, by ascending key.
    pub delivered: Vec<(u64, Range<usize>)>,
    /// The length of the work array.
    pub words: usize,
}

impl Program {
    /// The messages to and from `rank` in each hop, for [`Plan::from_hops`](crate::plan::Plan::from_hops).
    pub fn tables(&self, rank: Rank, ranks: u32, word: Bytes) -> Vec<Arc<MessageTable>> {
        let message =
            |from, to, range: &Range<usize>| Message { from, to, bytes: word * range.len() as u64 };
        let table = |hop: &Hop| {
            let sends = hop.sends.iter().map(|(to, range)| message(rank, *to, range));
            let receives = hop.receives.iter().map(|(from, range)| message(*from, rank, range));
            Arc::new(MessageTable::from_messages(ranks, sends.chain(receives).collect()))
        };
        self.hops.iter().map(table).collect()
    }
}

/// A bundle's contributions of one class, summed as far as they have met.
struct Held {
    words: usize,
    /// Where each term is, with the rank that it came from in this hop.
    terms: SmallVec<[(Rank, usize); 2]>,
    destinations: Vec<Rank>,
}

/// A set-up in progress.
pub struct Relay<'a> {
    route: &'a dyn Route,
    rank: Rank,
    /// By key and class, which is also the order within every message.
    held: BTreeMap<(u64, u64), Held>,
    program: Program,
}

impl<'a> Relay<'a> {
    /// Starts with the bundles to which `rank` contributes.
    pub fn new(
        route: &'a dyn Route,
        rank: Rank,
        bundles: impl IntoIterator<Item = Bundle>,
    ) -> Self {
        let mut relay = Self { route, rank, held: BTreeMap::new(), program: Program::default() };
        let class = route.class(rank).into();
        for Bundle { key, words, destinations } in bundles {
            let terms = SmallVec::from_iter([(rank, allocate(&mut relay.program, words).start)]);
            relay.held.insert((key, class), Held { words, terms, destinations });
        }
        relay
    }

    /// Begins the next hop, and returns what to tell each receiver. An empty list must arrive too.
    pub fn notices(&mut self) -> Vec<(Rank, Vec<Notice>)> {
        let (route, rank, number) = (self.route, self.rank, self.program.hops.len());
        let mut outgoing: BTreeMap<Rank, Vec<Notice>> = BTreeMap::new();
        outgoing.extend(route.standing_partner(number, rank).map(|to| (to, Vec::new())));
        for (&(key, class), held) in &mut self.held {
            held.destinations.retain(|&destination| {
                let next = route.next(number, rank, destination);
                if next != rank {
                    let notice = [key, class, held.words as u64, destination.0.into()];
                    outgoing.entry(next).or_default().push(notice);
                }
                next == rank
            });
        }
        let mut hop = Hop::default();
        for (&to, notices) in &outgoing {
            let start = self.program.words;
            for same in notices.chunk_by(same_bundle) {
                let held = &self.held[&(same[0][0], same[0][1])];
                let target = allocate(&mut self.program, held.words).start;
                let sources = SmallVec::from_iter([held.terms[0].1]);
                hop.pack.push(Sum { target, words: held.words, sources });
            }
            hop.sends.push((to, start..self.program.words));
        }
        self.held.retain(|_, held| !held.destinations.is_empty());
        self.program.hops.push(hop);
        outgoing.into_iter().collect()
    }

    /// Ends the hop with the notices that reached this rank, in any order of senders.
    pub fn accept(&mut self, mut incoming: Vec<(Rank, Vec<Notice>)>) {
        let mut hop = self.program.hops.pop().unwrap_or_default();
        incoming.sort_unstable_by_key(|(from, _)| *from);
        for (from, notices) in incoming {
            let start = self.program.words;
            for same in notices.chunk_by(same_bundle) {
                let [key, class, words, _] = same[0];
                let words = words as usize;
                let fresh = || Held { words, terms: SmallVec::new(), destinations: Vec::new() };
                let held = self.held.entry((key, class)).or_insert_with(fresh);
                held.terms.push((from, allocate(&mut self.program, words).start));
                held.destinations.extend(same.iter().map(|notice| Rank(notice[3] as u32)));
            }
            hop.receives.push((from, start..self.program.words));
        }
        for held in self.held.values_mut() {
            // The order of the terms must not depend on which rank sums them.
            held.terms.sort_unstable();
            held.destinations.sort_unstable();
            held.destinations.dedup();
        }
        if self.program.hops.len() + 1 == self.route.hops() {
            self.deliver(&mut hop.combine);
        } else {
            for held in self.held.values_mut() {
                merge(held, self.rank, &mut self.program, &mut hop.combine);
            }
        }
        self.program.hops.push(hop);
    }

    /// Sums each bundle's classes into its final place.
    fn deliver(&mut self, sums: &mut Vec<Sum>) {
        let mut arrived: Vec<_> = std::mem::take(&mut self.held).into_iter().collect();
        for classes in arrived.chunk_by_mut(|one, other| one.0.0 == other.0.0) {
            if classes.len() > 1 {
                for (_, held) in classes {
                    merge(held, self.rank, &mut self.program, sums);
                }
            }
        }
        for classes in arrived.chunk_by(|one, other| one.0.0 == other.0.0) {
            let ((key, _), Held { words, .. }) = classes[0];
            let place = allocate(&mut self.program, words);
            let sources =
                classes.iter().flat_map(|(_, held)| &held.terms).map(|term| term.1).collect();
            sums.push(Sum { target: place.start, words, sources });
            self.program.delivered.push((key, place));
        }
    }

    /// The result, after the route's last hop.
    pub fn finish(self) -> Program {
        self.program
    }
}

fn same_bundle(one: &Notice, other: &Notice) -> bool {
    one[..2] == other[..2]
}

fn allocate(program: &mut Program, words: usize) -> Range<usize> {
    program.words += words;
    program.words - words..program.words
}

/// Leaves `held` with a single term, which counts as `rank`'s own.
fn merge(held: &mut Held, rank: Rank, program: &mut Program, sums: &mut Vec<Sum>) {
    let mut place = held.terms[0].1;
    if held.terms.len() > 1 {
        place = allocate(program, held.words).start;
        let sources = held.terms.iter().map(|term| term.1).collect();
        sums.push(Sum { target: place, words: held.words, sources });
    }
    held.terms = SmallVec::from_iter([(rank, place)]);
}
