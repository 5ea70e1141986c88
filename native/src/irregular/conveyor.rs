//! One thread's buffers: it sorts items by their next holder, and sends each buffer as it fills.

use std::ops::Range;
use std::sync::Arc;

use halocast_plan::irregular::{Blocks, share};
use halocast_plan::table::Volume;
use halocast_plan::units::Rank;

use crate::Error;
use crate::mpi::Lane;

/// Items that stay on the rank are handed over in batches of this many, so that their reads overlap.
const KEPT_BATCH: usize = 512;

/// A list of words for each rank.
type Lists = Vec<Vec<u64>>;

/// Moves the items of one thread. The same thread of every rank must make the same calls.
pub struct Conveyor<'a> {
    lane: Lane<'a>,
    rank: Rank,
    thread: u32,
    threads: u32,
    blocks: Blocks,
    /// For each hop and owner, the next holder.
    hops: Arc<[Vec<Rank>]>,
    pub(super) aggregate: usize,
    buffers: Lists,
    /// Emptied lists, kept for their memory.
    spare: Vec<Lists>,
}

impl<'a> Conveyor<'a> {
    pub(super) fn new(
        lane: Lane<'a>,
        rank: Rank,
        [thread, threads]: [u32; 2],
        blocks: Blocks,
        hops: &Arc<[Vec<Rank>]>,
    ) -> Self {
        let (hops, buffers) = (hops.clone(), vec![Vec::new(); blocks.ranks() as usize]);
        Self { lane, rank, thread, threads, blocks, hops, aggregate: 1, buffers, spare: Vec::new() }
    }

    pub(super) fn take_volume(&mut self) -> Volume {
        std::mem::take(&mut self.lane.volume)
    }

    /// This thread's part of a range that its rank has.
    pub fn share(&self, whole: Range<u64>) -> Range<u64> {
        share(whole, self.thread, self.threads)
    }

    /// Takes each item to the owner of its first word, where `deliver` gets some of them at a time.
    ///
    /// # Panics
    ///
    /// If a first word is no key of the crew's blocks.
    pub fn push<const WORDS: usize>(
        &mut self,
        items: impl Iterator<Item = [u64; WORDS]>,
        mut deliver: impl FnMut(&[[u64; WORDS]]),
    ) -> Result<(), Error> {
        let mut arrive = |_, words: &[u64]| deliver(words.as_chunks().0);
        let Some(last) = self.hops.len().checked_sub(1).filter(|&last| last > 0) else {
            return self.forward(0, items, arrive).map(drop);
        };
        let mut held = self.lists();
        self.forward(0, items, |_, words| held[0].extend_from_slice(words))?;
        for hop in 1..last {
            let mut next = self.lists();
            let items = held[0].as_chunks::<WORDS>().0.iter().copied();
            self.forward(hop, items, |_, words| next[0].extend_from_slice(words))?;
            self.recycle(std::mem::replace(&mut held, next));
        }
        self.forward(last, held[0].as_chunks::<WORDS>().0.iter().copied(), &mut arrive)?;
        self.recycle(held);
        Ok(())
    }

    /// Replaces each of `keys` by what `look_up` gives for it on its owner.
    ///
    /// # Panics
    ///
    /// If one is no key of the crew's blocks.
    pub fn gather(&mut self, keys: &mut [u64], look_up: impl Fn(u64) -> u64) -> Result<(), Error> {
        if self.hops.is_empty() {
            keys.iter_mut().for_each(|key| *key = look_up(*key));
            return Ok(());
        }
        self.gather_from(0, &mut [keys], &look_up)
    }

