//! Picks the pairs of a ping-pong, the rings, and the teams of an all-to-all.

use super::{Among, CollectiveError, Distance, Kind, Pairing};
use crate::layout::Layout;
use crate::levels::Level;
use crate::teams::Teams;
use crate::units::Rank;

type Lists = Vec<Vec<Rank>>;

/// The teams that `kind` works in: none if it involves all ranks alike, and for a halo those of each axis.
pub(super) fn partners(kind: Kind, layout: &Layout) -> Result<Vec<Teams>, CollectiveError> {
    let (ranks, all) = (layout.ranks(), layout.ranks_by_slot());
    let teams = match kind {
        Kind::Alltoall(Among::Everyone) => return Ok(vec![Teams::everyone(ranks)]),
        Kind::Alltoall(Among::Within(level)) => layout.split(all, level),
        Kind::Alltoall(Among::Lanes(count)) => {
            first(lanes(&layout.split(all, Level::Node)), count, "lanes")?
        }
        Kind::PingPong { pairing, .. } => pairs(pairing, layout)?,
        Kind::Ring(pairing) => rings(pairing, layout)?,
        Kind::Halo { dims, .. } => return Ok((0..3).map(|axis| along(dims, axis)).collect()),
        _ => return Ok(Vec::new()),
    };
    Ok(vec![Teams::new(ranks, teams)])
}

/// The rings along one axis of a grid whose last index runs fastest.
fn along(dims: [u32; 3], axis: usize) -> Teams {
    let (ranks, stride) = (dims.iter().product(), dims[axis + 1..].iter().product::<u32>());
    let starts = (0..ranks).filter(|rank| (rank / stride).is_multiple_of(dims[axis]));
    Teams::new(
        ranks,
        starts.map(|start| (0..dims[axis]).map(move |step| Rank(start + step * stride))),
    )
}

/// The first ranks of all `parts`, the second ranks, and so on.
fn lanes(parts: &[Vec<Rank>]) -> Lists {
    let mut lanes = vec![Vec::new(); parts.iter().map(Vec::len).max().unwrap_or(0)];
    for part in parts {
        lanes.iter_mut().zip(part).for_each(|(lane, &rank)| lane.push(rank));
    }
    lanes
}

fn first(mut teams: Lists, wanted: u32, what: &'static str) -> Result<Lists, CollectiveError> {
    if wanted == 0 {
        return Err(CollectiveError::Zero(what));
    }
    if wanted as usize > teams.len() {
        return Err(CollectiveError::TooMany { what, wanted, most: teams.len() });
    }
    teams.truncate(wanted as usize);
    Ok(teams)
}

impl Distance {
    /// The part that partners share, and the one in which they differ if they can.
    fn levels(self) -> (Option<Level>, Option<Level>) {
        match self {
            Self::SameNuma => (Some(Level::Numa), None),
            Self::SameSocket => (Some(Level::Socket), None),
            Self::SameNode => (Some(Level::Node), Some(Level::Socket)),
            Self::OffNode => (None, Some(Level::Node)),
            Self::OtherSwitch => (None, Some(Level::Switch)),
            Self::OtherGroup => (None, Some(Level::Group)),
        }
    }

    fn nobody(self) -> CollectiveError {
        CollectiveError::NobodyThatFar(match self {
            Self::SameNuma => "in one NUMA domain",
            Self::SameSocket => "in one socket",
            Self::SameNode => "in one node",
            Self::OffNode => "on different nodes",
            Self::OtherSwitch => "under different switches",
            Self::OtherGroup => "in different groups of switches",
        })
    }

    /// Each stretch of the machine in which partners are sought, as the parts that they are taken from.
    fn arenas(self, layout: &Layout) -> Result<Vec<Lists>, CollectiveError> {
        let (all, (shared, apart)) = (layout.ranks_by_slot(), self.levels());
        let wholes = shared.map_or_else(|| vec![all.to_vec()], |level| layout.split(all, level));
        let parts = |whole: Vec<Rank>| match apart {
            Some(level) => layout.split(&whole, level),
            None => vec![whole],
        };
        let arenas = wholes.into_iter().filter(|whole| whole.len() > 1).map(parts);
        let arenas: Vec<_> = arenas.filter(|parts| shared.is_some() || parts.len() > 1).collect();
        if arenas.is_empty() { Err(self.nobody()) } else { Ok(arenas) }
    }
}

impl Pairing {
    /// `ranks` in the order in which they are taken.
    fn in_turn(self, ranks: Vec<Rank>, layout: &Layout) -> Vec<Rank> {
        self.spread_over.map(|level| lanes(&layout.split(&ranks, level)).concat()).unwrap_or(ranks)
    }

    /// The lanes through `parts` that have more than one rank.
    fn across(self, parts: Lists, layout: &Layout) -> Lists {
        let parts: Lists = parts.into_iter().map(|part| self.in_turn(part, layout)).collect();
        lanes(&parts).into_iter().filter(|lane| lane.len() > 1).collect()
    }
}

fn pairs(pairing: Pairing, layout: &Layout) -> Result<Lists, CollectiveError> {
    let mut sides = match pairing.locality {
        None => vec![(0..layout.ranks()).map(Rank).collect()],
        Some(distance) => distance.arenas(layout)?.swap_remove(0),
    };
    if let [whole] = &mut sides[..] {
        let upper = whole.split_off(whole.len().div_ceil(2));
        sides.push(upper);
    }
    sides.truncate(2);
    first(pairing.across(sides, layout), pairing.pairs.unwrap_or(1), "pairs")
}

fn rings(pairing: Pairing, layout: &Layout) -> Result<Lists, CollectiveError> {
    let arenas = match pairing.locality {
        None => vec![vec![(0..layout.ranks()).map(Rank).collect()]],
        Some(distance) => distance.arenas(layout)?,
    };
    let mut rings = Vec::new();
    for parts in arenas {
        let (all, usual) = match &parts[..] {
            [whole] => {
                let whole = pairing.in_turn(whole.clone(), layout);
                let count = (pairing.pairs.unwrap_or(1) as usize).min(whole.len() / 2).max(1);
                (lanes(&whole.chunks(count).map(Vec::from).collect::<Vec<_>>()), 1)
            }
            _ => {
                let all = pairing.across(parts, layout);
                let count = all.len() as u32;
                (all, count)
            }
        };
        rings.extend(first(all, pairing.pairs.unwrap_or(usual), "rings")?);
    }
    Ok(rings)
}
