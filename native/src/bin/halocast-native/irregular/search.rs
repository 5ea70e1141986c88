//! A breadth-first search, level by level, in which every edge of the frontier is one item.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use halocast_native::Error;
use halocast_native::irregular::Crew;
use halocast_native::mpi::Reduction;
use halocast_plan::irregular::{Kronecker, scramble, share};
use halocast_traces::irregular::Answer;

use super::{Given, Runnable, UNTIMED_AGGREGATE, Verdict};

/// The parent and the level of a vertex that the search has not reached.
const NONE: u64 = u64::MAX;

/// The edges that a thread of the check draws again at a time.
const CHECKED_AT_ONCE: u64 = 1 << 20;

pub struct Search {
    graph: Kronecker,
    /// This rank's vertices.
    own: Range<u64>,
    /// The edges that this rank draws, which are not those that it holds.
    drawn: Range<u64>,
    /// Where each vertex's neighbours start, and where the last one's end.
    starts: Vec<usize>,
    neighbours: Vec<u64>,
    parents: Vec<AtomicU64>,
    levels: Vec<u64>,
}

impl Search {
    pub(super) fn new(crew: &mut Crew<'_>, Given { blocks, seed }: Given) -> Result<Self, Error> {
        let (graph, ranks) = (Kronecker::new(blocks.keys(), seed), crew.ranks());
        let (own, drawn) =
            (blocks.of(ranks.rank()), share(0..graph.edges(), ranks.rank().0, ranks.size()));
        let arrived = crew.each(|thread| {
            let (edges, mut arrived) = (thread.share(drawn.clone()), Vec::new());
            let both_ways = edges
                .map(|edge| graph.edge(edge))
                .flat_map(|[one, other]| [[one, other], [other, one]]);
            thread.push(both_ways, |edges| {
                arrived.extend(edges.iter().filter(|[from, _]| own.contains(from)))
            })?;
            Ok::<Vec<[u64; 2]>, _>(arrived)
        })?;
        let vertices = (own.end - own.start) as usize;
        let edges =
            || arrived.iter().flatten().map(|&[from, to]| ((from - own.start) as usize, to));
        let (mut starts, mut sum) = (vec![0; vertices + 1], 0);
        edges().for_each(|(from, _)| starts[from] += 1);
        for start in &mut starts {
            sum += *start;
            *start = sum;
        }
        let mut neighbours = vec![0; sum];
        for (from, to) in edges() {
            starts[from] -= 1;
            neighbours[starts[from]] = to;
        }
        // Edges arrive in any order, and which thread sends which must not depend on that.
        starts.windows(2).for_each(|ends| neighbours[ends[0]..ends[1]].sort_unstable());
        let parents = own.clone().map(|_| AtomicU64::new(NONE)).collect();
        Ok(Self { graph, own, drawn, starts, neighbours, parents, levels: vec![NONE; vertices] })
    }

    fn neighbours(&self, vertex: usize) -> &[u64] {
        &self.neighbours[self.starts[vertex]..self.starts[vertex + 1]]
    }

    /// The vertices of this rank that the edges of `frontier` are the first to reach, on any rank. The
    /// threads share the edges and not the vertices, of which one can have most of them.
    fn expand(&self, crew: &mut Crew<'_>, frontier: &[usize]) -> Result<Vec<usize>, Error> {
        let mut before = vec![0];
        for &vertex in frontier {
            before.push(before[before.len() - 1] + self.neighbours(vertex).len() as u64);
        }
        let found = crew.each(|thread| {
            let own = thread.share(0..before[frontier.len()]);
            let first = before.partition_point(|&edges| edges <= own.start) - 1;
            let vertices = frontier[first..].iter().zip(&before[first..]);
            let items = vertices.take_while(|&(_, &before)| before < own.end).flat_map(
                |(&vertex, &before)| {
                    let all = self.neighbours(vertex);
                    let [start, end] = [own.start, own.end]
                        .map(|edge| all.len().min(edge.saturating_sub(before) as usize));
                    let parent = self.own.start + vertex as u64;
                    all[start..end].iter().map(move |&neighbour| [neighbour, parent])
                },
            );
            let mut found = Vec::new();
            thread.push(items, |items| {
                for &[vertex, parent] in items {
                    let vertex = vertex.wrapping_sub(self.own.start) as usize;
                    if let Some(known) = self.parents.get(vertex)
                        && known.load(Relaxed) == NONE
                        && known.compare_exchange(NONE, parent, Relaxed, Relaxed).is_ok()
                    {
                        found.push(vertex);
                    }
                }
            })?;
            Ok(found)
        })?;
        let mut next = found.concat();
        next.sort_unstable();
        Ok(next)
    }

