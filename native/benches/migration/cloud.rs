//! IPPL's particles of 80 bytes, in unit boxes that lie in a row along x.

use anyhow::{Result, ensure};
use halocast_native::mpi::{Communicator, Reduction};
use halocast_native::particles::Column;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub struct Cloud {
    pub positions: Vec<[f64; 3]>,
    pub charges: Vec<[f64; 1]>,
    pub velocities: Vec<[f64; 3]>,
    pub fields: Vec<[f64; 3]>,
    /// The lower face of this rank's box along x.
    pub left: f64,
    random: ChaCha8Rng,
    /// The step along x of each particle, in boxes.
    steps: Vec<i8>,
}

impl Cloud {
    pub fn new(world: &Communicator<'_>, count: usize) -> Self {
        let (rank, left) = (world.rank().index(), f64::from(world.rank().0));
        let mut random = ChaCha8Rng::seed_from_u64(rank as u64);
        let numbers = || (rank * count..(rank + 1) * count).map(|number| number as f64);
        let mut within = || random.random_range(0.001..0.999);
        Self {
            positions: (0..count).map(|_| [left + within(), within(), within()]).collect(),
            charges: numbers().map(|number| [number]).collect(),
            velocities: numbers().map(|number| [-number; 3]).collect(),
            fields: numbers().map(|number| [2.0 * number; 3]).collect(),
            steps: Vec::new(),
            left,
            random,
        }
    }

    pub fn columns(&mut self) -> [&mut dyn Column; 4] {
        [&mut self.positions, &mut self.charges, &mut self.velocities, &mut self.fields]
    }

    /// Moves `leavers` particles, drawn anew each time, by one box either way. Like a real push, it
    /// goes through all positions, so that the caches do not favour those that leave.
    pub fn push(&mut self, leavers: usize) {
        self.steps.clear();
        self.steps.resize(self.positions.len(), 0);
        let mut chosen = 0;
        while chosen < leavers.min(self.steps.len()) {
            let step = &mut self.steps[self.random.random_range(0..self.positions.len())];
            chosen += usize::from(*step == 0);
            *step = if self.random.random() { 1 } else { -1 };
        }
        self.positions.iter_mut().zip(&self.steps).for_each(|(at, &step)| at[0] += f64::from(step));
    }

    /// Checks that all particles are there, in their boxes and in one piece.
    pub fn check(&self, world: &Communicator<'_>, count: usize) -> Result<()> {
        let is_sound = |index: usize| {
            let [number] = self.charges[index];
            (self.left..self.left + 1.0).contains(&self.positions[index][0])
                && (self.velocities[index], self.fields[index]) == ([-number; 3], [2.0 * number; 3])
        };
        let own: u64 = self.charges.iter().map(|&[number]| number as u64 + 1).sum();
        let ([sum], all) =
            (world.reduce(Reduction::Sum, [own])?, count as u64 * u64::from(world.size()));
        ensure!(
            sum == all * (all + 1) / 2 && (0..self.positions.len()).all(is_sound),
            "a contender's result is wrong"
        );
        Ok(())
    }
}
