//! Simulated annealing of the tasks of a few parts, for fewer bytes between parts and on the busiest.
//!
//! A move changes the loads of only its two parts, so blocks of different parts anneal side by side.
//! Sizes are soft while it runs: each part has a price that rises for as long as it is too full.

use std::sync::LazyLock;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::tasks::{Tasks, Tie};

/// Minus the logarithms of evenly spread chances: how many temperatures a move may cost.
static ALLOWANCES: LazyLock<[f32; 1024]> =
    LazyLock::new(|| std::array::from_fn(|index| -((index as f32 + 0.5) / 1024.0).ln()));

/// The temperature, and the cost of one task too many in a part, in the first sweep and in the last. The
/// unit is the mean bytes of a task.
const TEMPERATURE: [f32; 2] = [0.55, 0.025];
const STIFFNESS: [f32; 2] = [0.004, 0.02];

/// Each sweep adds this share of that cost to a part's price.
const PRICE_GAIN: f32 = 0.3;

/// How to anneal.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub(super) sweeps: u32,
    /// The load of a part above which bytes count more.
    pub(super) goal: f32,
    /// How much more: a load of twice the goal would cost as much as this many goals.
    pub(super) penalty: f32,
}

impl Recipe {
    /// What a part with this load adds to the energy.
    #[inline]
    pub(super) fn energy(&self, load: f32) -> f32 {
        let excess = if load > self.goal { load - self.goal } else { 0.0 };
        0.5 * (load + self.penalty / self.goal * excess * excess)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) task: u32,
    pub(super) part: u32,
    /// To all tasks, in the block or not.
    bytes: f32,
    /// Its ties within the block start here, the strong ones first.
    first: u32,
    strong: u32,
    ties: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Part {
    pub(super) load: f32,
    /// Its tasks beyond those that it began with.
    pub(super) surplus: f32,
    price: f32,
}

/// Some parts and their tasks, both numbered within the block.
pub(super) struct Block {
    pub(super) members: Vec<Member>,
    pub(super) parts: Vec<Part>,
    ties: Vec<Tie>,
    /// By member and part: the bytes between the two.
    pulls: Vec<f32>,
}

impl Block {
    /// `seats` has each task's part, and its index among that part's tasks.
    pub(super) fn new(tasks: &Tasks, parts: &[(u32, &[u32])], seats: &[[u32; 2]]) -> Self {
        let highest = parts.iter().map(|part| part.0 as usize).max().unwrap_or(0);
        let (mut places, mut count) = (vec![None; highest + 1], 0);
        for (index, &(part, members)) in parts.iter().enumerate() {
            places[part as usize] = Some((index, count));
            count += members.len() as u32;
        }
        let mut block = Self {
            members: Vec::with_capacity(count as usize),
            parts: vec![Part::default(); parts.len()],
            ties: Vec::new(),
            pulls: vec![0.0; count as usize * parts.len()],
        };
        let members =
            (0..).zip(parts).flat_map(|(part, (_, all))| all.iter().map(move |&task| (part, task)));
        let mut weak = Vec::new();
        for ((part, task), pulls) in members.zip(block.pulls.chunks_exact_mut(parts.len())) {
            let (first, ties) = (block.ties.len() as u32, tasks.ties(task));
            let bytes: f32 = ties.iter().map(|tie| tie.bytes).sum();
            let threshold = 0.5 * bytes / ties.len() as f32;
            for tie in ties {
                let [other_part, index] = seats[tie.to as usize];
                if let Some(&Some((other_part, offset))) = places.get(other_part as usize) {
                    pulls[other_part] += tie.bytes;
                    let list = if tie.bytes >= threshold { &mut block.ties } else { &mut weak };
                    list.push(Tie { to: offset + index, ..*tie });
                }
            }
            let strong = block.ties.len() as u32 - first;
            let ties = strong + weak.len() as u32;
            block.ties.append(&mut weak);
            block.members.push(Member { task, part, bytes, first, strong, ties });
            block.parts[part as usize].load += bytes - pulls[part as usize];
        }
        block
    }

    pub(super) fn energy(&self, recipe: &Recipe) -> f64 {
        self.parts.iter().map(|part| f64::from(recipe.energy(part.load))).sum()
    }

    /// The loads of its own part and of `to`, were `member` to move there.
    #[inline(always)]
    fn loads_after(&self, member: usize, to: usize) -> (f32, f32) {
        let (Member { part, bytes, .. }, row) = (self.members[member], member * self.parts.len());
        let from = part as usize;
        (
            self.parts[from].load + 2.0 * self.pulls[row + from] - bytes,
            self.parts[to].load + bytes - 2.0 * self.pulls[row + to],
        )
    }

    /// What the energy would rise by.
    #[inline(always)]
    pub(super) fn cost(&self, recipe: &Recipe, member: usize, to: usize) -> f32 {
        let (from, (left, joined)) = (self.members[member].part, self.loads_after(member, to));
        recipe.energy(left) - recipe.energy(self.parts[from as usize].load) + recipe.energy(joined)
            - recipe.energy(self.parts[to].load)
    }