    fn level_of(&self, vertex: u64) -> u64 {
        self.levels.get(vertex.wrapping_sub(self.own.start) as usize).map_or(NONE, |level| *level)
    }

    /// No edge, drawn anew, may skip a level or leave what was reached.
    fn check_edges(&self, crew: &mut Crew<'_>) -> Result<Option<String>, Error> {
        let batches =
            (self.graph.edges() / u64::from(crew.ranks().size()) / CHECKED_AT_ONCE + 1) as u32;
        let faults = crew.each(|thread| {
            let mut fault = None;
            for batch in 0..batches {
                let edges = thread.share(share(self.drawn.clone(), batch, batches));
                let mut levels: Vec<u64> =
                    edges.clone().flat_map(|edge| self.graph.edge(edge)).collect();
                thread.gather(&mut levels, |vertex| self.level_of(vertex))?;
                let mut pairs = edges.zip(levels.as_chunks().0);
                fault = fault.or(pairs
                    .find(|&(_, &[one, other])| one.abs_diff(other) > 1)
                    .map(|pair| pair.0));
            }
            Ok(fault)
        })?;
        Ok(faults.into_iter().flatten().next().map(|edge| {
            let [one, other] = self.graph.edge(edge);
            format!("vertices {one} and {other} are neighbours, but more than one level apart")
        }))
    }

    /// Only the root is at level 0, and every other vertex's parent is a neighbour one level up.
    fn check_parents(&self, crew: &mut Crew<'_>) -> Result<Option<String>, Error> {
        let root = self.graph.root();
        let faults = crew.each(|thread| {
            let vertices = thread.share(self.own.clone());
            let reached: Vec<u64> = vertices
                .filter(|&vertex| vertex == root || self.level_of(vertex) != NONE)
                .collect();
            let index = |vertex: u64| (vertex - self.own.start) as usize;
            let parent = |&vertex: &u64| {
                let parent = self.parents[index(vertex)].load(Relaxed);
                self.neighbours(index(vertex)).binary_search(&parent).map_or(vertex, |_| parent)
            };
            let mut above: Vec<u64> = reached.iter().map(parent).collect();
            thread.gather(&mut above, |vertex| self.level_of(vertex))?;
            let wrong = |&(vertex, above): &(u64, u64)| {
                self.level_of(vertex) != if vertex == root { 0 } else { above.saturating_add(1) }
            };
            Ok(reached.into_iter().zip(above).find(wrong))
        })?;
        let fault = faults.into_iter().flatten().next();
        Ok(fault.map(|(vertex, _)| {
            format!("the parent of vertex {vertex} is no neighbour one level up")
        }))
    }
}

impl Runnable for Search {
    fn prepare(&mut self, _crew: &mut Crew<'_>) -> Result<(), Error> {
        self.parents.iter_mut().for_each(|parent| *parent.get_mut() = NONE);
        self.levels.fill(NONE);
        Ok(())
    }

    fn run(&mut self, crew: &mut Crew<'_>) -> Result<(), Error> {
        let (root, mut frontier) = (self.graph.root(), Vec::new());
        if self.own.contains(&root) {
            frontier.push((root - self.own.start) as usize);
            self.parents[frontier[0]].store(root, Relaxed);
        }
        for level in 0.. {
            frontier.iter().for_each(|&vertex| self.levels[vertex] = level);
            frontier = self.expand(crew, &frontier)?;
            if crew.ranks().first_where(!frontier.is_empty())?.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn check(&mut self, crew: &mut Crew<'_>) -> Result<Verdict> {
        crew.set_aggregate(UNTIMED_AGGREGATE);
        let fault = self.check_edges(crew)?.or(self.check_parents(crew)?);
        let reached = || self.own.clone().zip(&self.levels).filter(|&(_, &level)| level != NONE);
        let sum = reached()
            .fold(0u64, |sum, (vertex, &level)| sum.wrapping_add(scramble([vertex, level])));
        let [reached_vertices, sum] =
            crew.ranks().reduce(Reduction::Sum, [reached().count() as u64, sum])?;
        let deepest = reached().map(|(_, &level)| level).max().unwrap_or(0);
        let [depth] = crew.ranks().reduce(Reduction::Maximum, [deepest])?;
        let answer = Answer::Search { reached_vertices, depth, level_checksum: sum as u32 };
        Ok(Verdict { fault, answer: Some(answer) })
    }
}