    /// Answers come back in the order of their requests, so neither needs to say where it belongs.
    fn gather_from(
        &mut self,
        hop: usize,
        lists: &mut [impl AsMut<[u64]> + AsRef<[u64]>],
        look_up: &impl Fn(u64) -> u64,
    ) -> Result<(), Error> {
        let (mut asked, mut answers) = (self.lists(), self.lists());
        let keys = lists.iter().flat_map(AsRef::as_ref).map(|&key| [key]);
        let requests;
        if hop + 1 == self.hops.len() {
            requests = self.forward(hop, keys, |from, keys| {
                asked[from.index()].extend(keys.iter().map(|&key| look_up(key)));
            })?;
        } else {
            requests =
                self.forward(hop, keys, |from, keys| asked[from.index()].extend_from_slice(keys))?;
            self.gather_from(hop + 1, &mut asked[..], look_up)?;
        }
        self.answer(&mut asked, requests, &mut answers)?;
        let (next, blocks) = (&self.hops[hop], self.blocks);
        let mut rests: Vec<_> = answers.iter().map(|list| list.iter()).collect();
        for list in lists {
            for key in list.as_mut() {
                let answer = rests[next[blocks.owner(*key).index()].index()].next();
                *key = answer.copied().unwrap_or(u64::MAX);
            }
        }
        self.recycle(answers);
        self.recycle(asked);
        Ok(())
    }

    /// Takes `items` one hop, and returns the number of messages that this took.
    fn forward<const WORDS: usize>(
        &mut self,
        hop: usize,
        mut items: impl Iterator<Item = [u64; WORDS]>,
        mut deliver: impl FnMut(Rank, &[u64]),
    ) -> Result<usize, Error> {
        let Self { lane, buffers, rank, blocks, .. } = self;
        let (rank, blocks, alone) = (*rank, *blocks, [*rank]);
        let next = self.hops.get(hop).map_or(&alone[..], Vec::as_slice);
        let full = [self.aggregate * WORDS, KEPT_BATCH * WORDS];
        lane.open(full[0])?;
        let mut flush = |to: Rank, buffer: &mut Vec<u64>| {
            if to != rank {
                return lane.send(to, buffer, &mut deliver);
            }
            deliver(rank, buffer);
            buffer.clear();
            Ok(())
        };
        items.try_for_each(|item| {
            let to = next[blocks.owner(item[0]).index()];
            let buffer = &mut buffers[to.index()];
            buffer.extend_from_slice(&item);
            match buffer.len() == full[usize::from(to == rank)] {
                true => flush(to, buffer),
                false => Ok(()),
            }
        })?;
        for to in from_next(rank, blocks.ranks()) {
            if !buffers[to.index()].is_empty() {
                flush(to, &mut buffers[to.index()])?;
            }
        }
        lane.close(None, &mut deliver)
    }

    /// Returns each list of `values` to its rank, and collects the answers to this rank's `requests`.
    fn answer(
        &mut self,
        values: &mut Lists,
        requests: usize,
        answers: &mut Lists,
    ) -> Result<(), Error> {
        std::mem::swap(&mut values[self.rank.index()], &mut answers[self.rank.index()]);
        let mut deliver =
            |from: Rank, words: &[u64]| answers[from.index()].extend_from_slice(words);
        let ranks = from_next(self.rank, self.blocks.ranks());
        let mut rests: Vec<_> = ranks.map(|to| (to, &values[to.index()][..])).collect();
        let message = &mut self.buffers[self.rank.index()];
        self.lane.open(self.aggregate)?;
        loop {
            rests.retain(|(_, rest)| !rest.is_empty());
            if rests.is_empty() {
                return self.lane.close(Some(requests), &mut deliver).map(drop);
            }
            for (to, rest) in &mut rests {
                let (first, later) = rest.split_at(rest.len().min(self.aggregate));
                *rest = later;
                message.extend_from_slice(first);
                self.lane.send(*to, message, &mut deliver)?;
            }
        }
    }

    fn lists(&mut self) -> Lists {
        self.spare.pop().unwrap_or_else(|| vec![Vec::new(); self.buffers.len()])
    }

    fn recycle(&mut self, mut lists: Lists) {
        lists.iter_mut().for_each(Vec::clear);
        self.spare.push(lists);
    }
}

/// All ranks, from the one after `rank`, so that they do not all send to the same one first.
fn from_next(rank: Rank, ranks: u32) -> impl Iterator<Item = Rank> {
    (rank.0 + 1..ranks).chain(0..=rank.0).map(Rank)
}
