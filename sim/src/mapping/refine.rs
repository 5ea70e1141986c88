//! Improves a division of the tasks, block by block: first everywhere, then around the busiest parts.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::block::{Block, Recipe};
use super::tasks::Tasks;

/// The limits of a block of the first pass. Larger ones gain more, until they outgrow the cache.
const BLOCK_PARTS: usize = 128;
const BLOCK_TASKS: usize = 8192;

/// The first pass presses down the loads above this many times the mean.
const GOAL_OVER_MEAN: f64 = 1.25;

/// Each later round presses down those near the highest, in one block for every `PARTS_PER_BLOCK`.
const ROUNDS: u64 = 12;
const GOAL_OVER_BUSIEST: f64 = 0.92;
const PARTS_PER_BLOCK: usize = 64;
const NEIGHBOURS: usize = 11;

/// The tasks of each part, and the reverse.
pub(super) struct Division<'a> {
    pub(super) tasks: &'a Tasks,
    pub(super) members: Vec<Vec<u32>>,
    /// Each task's part, and its index among that part's tasks.
    pub(super) seats: Vec<[u32; 2]>,
    /// The bytes between each part and the others.
    pub(super) loads: Vec<f64>,
}

impl<'a> Division<'a> {
    pub(super) fn new(tasks: &'a Tasks, members: Vec<Vec<u32>>) -> Self {
        let seats = vec![[0; 2]; tasks.len()];
        let mut division = Self { tasks, members, seats, loads: Vec::new() };
        (0..division.members.len() as u32).for_each(|part| division.seat(part));
        let parts: Vec<u32> = division.seats.iter().map(|seat| seat[0]).collect();
        division.loads = tasks.loads(&parts, division.members.len());
        division
    }

    fn seat(&mut self, part: u32) {
        for (index, &task) in (0..).zip(&self.members[part as usize]) {
            self.seats[task as usize] = [part, index];
        }
    }

    pub(super) fn busiest(&self) -> f64 {
        self.loads.iter().copied().fold(0.0, f64::max)
    }

    pub(super) fn total(&self) -> f64 {
        self.loads.iter().sum()
    }

    /// The same division, whose part `k` is the present `order[k]`.
    pub(super) fn reordered(mut self, order: &[u32]) -> Self {
        self.loads = order.iter().map(|&part| self.loads[part as usize]).collect();
        self.members =
            order.iter().map(|&part| std::mem::take(&mut self.members[part as usize])).collect();
        (0..order.len() as u32).for_each(|part| self.seat(part));
        self
    }

    pub(super) fn refine(&mut self, seed: u64) {
        let parts = self.members.len();
        if self.busiest() == 0.0 || parts == self.tasks.len() {
            return;
        }
        let most = (BLOCK_TASKS * parts / self.tasks.len()).clamp(2, BLOCK_PARTS);
        let all: Vec<u32> = (0..parts as u32).collect();
        let blocks: Vec<_> =
            all.chunks(parts.div_ceil(parts.div_ceil(most))).map(<[u32]>::to_vec).collect();
        let goal = (GOAL_OVER_MEAN * self.total() / parts as f64) as f32;
        self.anneal(&blocks, &Recipe { sweeps: 150, goal, penalty: 20.0 }, seed);
        for round in 1..=ROUNDS {
            let goal = GOAL_OVER_BUSIEST * self.busiest();
            let recipe = Recipe { sweeps: 80, goal: goal as f32, penalty: 80.0 };
            self.anneal(&self.around_busiest(goal), &recipe, seed.wrapping_add(round << 32));
        }
    }

    /// Anneals each block, and keeps what is better.
    fn anneal(&mut self, blocks: &[Vec<u32>], recipe: &Recipe, seed: u64) {
        let improve = |parts: &Vec<u32>| {
            let listed: Vec<_> =
                parts.iter().map(|&part| (part, &self.members[part as usize][..])).collect();
            let mut block = Block::new(self.tasks, &listed, &self.seats);
            let before = block.energy(recipe);
            block.anneal(recipe, seed.wrapping_add(parts[0].into()));
            block.restore_sizes(recipe);
            (block.energy(recipe) < before * (1.0 - 1e-4)).then_some((block.members, block.parts))
        };
        let results: Vec<_> = blocks.par_iter().with_max_len(1).map(improve).collect();
        for (numbers, result) in blocks.iter().zip(results) {
            let Some((members, parts)) = result else { continue };
            numbers.iter().for_each(|&part| self.members[part as usize].clear());
            for member in members {
                self.members[numbers[member.part as usize] as usize].push(member.task);
            }
            for (&number, part) in numbers.iter().zip(parts) {
                self.seat(number);
                self.loads[number as usize] = part.load.into();
            }
        }
    }

    /// The bytes between `part` and each other that it talks to.
    pub(super) fn neighbours(&self, part: u32) -> Vec<(u32, f64)> {
        let mut bytes: FxHashMap<u32, f64> = FxHashMap::default();
        for tie in self.members[part as usize].iter().flat_map(|&task| self.tasks.ties(task)) {
            let other = self.seats[tie.to as usize][0];
            if other != part {
                *bytes.entry(other).or_default() += f64::from(tie.bytes);
            }
        }
        let mut neighbours = Vec::from_iter(bytes);
        neighbours
            .sort_unstable_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0)));
        neighbours
    }

    /// Disjoint blocks, each of a part with a load above `goal` and of those that it talks to most.
    fn around_busiest(&self, goal: f64) -> Vec<Vec<u32>> {
        let load = |part: &u32| self.loads[*part as usize];
        let mut busy: Vec<u32> =
            (0..self.loads.len() as u32).filter(|part| load(part) > goal).collect();
        busy.sort_by(|one, other| load(other).total_cmp(&load(one)));
        let (mut taken, mut blocks) = (vec![false; self.loads.len()], Vec::new());
        let most = (self.loads.len() / PARTS_PER_BLOCK).max(4);
        for centre in busy {
            if taken[centre as usize] || blocks.len() == most {
                continue;
            }
            let near = self.neighbours(centre).into_iter().map(|(part, _)| part);
            let free = near.filter(|&part| !taken[part as usize]).take(NEIGHBOURS);
            let block: Vec<u32> = std::iter::once(centre).chain(free).collect();
            block.iter().for_each(|&part| taken[part as usize] = true);
            blocks.push(block);
        }
        blocks
    }
}