    #[inline]
    pub(super) fn shift(&mut self, member: usize, to: usize) {
        let Member { part, first, ties, .. } = self.members[member];
        let (from, width) = (part as usize, self.parts.len());
        (self.parts[from].load, self.parts[to].load) = self.loads_after(member, to);
        self.parts[from].surplus -= 1.0;
        self.parts[to].surplus += 1.0;
        self.members[member].part = to as u32;
        for tie in &self.ties[first as usize..(first + ties) as usize] {
            let row = tie.to as usize * width;
            self.pulls[row + from] -= tie.bytes;
            self.pulls[row + to] += tie.bytes;
        }
    }

    /// Leaves the sizes nearly right.
    pub(super) fn anneal(&mut self, recipe: &Recipe, seed: u64) {
        let (mut random, allowances) = (Xoshiro256PlusPlus::seed_from_u64(seed), &*ALLOWANCES);
        let scale =
            self.members.iter().map(|member| member.bytes).sum::<f32>() / self.members.len() as f32;
        for sweep in 0..recipe.sweeps {
            let progress = sweep as f32 / (recipe.sweeps - 1) as f32;
            let between = |[first, last]: [f32; 2]| scale * first * (last / first).powf(progress);
            let (temperature, stiffness) = (between(TEMPERATURE), between(STIFFNESS));
            for index in 0..self.members.len() {
                let (member, draw) = (self.members[index], random.next_u64());
                if member.strong == 0 {
                    continue;
                }
                let tie = member.first + (((draw >> 32) * u64::from(member.strong)) >> 32) as u32;
                let to = self.members[self.ties[tie as usize].to as usize].part as usize;
                let (source, target) = (self.parts[member.part as usize], self.parts[to]);
                let sizes = 2.0 * stiffness * (target.surplus - source.surplus + 1.0);
                let cost = self.cost(recipe, index, to) + sizes + target.price - source.price;
                if (to != member.part as usize)
                    & (cost < temperature * allowances[draw as usize % 1024])
                {
                    self.shift(index, to);
                }
            }
            self.parts
                .iter_mut()
                .for_each(|part| part.price += PRICE_GAIN * stiffness * part.surplus);
        }
    }

    /// Gives every part its first size again, by the cheapest chains of moves from full parts to others.
    pub(super) fn restore_sizes(&mut self, recipe: &Recipe) {
        let mut rosters = vec![Vec::new(); self.parts.len()];
        for (index, member) in self.members.iter().enumerate() {
            rosters[member.part as usize].push(index);
        }
        // Worked out only for the parts that a search reaches.
        let mut moves: Vec<Option<Vec<(f32, usize)>>> = vec![None; self.parts.len()];
        while let Some(full) = self.parts.iter().position(|part| part.surplus > 0.0) {
            let chain = cheapest_chain(&self.parts, full, |from, to| {
                moves[from].get_or_insert_with(|| self.cheapest_moves(recipe, &rosters[from]))[to]
            });
            for (member, to) in chain {
                let from = self.members[member].part as usize;
                self.shift(member, to);
                rosters[from].retain(|&other| other != member);
                rosters[to].push(member);
                (moves[from], moves[to]) = (None, None);
            }
        }
    }

    /// For each part, the member of `roster` that costs the least to move there, with that cost.
    fn cheapest_moves(&self, recipe: &Recipe, roster: &[usize]) -> Vec<(f32, usize)> {
        let mut cheapest = vec![(f32::INFINITY, 0); self.parts.len()];
        let own = |&member: &usize| self.members[member].part as usize;
        let pull = |member: &usize| self.pulls[member * self.parts.len() + own(member)];
        let loosest = roster.iter().min_by(|one, other| pull(one).total_cmp(&pull(other)));
        for member in roster {
            let Member { first, ties, .. } = self.members[*member];
            let mut offer = |to: usize| {
                let price = self.parts[to].price - self.parts[own(member)].price;
                let cost = (self.cost(recipe, *member, to) + price).max(0.0);
                cheapest[to] = if cost < cheapest[to].0 { (cost, *member) } else { cheapest[to] };
            };
            if Some(member) == loosest {
                (0..self.parts.len()).for_each(offer);
            } else {
                let peers = self.ties[first as usize..(first + ties) as usize].iter();
                let parts = peers.map(|tie| self.members[tie.to as usize].part as usize);
                parts.filter(|&part| part != own(member)).for_each(&mut offer);
            }
        }
        cheapest
    }
}

/// The cheapest moves that carry a task from `full` to any part with a lack, by Dijkstra's method.
fn cheapest_chain(
    parts: &[Part],
    full: usize,
    mut cheapest_move: impl FnMut(usize, usize) -> (f32, usize),
) -> Vec<(usize, usize)> {
    let (mut distances, mut before) = (vec![f32::INFINITY; parts.len()], vec![None; parts.len()]);
    let mut open: Vec<usize> = (0..parts.len()).filter(|&part| part != full).collect();
    let (mut part, mut distance) = (full, 0.0);
    while parts[part].surplus >= 0.0 {
        let mut nearest = 0;
        for (at, &next) in open.iter().enumerate() {
            let (cost, member) = cheapest_move(part, next);
            if distance + cost < distances[next] {
                (distances[next], before[next]) = (distance + cost, Some((part, member)));
            }
            nearest = if distances[next] < distances[open[nearest]] { at } else { nearest };
        }
        part = open.swap_remove(nearest);
        distance = distances[part];
    }
    let step = |to: usize| before[to].map(|(from, member)| (from, member, to));
    let steps = std::iter::successors(step(part), |&(from, ..)| step(from));
    steps.map(|(_, member, to)| (member, to)).collect()
}
