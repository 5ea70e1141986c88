//! Anneals a partition into small ranks, whose shapes recursive bisection leaves ragged.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::cells::Cell;

/// The owner of the cell that stands for every missing neighbour.
const NO_RANK: u32 = u32::MAX;

const SWEEPS: u32 = 80;

/// The first and last temperatures, in faces.
const HOT: f64 = 0.55;
const COLD: f64 = 0.1;

const MOST_RETURNS_TRIED: usize = 32;

struct Annealing {
    neighbours: Vec<[u32; 6]>,
    owners: Vec<u32>,
    members: Vec<Vec<u32>>,
    trade_sizes: bool,
    random: Xoshiro256PlusPlus,
}

/// Lowers the number of faces between `owners`, which count from 0 to `ranks`. Every rank keeps its
/// size, or with `trade_sizes` may take that of a neighbour.
pub(super) fn polish(cells: &[Cell], owners: &mut [u32], ranks: usize, trade_sizes: bool) {
    let mut members = vec![Vec::new(); ranks];
    owners.iter().zip(0..).for_each(|(&owner, cell)| members[owner as usize].push(cell));
    let mut annealing = Annealing {
        neighbours: cells
            .iter()
            .map(|cell| cell.neighbours.map(|neighbour| neighbour.min(cells.len() as u32)))
            .collect(),
        owners: [owners, &[NO_RANK][..]].concat(),
        members,
        trade_sizes,
        random: Xoshiro256PlusPlus::seed_from_u64(0),
    };
    let mut rise = 0;
    for sweep in 0..SWEEPS {
        let temperature = HOT + (COLD - HOT) * f64::from(sweep) / f64::from(SWEEPS);
        let odds = [1.0, 2.0, 3.0, 4.0]
            .map(|faces| ((-faces / temperature).exp() * f64::from(u32::MAX)) as u32);
        for cell in 0..cells.len() as u32 {
            rise += annealing.offer(cell, &odds);
        }
    }
    if rise < 0 {
        owners.copy_from_slice(&annealing.owners[..cells.len()]);
    }
}

impl Annealing {
    /// How many more faces are cut if `cell` goes from one rank to another.
    fn rise(&self, cell: u32, from: u32, to: u32) -> i32 {
        let owners =
            self.neighbours[cell as usize].map(|neighbour| self.owners[neighbour as usize]);
        owners.iter().map(|&owner| i32::from(owner == from) - i32::from(owner == to)).sum()
    }

    /// Offers `cell` to the rank behind one of its faces, which gives a cell back if sizes demand
    /// it. Returns the rise in cut faces. `odds` are those of accepting a rise of 1, 2, ...
    fn offer(&mut self, cell: u32, odds: &[u32; 4]) -> i32 {
        let draw = self.random.next_u64();
        let (face, start) =
            ((((draw & 0xffff) * 6) >> 16) as usize, (draw >> 16 & 0xffff) as usize);
        let (from, to) = (
            self.owners[cell as usize],
            self.owners[self.neighbours[cell as usize][face] as usize],
        );
        if to == from || to == NO_RANK {
            return 0;
        }
        let allowed = odds.iter().filter(|&&odds| ((draw >> 32) as u32) < odds).count() as i32;
        let mut rise = self.rise(cell, from, to);
        // A swap that works has one half this good, and is found from that half.
        if 2 * rise > allowed {
            return 0;
        }
        self.owners[cell as usize] = to;
        let others = &self.members[to as usize];
        if !(self.trade_sizes
            && others.len() < self.members[from as usize].len()
            && rise <= allowed)
        {
            let (before, after) = others.split_at((start * others.len()) >> 16);
            let returns = after
                .iter()
                .chain(before)
                .take(MOST_RETURNS_TRIED)
                .map(|&other| (self.rise(other, to, from), other));
            match returns.min_by_key(|&(rise, _)| rise) {
                Some((back, other)) if rise + back <= allowed => {
                    rise += back;
                    self.transfer(other, to, from);
                }
                _ => {
                    self.owners[cell as usize] = from;
                    return 0;
                }
            }
        }
        self.transfer(cell, from, to);
        rise
    }

    fn transfer(&mut self, cell: u32, from: u32, to: u32) {
        self.owners[cell as usize] = to;
        self.members[from as usize].retain(|&member| member != cell);
        self.members[to as usize].push(cell);
    }
}
