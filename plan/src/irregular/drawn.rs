//! Draws the data of a small generated problem as a run does, and counts its messages exactly.

use super::census::Census;
use super::random::{below, scramble};
use super::{Irregular, Kernel, Kronecker, RandomMatrix, listed, share};
use crate::choices::Choices;
use crate::error::PlanError;
use crate::layout::Layout;
use crate::routes::Route;
use crate::table::Volume;
use crate::units::Rank;

/// The most items, and threads of all ranks, that are counted in a small part of a second.
const MOST_ITEMS: u64 = 1 << 21;
const MOST_THREADS: u64 = 256;

/// Each item's place in a table of `size` entries. It is the same on any ranks and threads.
pub fn table_places(size: u64, seed: u64) -> impl Fn(u64) -> u64 + Copy + Sync {
    let key = scramble([seed]);
    move |item| below(size, scramble([key ^ item]))
}

impl Irregular {
    /// What a run with `seed` sends, where a plan has only its expected value and it is quick to count.
    pub fn counted_volume(
        &self,
        choices: Choices,
        layout: &Layout,
        seed: u64,
    ) -> Result<Option<Volume>, PlanError> {
        let (blocks, size, threads) = (self.blocks, self.problem.size, self.injection.threads);
        let is_small = self.problem.items() <= MOST_ITEMS
            && u64::from(blocks.ranks()) * u64::from(threads) <= MOST_THREADS;
        if self.problem.matrix.is_some() || !is_small {
            return Ok(None);
        }
        let route = Self::route(choices, layout)?;
        let waves = match self.problem.kernel {
            Kernel::Bfs => self.levels(&*route, Kronecker::new(size, seed)),
            Kernel::Cg => {
                vec![listed::of_product(
                    self,
                    &RandomMatrix::new(size, seed).rows(0..size),
                    &*route,
                )]
            }
            Kernel::IndexGather | Kernel::Histogram | Kernel::MessageRate => {
                let place = table_places(size, seed);
                let keys = |rank, thread| share(blocks.of(rank), thread, threads).map(place);
                vec![listed::census(self, &*route, keys)]
            }
        };
        let flows = waves.iter().flat_map(|wave| &wave.flows);
        Ok(Some(flows.map(|(_, load)| self.volume(*load)).sum()))
    }

    /// The levels of a search. A rank's threads share its edges, in the order of their two ends.
    fn levels(&self, route: &dyn Route, graph: Kronecker) -> Vec<Census> {
        let mut unvisited = vec![Vec::new(); self.problem.size as usize];
        for [one, other] in (0..graph.edges()).map(|edge| graph.edge(edge)) {
            unvisited[one as usize].push(other);
            unvisited[other as usize].push(one);
        }
        let (mut levels, mut frontier) = (Vec::new(), vec![graph.root()]);
        while !frontier.is_empty() {
            let mut edges = vec![Vec::new(); self.blocks.ranks() as usize];
            for &vertex in &frontier {
                let mut neighbours = std::mem::take(&mut unvisited[vertex as usize]);
                neighbours.sort_unstable();
                edges[self.blocks.owner(vertex).index()].extend(neighbours);
            }
            levels.push(listed::census(self, route, |rank: Rank, thread| {
                let all = &edges[rank.index()];
                let own = share(0..all.len() as u64, thread, self.injection.threads);
                all[own.start as usize..own.end as usize].iter().copied()
            }));
            frontier = edges.concat();
            frontier.retain(|&vertex| !unvisited[vertex as usize].is_empty());
            frontier.sort_unstable();
            frontier.dedup();
        }
        levels
    }
}
