//! Runs a schedule on data in one process, and holds its phases to their contract.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Schedule;
use crate::phase::{Buffer, Phase, Place, Rhythm, Transfer, listed_volume};
use crate::units::{Bytes, Rank};

/// One number for each item. What was never written is `None`.
pub type Values = Vec<Option<u64>>;

/// A way in which a schedule breaks its contract.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("phase {phase}, round {round}, rank {rank}: {what}")]
pub struct Breach {
    phase: usize,
    round: u32,
    rank: Rank,
    what: &'static str,
}

type Checked<T> = Result<T, (Rank, &'static str)>;

struct Arrays {
    item: u64,
    /// `Input`, `Output` and `Scratch` of each rank.
    of_rank: Vec<[Values; 3]>,
}

/// Each rank's `Output` after `schedule`, if item `i` of its contribution is `value(rank, i)`. Sums wrap.
pub fn run(schedule: &Schedule, value: impl Fn(Rank, u64) -> u64) -> Result<Vec<Values>, Breach> {
    let item = schedule.collective.item.0;
    let filled = |rank| {
        let mut arrays = [Buffer::Input, Buffer::Output, Buffer::Scratch]
            .map(|buffer| vec![None; (schedule.size(rank, buffer).0 / item) as usize]);
        let (Place { buffer, offset }, bytes) = schedule.contribution(rank);
        for index in 0..bytes.0 / item {
            arrays[buffer as usize][(offset.0 / item + index) as usize] = Some(value(rank, index));
        }
        arrays
    };
    let mut arrays =
        Arrays { item, of_rank: (0..schedule.ranks()).map(Rank).map(filled).collect() };
    for (number, phase) in schedule.phases.iter().enumerate() {
        let breach = |round, (rank, what)| Breach { phase: number, round, rank, what };
        if phase.volume() != listed_volume(&**phase, schedule.ranks()) {
            return Err(breach(0, (Rank(0), "the volume is not that of the messages")));
        }
        for round in 0..phase.rounds() {
            arrays.exchange(&**phase, round).map_err(|fault| breach(round, fault))?;
            arrays.make_moves(&**phase, round).map_err(|fault| breach(round, fault))?;
        }
    }
    Ok(arrays.of_rank.into_iter().map(|[_, output, _]| output).collect())
}

fn overlap(one: (Place, Bytes), other: (Place, Bytes)) -> bool {
    let ((one, size), (other, other_size)) = (one, other);
    one.buffer == other.buffer
        && one.offset.max(other.offset) < (one.offset + size).min(other.offset + other_size)
}

fn sends(phase: &dyn Phase, round: u32, rank: Rank) -> Vec<Transfer> {
    let mut sends = Vec::new();
    phase.for_each_send(round, rank, &mut |send| sends.push(send));
    sends
}

fn keeps_rhythm(phase: &dyn Phase, rank: Rank, sent: &[Transfer]) -> bool {
    let peers = |sent: &[Transfer]| {
        let mut peers: Vec<_> = sent.iter().map(|send| send.peer).collect();
        peers.sort_unstable();
        peers
    };
    match phase.rhythm() {
        Rhythm::Local => sent.is_empty(),
        Rhythm::Steady => peers(sent) == peers(&sends(phase, 0, rank)),
        Rhythm::Dense { teams, .. } => {
            let team = teams.seat(rank).map_or(&[][..], |seat| seat.members);
            let mut others: Vec<_> = team.iter().copied().filter(|&peer| peer != rank).collect();
            others.sort_unstable();
            phase.rounds() == 1 && peers(sent) == others
        }
        Rhythm::Distinct | Rhythm::Shifting => true,
    }
}

impl Arrays {
    fn range(&self, rank: Rank, at: Place, bytes: Bytes) -> Checked<Range<usize>> {
        let range =
            (at.offset.0 / self.item) as usize..((at.offset + bytes).0 / self.item) as usize;
        match () {
            _ if bytes == Bytes(0) => Ok(0..0),
            _ if !at.offset.0.is_multiple_of(self.item) || !bytes.0.is_multiple_of(self.item) => {
                Err((rank, "an item is split"))
            }
            _ if range.end > self.of_rank[rank.index()][at.buffer as usize].len() => {
                Err((rank, "a place is outside its array"))
            }
            _ => Ok(range),
        }
    }

    fn read(&self, rank: Rank, at: Place, bytes: Bytes) -> Checked<Vec<u64>> {
        let values =
            &self.of_rank[rank.index()][at.buffer as usize][self.range(rank, at, bytes)?];
        values.iter().copied().collect::<Option<_>>().ok_or((rank, "unwritten data is read"))
    }

    fn write(&mut self, rank: Rank, at: Place, values: Vec<u64>) -> Checked<()> {
        let range = self.range(rank, at, Bytes(values.len() as u64 * self.item))?;
        if at.buffer == Buffer::Input {
            return Err((rank, "the input is written"));
        }
        let targets = &mut self.of_rank[rank.index()][at.buffer as usize][range];
        targets.iter_mut().zip(values).for_each(|(target, value)| *target = Some(value));
        Ok(())
    }

    fn exchange(&mut self, phase: &dyn Phase, round: u32) -> Checked<()> {
        let ranks = (0..self.of_rank.len() as u32).map(Rank);
        let mut under_way: FxHashMap<_, VecDeque<_>> = FxHashMap::default();
        let sent: Vec<_> = ranks.clone().map(|rank| sends(phase, round, rank)).collect();
        for (rank, sent) in ranks.clone().zip(&sent) {
            if sent.iter().any(|send| send.peer == rank) || !keeps_rhythm(phase, rank, sent) {
                return Err((rank, "the receivers are not those that the phase promises"));
            }
            for send in sent {
                let values = self.read(rank, send.at, send.bytes)?;
                under_way.entry((rank, send.peer)).or_default().push_back(values);
            }
        }
        for (rank, mut busy) in ranks.zip(sent) {
            let mut receives = Vec::new();
            phase.for_each_receive(round, rank, &mut |receive| receives.push(receive));
            for receive @ Transfer { peer, at, bytes } in receives {
                if busy.iter().any(|other| overlap((at, bytes), (other.at, other.bytes))) {
                    return Err((rank, "a receive overlaps another message"));
                }
                busy.push(receive);
                let message = under_way.get_mut(&(peer, rank)).and_then(VecDeque::pop_front);
                let message = message.filter(|values| values.len() as u64 * self.item == bytes.0);
                self.write(rank, at, message.ok_or((rank, "a receive has no send of its size"))?)?;
            }
        }
        let unreceived = under_way.iter().find(|(_, messages)| !messages.is_empty());
        unreceived.map_or(Ok(()), |(&(rank, _), _)| Err((rank, "a send has no receive")))
    }

    fn make_moves(&mut self, phase: &dyn Phase, round: u32) -> Checked<()> {
        for rank in (0..self.of_rank.len() as u32).map(Rank) {
            let mut blocks = Vec::new();
            phase.for_each_move(round, rank, &mut |one| {
                let block = |number| ((one.places)(number), one.block, one.reduces);
                blocks.extend((0..one.blocks).map(block));
            });
            for ((from, to), bytes, reduces) in blocks {
                if overlap((from, bytes), (to, bytes)) {
                    return Err((rank, "a move overlaps itself"));
                }
                let mut values = self.read(rank, from, bytes)?;
                if reduces {
                    let terms = values.iter_mut().zip(self.read(rank, to, bytes)?);
                    terms.for_each(|(value, term)| *value = value.wrapping_add(term));
                }
                self.write(rank, to, values)?;
            }
        }
        Ok(())
    }
}
