//! Exchanges that load the links as streams of items do, with as few pairs of ranks as that takes.

use std::sync::Arc;

use super::census::Spread;
use crate::layout::Layout;
use crate::phase::{Buffer, Move, Phase, Place, Rhythm, Transfer};
use crate::plan::{Carrier, Memory, Pieces, Stage};
use crate::table::{MessageTable, Volume};
use crate::teams::Teams;
use crate::units::{Bytes, Node, Rank};

/// With more pairs of ranks within nodes than this, those are costed apart from the pairs between nodes.
const PAIRS_WITHIN_NODES: u64 = 1_000_000;

/// The ranks of a node that stand for all between nodes. They load 1, 2, 3, 4, 6 or 8 NICs evenly.
const RANKS_ACROSS_NODES: u32 = 24;

fn pairs(team: &[Rank]) -> u64 {
    team.len() as u64 * (team.len() as u64).saturating_sub(1)
}

fn part(volume: Volume, some: u64, all: u64) -> Volume {
    let of = |whole: u64| (u128::from(whole) * u128::from(some) / u128::from(all.max(1))) as u64;
    Volume { messages: of(volume.messages), bytes: Bytes(of(volume.bytes.0)) }
}

fn carrier(Volume { messages, bytes }: Volume, listed: Bytes) -> Carrier {
    Carrier { pieces: Some(Pieces { messages, bytes, listed }), ..Carrier::plain(Memory::Host) }
}

/// The stages that put `volume` on the links.
pub(super) fn stages(spread: Spread, volume: Volume, layout: &Layout) -> Vec<Stage> {
    if volume.bytes == Bytes(0) {
        return Vec::new();
    }
    let (ranks, fullest) = (layout.ranks(), layout.fullest_node());
    let nodes = || (0..layout.nodes()).map(|node| layout.ranks_on(Node(node)));
    let within: u64 = nodes().map(pairs).sum();
    let (teams, volume) = match spread {
        Spread::Listed(list) => {
            let table = Arc::new(MessageTable::from_messages(ranks, list));
            return vec![Stage::Exchange { hop: 0, table, carrier: carrier(volume, volume.bytes) }];
        }
        Spread::Everyone if within > PAIRS_WITHIN_NODES => {
            let all = pairs(layout.ranks_by_slot());
            let parts = [(Spread::WithinNodes, within), (Spread::AcrossNodes, all - within)];
            let apart = |(spread, some)| stages(spread, part(volume, some, all), layout);
            return parts.into_iter().flat_map(apart).collect();
        }
        Spread::Everyone => (Teams::everyone(ranks), volume),
        // Nodes share none of these links, so the fullest stands for all.
        Spread::WithinNodes => {
            let own = nodes().find(|own| own.len() == fullest as usize).unwrap_or_default();
            (Teams::new(ranks, [own.iter().copied()]), part(volume, pairs(own), within))
        }
        Spread::AcrossNodes => {
            let count = fullest.min(RANKS_ACROSS_NODES);
            let places = (0..count).map(|index| (index * fullest).div_ceil(count) as usize);
            let at = |place: usize| nodes().filter_map(move |own| own.get(place).copied());
            (Teams::new(ranks, places.map(at)), volume)
        }
    };
    let pairs: u64 = teams.iter().map(pairs).sum();
    if pairs == 0 || volume.bytes == Bytes(0) {
        return Vec::new();
    }
    let each = Bytes(volume.bytes.0.div_ceil(pairs));
    let phase = Arc::new(EvenFlow { teams, each, pairs });
    vec![Stage::Rounds { phase, carrier: carrier(volume, each * pairs) }]
}

/// The same bytes from each member of a team to each other. Only the simulator reads it.
#[derive(Debug)]
struct EvenFlow {
    teams: Teams,
    each: Bytes,
    pairs: u64,
}

impl Phase for EvenFlow {
    fn rounds(&self) -> u32 {
        1
    }

    fn rhythm(&self) -> Rhythm<'_> {
        Rhythm::Dense { teams: &self.teams, bytes: self.each }
    }

    fn volume(&self) -> Volume {
        Volume { messages: self.pairs, bytes: self.each * self.pairs }
    }

    fn for_each_send(&self, _round: u32, rank: Rank, visit: &mut dyn FnMut(Transfer)) {
        let at = Place { buffer: Buffer::Scratch, offset: Bytes(0) };
        let members = self.teams.seat(rank).map(|seat| seat.members).unwrap_or_default();
        for &peer in members.iter().filter(|&&peer| peer != rank) {
            visit(Transfer { peer, at, bytes: self.each });
        }
    }

    fn for_each_receive(&self, round: u32, rank: Rank, visit: &mut dyn FnMut(Transfer)) {
        self.for_each_send(round, rank, visit);
    }

    fn for_each_move(&self, _round: u32, _rank: Rank, _visit: &mut dyn FnMut(Move<'_>)) {}
}
