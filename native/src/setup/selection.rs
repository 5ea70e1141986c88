//! Which copies of each point an operation reads, and which it writes.

use std::sync::Arc;

use halocast_plan::relay::Bundle;
use halocast_plan::units::Rank;
use rustc_hash::FxHashMap;

use super::rendezvous::Holder;
use super::{Topology, zeroed};
use crate::Error;
use crate::groups::Groups;

/// Some of the copies of each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Copies {
    All,
    Unflagged,
    /// The first unflagged entry on the point's owner.
    Owner,
    /// The point's place in its owner's compact vector.
    Compact,
}

/// Consecutive points of a halo that are also consecutive among the shared points of all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// The first one's group in [`Side::halo`].
    pub in_halo: usize,
    /// The first one's word in the vector of an allreduce.
    pub among_all: usize,
    /// Their number.
    pub points: usize,
}

/// The values that an operation reads, or those that it writes.
#[derive(Clone, Debug, Default)]
pub struct Side {
    /// The values in each field.
    pub length: usize,
    /// For each point that no other rank holds, in the same order on both sides. Where both sides
    /// have the same groups, they share this allocation.
    pub interior: Arc<Groups>,
    /// For each shared point that this rank contributes to, or receives, in the order of the words
    /// in the work array.
    pub halo: Groups,
    /// Where the halo lies in the vector of an allreduce.
    pub stretches: Vec<Stretch>,
}

/// Shared points with the same holders and, where it matters, the same owner.
struct Class<'a> {
    first_id: u64,
    holders: &'a [Holder],
    owner: Option<Rank>,
    /// `in_halo` counts the groups of [`Topology::halo`] here.
    stretches: Vec<Stretch>,
}

impl Class<'_> {
    fn ranks(&self, copies: Copies) -> Vec<Rank> {
        let has = |holder: &&Holder| match copies {
            Copies::All => true,
            Copies::Unflagged => !holder.flagged,
            Copies::Owner | Copies::Compact => Some(holder.rank) == self.owner,
        };
        let holders = self.holders.iter().filter(has);
        holders.map(|holder| holder.rank).collect()
    }
}

/// As in gslib, the unflagged holders take turns by id.
fn owner(id: u64, holders: &[Holder]) -> Option<Rank> {
    let mut unflagged = holders.iter().filter(|holder| !holder.flagged);
    let turn = id.checked_rem(unflagged.clone().count() as u64)?;
    unflagged.nth(turn as usize).map(|holder| holder.rank)
}

impl Topology {
    /// The first unflagged entry of each point that this rank owns, ascending.
    pub(crate) fn owned_entries(&self) -> &[u32] {
        self.owned.get_or_init(|| {
            let mut owned = Vec::new();
            self.for_each_unshared(|entries| owned.extend(self.unflagged(entries).next()));
            let shared = self.shared.runs.iter().flat_map(|run| {
                let holders = &self.shared.circles[run.circle];
                run.ids.clone().map(|id| owner(id, holders))
            });
            for (owner, entries) in shared.zip(self.halo.iter()) {
                if owner == Some(self.rank) {
                    owned.extend(self.unflagged(entries).next());
                }
            }
            owned.sort();
            owned
        })
    }

    fn unflagged(&self, entries: &[u32]) -> impl Iterator<Item = u32> {
        let entries = entries.iter().copied();
        entries.filter(|&entry| !self.flagged.contains(entry))
    }

    /// Visits the entries of each point that no other rank holds, even if there is only one.
    fn for_each_unshared(&self, mut visit: impl FnMut(&[u32])) {
        let mut not_single = self.ignored.clone();
        not_single.extend(self.interior.entries());
        not_single.extend(self.halo.entries());
        let mut groups = self.interior.iter().peekable();
        for entry in 0..self.entries as u32 {
            if !not_single.contains(entry) {
                visit(&[entry]);
            } else if let Some(group) = groups.next_if(|group| group[0] == entry) {
                visit(group);
            }
        }
    }

