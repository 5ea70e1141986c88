//! The passes over particles on the host.
//!
//! One pass reads the positions. It only asks whether each is still in this rank's box, with vector
//! instructions. The few that are not get wrapped and located at once, and their other attributes are
//! prefetched, so that those cache misses overlap with the rest of the pass.

mod items;
mod lanes;
mod scan;

use std::rc::Rc;

use halocast_plan::choices::ValueType;
use halocast_plan::units::Rank;

use super::{Format, Locator, MigrationError, Moved, Passes, Real, Tally};
use crate::Error;
use crate::kernels::with_best_instructions;
use crate::mpi::courier::Region;
use items::{Table, copy_each};
use scan::{BLOCK, CHUNK, Positions, Scan};

/// Leavers are copied when this many have been prefetched.
const BATCH: usize = 32;

/// What the host remembers of the particles that it last located.
pub(crate) struct Sorter {
    /// That of the caller's arrays. A pass borrows it beside the lists that it writes.
    format: Rc<Format>,
    records_format: Format,
    /// Where the leavers are in the caller's arrays. They ascend from one [`BLOCK`] to the next.
    holes: Vec<u32>,
    /// Their records, in that order. Its length only grows.
    records: Vec<u8>,
    /// Of the leavers, or of the records in the inbox.
    destinations: Vec<Rank>,
    /// A number for each rank, which is zero between passes.
    counters: Vec<u32>,
    /// The particles that fill the holes for which nothing came.
    last_stayers: Vec<u32>,
}

/// Calls a generic method with the format's type and number of coordinates.
macro_rules! for_positions {
    ($format:expr, $sorter:ident.$method:ident($($argument:expr),*)) => {
        match ($format.precision(), $format.coordinates().len()) {
            (ValueType::F64, 3) => $sorter.$method::<f64, 3>($($argument),*),
            (ValueType::F64, _) => $sorter.$method::<f64, 2>($($argument),*),
            (ValueType::F32, 3) => $sorter.$method::<f32, 3>($($argument),*),
            (ValueType::F32, _) => $sorter.$method::<f32, 2>($($argument),*),
        }
    };
}

impl Sorter {
    pub(crate) fn new(format: &Format, ranks: u32) -> Self {
        Self {
            format: Rc::new(format.clone()),
            records_format: format.of_records(),
            holes: Vec::new(),
            records: Vec::new(),
            destinations: Vec::new(),
            counters: vec![0; ranks as usize],
            last_stayers: Vec::new(),
        }
    }

    /// Wraps the first `count` positions, copies the particles that leave, and tallies them.
    pub(super) fn locate(
        &mut self,
        locator: &Locator,
        (count, arrays): (usize, &mut [&mut [u8]]),
        tally: &mut Tally,
    ) -> Result<(), MigrationError> {
        let format = self.format.clone();
        let table = Table::new(&format, count, arrays);
        self.holes.clear();
        self.destinations.clear();
        for_positions!(format, self.find_leavers(&table, locator))?;
        self.count_destinations(tally);
        Ok(())
    }

    fn find_leavers<T: Real, const D: usize>(
        &mut self,
        table: &Table<'_>,
        locator: &Locator,
    ) -> Result<(), MigrationError> {
        let positions = Positions::<T, D>::of(table);
        let scan = Scan::new(positions, &locator.faces);
        let (mut suspects, mut owners, mut copied) = ([0; _], [Rank(0); CHUNK], 0);
        for first in (0..table.count).step_by(CHUNK) {
            // SAFETY: the table is borrowed, and the scan finds only its particles.
            let leavers = unsafe {
                let suspects = scan.outside(first, &mut suspects);
                if suspects.is_empty() {
                    continue;
                }
                with_best_instructions(
                    #[inline(always)]
                    || sift(table, positions, locator, suspects, &mut owners),
                )?
            };
            let prefetched = self.holes.len();
            self.holes.extend_from_slice(&suspects[..leavers]);
            self.destinations.extend_from_slice(&owners[..leavers]);
            if prefetched - copied >= BATCH {
                self.copy_leavers(table, copied, prefetched);
                copied = prefetched;
            }
        }
        self.copy_leavers(table, copied, self.holes.len());
        Ok(())
    }

    fn copy_leavers(&mut self, table: &Table<'_>, first: usize, end: usize) {
        let record = table.format.particle_bytes();
        if self.records.len() < end * record {
            self.records.resize(end * record, 0);
        }
        // SAFETY: the holes are particles of the table.
        unsafe {
            table.gather(&self.holes[first..end], &mut self.records[first * record..end * record])
        };
    }