    /// The shared points by class, in the order of the classes' first ids.
    fn classes(&self, by_owner: bool) -> Vec<Class<'_>> {
        let (mut classes, mut class_of) = (Vec::new(), FxHashMap::default());
        let mut in_halo = 0;
        for run in &self.shared.runs {
            let holders = &self.shared.circles[run.circle][..];
            let points = match by_owner {
                true => 1,
                false => (run.ids.end - run.ids.start) as usize,
            };
            for id in run.ids.clone().step_by(points) {
                let owner = by_owner.then(|| owner(id, holders)).flatten();
                let class = *class_of.entry((run.circle, owner)).or_insert_with(|| {
                    classes.push(Class { first_id: id, holders, owner, stretches: Vec::new() });
                    classes.len() - 1
                });
                classes[class].stretches.push(Stretch {
                    in_halo,
                    among_all: (run.among_all + (id - run.ids.start)) as usize,
                    points,
                });
                in_halo += points;
            }
        }
        classes
    }

    /// The sources and the targets of an operation, and the bundles that this rank sends off.
    pub(crate) fn select(&self, copies: [Copies; 2]) -> Result<([Side; 2], Vec<Bundle>), Error> {
        let in_place = !copies.contains(&Copies::Compact);
        let mut compact_place = zeroed::<u32>(if in_place { 0 } else { self.entries })?;
        if !in_place {
            for (place, &entry) in (0..).zip(self.owned_entries()) {
                compact_place[entry as usize] = place;
            }
        }
        let push = |groups: &mut Groups, copies, entries: &[u32]| {
            let first = self.unflagged(entries).take(1);
            match copies {
                Copies::All => groups.push(entries.iter().copied()),
                Copies::Unflagged => groups.push(self.unflagged(entries)),
                Copies::Owner => groups.push(first),
                Copies::Compact => groups.push(first.map(|entry| compact_place[entry as usize])),
            }
        };

        let interior = if copies == [Copies::All; 2] {
            [self.interior.clone(), self.interior.clone()]
        } else {
            let [mut sources, mut targets] = [Groups::default(), Groups::default()];
            self.for_each_unshared(|entries| {
                let any_unflagged = self.unflagged(entries).next().is_some();
                let written = any_unflagged || copies[1] == Copies::All;
                let unchanged = in_place && any_unflagged && entries.len() == 1;
                if written && !unchanged {
                    push(&mut sources, copies[0], entries);
                    push(&mut targets, copies[1], entries);
                }
            });
            [sources, targets].map(Arc::new)
        };
        let mut sides = interior.map(|interior| Side { interior, ..Side::default() });
        for (side, copies) in sides.iter_mut().zip(copies) {
            side.length = match copies {
                Copies::Compact => self.owned_entries().len(),
                _ => self.entries,
            };
        }

        let mut bundles = Vec::new();
        for class in self.classes(!in_place || copies.contains(&Copies::Owner)) {
            let mut ranks = copies.map(|copies| class.ranks(copies));
            if ranks[1].is_empty() {
                continue;
            }
            // Where no copy contributes, one rank's empty group supplies the identity.
            if ranks[0].is_empty() {
                ranks[0].push(class.holders[0].rank);
            }
            for ((side, copies), ranks) in sides.iter_mut().zip(copies).zip(&ranks) {
                if !ranks.contains(&self.rank) {
                    continue;
                }
                for stretch in &class.stretches {
                    side.stretches.push(Stretch { in_halo: side.halo.len(), ..*stretch });
                    for group in stretch.in_halo..stretch.in_halo + stretch.points {
                        push(&mut side.halo, copies, self.halo.get(group));
                    }
                }
            }
            let [origins, destinations] = ranks;
            if origins.contains(&self.rank) {
                bundles.push(Bundle {
                    key: class.first_id,
                    words: class.stretches.iter().map(|stretch| stretch.points).sum(),
                    destinations,
                });
            }
        }
        Ok((sides, bundles))
    }
}