    fn count_destinations(&mut self, tally: &mut Tally) {
        tally.clear();
        for &to in &self.destinations {
            let counter = &mut self.counters[to.index()];
            if *counter == 0 {
                tally.push((to, 0));
            }
            *counter += 1;
        }
        tally
            .iter_mut()
            .for_each(|(to, count)| *count = std::mem::take(&mut self.counters[to.index()]));
    }

    fn find_owners<T: Real, const D: usize>(&mut self, records: &mut [u8], locator: &Locator) {
        let (count, arrays) =
            (records.len() / self.records_format.particle_bytes(), &mut [records]);
        let positions = Positions::<T, D>::of(&Table::new(&self.records_format, count, arrays));
        // SAFETY: the table has these particles.
        let owner = |index| locator.owner(&unsafe { positions.read(index) });
        self.destinations.clear();
        self.destinations.extend((0..count).map(owner));
    }

    /// Fills the holes with the `arrivals`, and then with the last particles.
    pub(super) fn unpack(&mut self, moved: Moved, arrivals: &[u8], arrays: &mut [&mut [u8]]) {
        let (before, after) = (moved.before() as u32, moved.count as u32);
        let table = Table::new(&self.format, before.max(after) as usize, arrays);
        let holes = &mut self.holes;
        assert!(holes.len() == moved.left, "a migration is finished before the next is located");
        let unsure = holes.partition_point(|&hole| hole < after - after % BLOCK as u32);
        holes[unsure..].sort_unstable();
        let (to_fill, cut_off) = holes.split_at(holes.partition_point(|&hole| hole < after));
        let (mut cut_off, to_fill) = (cut_off.iter().peekable(), to_fill.len());
        self.last_stayers.clear();
        self.last_stayers
            .extend((after..before).filter(|last| cut_off.next_if_eq(&last).is_none()));
        holes.truncate(to_fill);
        holes.extend(before..after);
        let (for_arrivals, for_stayers) = holes.split_at(moved.arrived);
        // SAFETY: all these are below the larger count, and no stayer is in a hole.
        unsafe {
            table.scatter(arrivals, for_arrivals);
            table.shift(&self.last_stayers, for_stayers);
        }
    }
}

/// Wraps and locates the `suspects`. Moves those that leave to the front, and returns their number.
///
/// # Safety
/// They are particles of the table.
#[inline(always)]
unsafe fn sift<T: Real, const D: usize>(
    table: &Table<'_>,
    positions: Positions<T, D>,
    locator: &Locator,
    suspects: &mut [u32],
    owners: &mut [Rank; CHUNK],
) -> Result<usize, MigrationError> {
    let (faces, mut leavers) = (&locator.faces[..D], 0);
    for suspect in 0..suspects.len() {
        let particle = suspects[suspect] as usize;
        // SAFETY: the caller vouches for the particle.
        let mut position = unsafe { positions.read(particle) };
        for (axis, faces) in faces.iter().enumerate() {
            let (mut image, is_right) = faces.wrap_once::<T>(position[axis]);
            if !is_right {
                let coordinate = position[axis];
                image = faces
                    .wrap(coordinate)
                    .ok_or_else(|| MigrationError::astray(particle, axis, coordinate))?;
            }
            // SAFETY: as above.
            unsafe { positions.write(particle, axis, image) };
            position[axis] = image.into();
        }
        let owner = locator.owner(&position);
        if owner != locator.rank {
            table.prefetch(particle);
            (suspects[leavers], owners[leavers]) = (particle as u32, owner);
            leavers += 1;
        }
    }
    Ok(leavers)
}

impl Passes for Sorter {
    fn locate_held(
        &mut self,
        locator: &Locator,
        held: Region<'_>,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        for_positions!(self.records_format, self.find_owners(held.on_host(), locator));
        self.count_destinations(tally);
        Ok(())
    }

    fn pack(&mut self, hop: usize, firsts: &Tally, boxes: [Region<'_>; 2]) -> Result<(), Error> {
        let [outbox, inbox] = boxes.map(Region::on_host);
        let (record, count) = (self.records_format.particle_bytes(), self.destinations.len());
        let from =
            if hop == 0 { &self.records[..count * record] } else { &inbox[..count * record] };
        firsts.iter().for_each(|&(to, first)| self.counters[to.index()] = first);
        let place = |(index, to): (usize, &Rank)| {
            let next = &mut self.counters[to.index()];
            *next += 1;
            let to = outbox[(*next as usize - 1) * record..][..record].as_mut_ptr();
            (from.as_ptr().wrapping_add(index * record), to)
        };
        // SAFETY: each record lies in its slice.
        unsafe { copy_each(record, self.destinations.iter().enumerate().map(place)) };
        firsts.iter().for_each(|&(to, _)| self.counters[to.index()] = 0);
        Ok(())
    }
}
