//! Improves a bisection by moving one vertex at a time (Fiduccia and Mattheyses, 1982).

use super::Graph;

const MOST_PASSES: usize = 8;

/// The weights that side 0 may have.
#[derive(Clone, Copy)]
pub struct Window {
    /// The lowest.
    pub least: u32,
    /// The highest.
    pub most: u32,
}

impl Window {
    pub(crate) fn middle(self) -> u32 {
        self.least.midpoint(self.most)
    }

    /// How far `count` lies outside.
    pub(crate) fn excess(self, count: u32) -> u32 {
        self.least.saturating_sub(count) + count.saturating_sub(self.most)
    }

    /// The window of side 1.
    pub(crate) fn mirrored(self, total: u32) -> Self {
        Self { least: total - self.most, most: total - self.least }
    }

    pub(crate) fn widened(self, by: u32) -> Self {
        Self { least: self.least.saturating_sub(by), most: self.most + by }
    }
}

/// How good a bisection is. Lower is better, and balance comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score {
    /// How far side 0 lies outside its window.
    pub excess: u32,
    /// The weight of the edges between the sides.
    pub cut: u32,
}

#[derive(Clone, Copy)]
struct Vertex {
    /// How much the cut falls if the vertex changes sides.
    gain: i32,
    /// The gain when no neighbour is on the other side.
    least_gain: i32,
    locked: bool,
}

/// A stack of vertices for each gain. Outdated entries stay, and are skipped when they come up.
#[derive(Default)]
struct Buckets {
    heads: Vec<u32>,
    /// A vertex and the entry below it. Entry 0 ends every stack.
    entries: Vec<(u32, u32)>,
    top: usize,
    largest_gain: i32,
}

impl Buckets {
    fn reset(&mut self, largest_gain: i32) {
        self.heads.clear();
        self.heads.resize(2 * largest_gain as usize + 1, 0);
        self.entries.clear();
        self.entries.push((0, 0));
        (self.top, self.largest_gain) = (0, largest_gain);
    }

    fn push(&mut self, vertex: u32, gain: i32) {
        let bucket = (gain + self.largest_gain) as usize;
        let below = std::mem::replace(&mut self.heads[bucket], self.entries.len() as u32);
        self.entries.push((vertex, below));
        self.top = self.top.max(bucket);
    }

    /// The gain and number of the best vertex that may move.
    fn best(&mut self, vertices: &[Vertex]) -> Option<(i32, u32)> {
        loop {
            let head = self.heads[self.top];
            if head == 0 {
                self.top = self.top.checked_sub(1)?;
                continue;
            }
            let (vertex, below) = self.entries[head as usize];
            let state = vertices[vertex as usize];
            if !state.locked && state.gain + self.largest_gain == self.top as i32 {
                return Some((state.gain, vertex));
            }
            self.heads[self.top] = below;
        }
    }
}

/// Buffers that are reused from one improvement to the next.
#[derive(Default)]
pub struct Improver {
    vertices: Vec<Vertex>,
    queues: [Buckets; 2],
    moves: Vec<u32>,
    largest_gain: i32,
    /// The weight of side 0.
    count: u32,
    cut: u32,
}

impl Improver {
    /// Brings `sides` into `window`, as it always can when all vertices weigh 1, and lowers the cut.
    pub fn improve(&mut self, graph: &Graph, sides: &mut [u8], window: Window) -> Score {
        self.vertices.clear();
        (self.largest_gain, self.count, self.cut) = (0, 0, 0);
        for (vertex, &side) in sides.iter().enumerate() {
            let (mut all, mut across) = (0, 0);
            for edge in graph.edges(vertex) {
                all += edge.weight as i32;
                across += edge.weight * u32::from(sides[edge.to as usize] ^ side);
            }
            self.vertices.push(Vertex {
                gain: 2 * across as i32 - all,
                least_gain: -all,
                locked: false,
            });
            self.largest_gain = self.largest_gain.max(all);
            self.cut += across * u32::from(side);
            self.count += graph.weights[vertex] * u32::from(side ^ 1);
        }
        for _ in 0..MOST_PASSES {
            let before = self.score(window);
            self.pass(graph, sides, window);
            if self.score(window) == before {
                break;
            }
        }
        self.score(window)
    }

    fn score(&self, window: Window) -> Score {
        Score { excess: window.excess(self.count), cut: self.cut }
    }

    /// Moves each vertex at most once, uphill too, and returns to the best state seen.
    fn pass(&mut self, graph: &Graph, sides: &mut [u8], window: Window) {
        self.queues.iter_mut().for_each(|queue| queue.reset(self.largest_gain));
        let mut boundary = 0;
        for (vertex, state) in self.vertices.iter().enumerate() {
            if state.gain > state.least_gain {
                self.queues[usize::from(sides[vertex])].push(vertex as u32, state.gain);
                boundary += 1;
            }
        }
        let patience = (boundary / 2 + 8).min(graph.len() / 4 + 2);
        let (mut best, mut kept) = (self.score(window), 0);
        let mut unvisited = [0..graph.len(), 0..graph.len()];
        self.moves.clear();
        while self.moves.len() < kept + patience {
            let chosen = if window.excess(self.count) > 0 {
                let heavy = usize::from(self.count < window.least);
                // A side made of whole components has no boundary to take from.
                self.queues[heavy].best(&self.vertices).map(|(_, vertex)| vertex as usize).or_else(
                    || {
                        unvisited[heavy].find(|&vertex| {
                            usize::from(sides[vertex]) == heavy && !self.vertices[vertex].locked
                        })
                    },
                )
            } else {
                let [one, other] = &mut self.queues;
                one.best(&self.vertices)
                    .max(other.best(&self.vertices))
                    .map(|(_, vertex)| vertex as usize)
            };
            let Some(vertex) = chosen else { break };
            self.vertices[vertex].locked = true;
            self.moves.push(vertex as u32);
            self.flip::<true>(graph, sides, vertex);
            if self.score(window) < best {
                (best, kept) = (self.score(window), self.moves.len());
            }
        }
        while let Some(vertex) = self.moves.pop() {
            self.vertices[vertex as usize].locked = false;
            if self.moves.len() >= kept {
                self.flip::<false>(graph, sides, vertex as usize);
            }
        }
    }

    fn flip<const QUEUE: bool>(&mut self, graph: &Graph, sides: &mut [u8], vertex: usize) {
        let from = sides[vertex];
        sides[vertex] ^= 1;
        let weight = graph.weights[vertex];
        self.count = if from == 0 { self.count - weight } else { self.count + weight };
        let gain = &mut self.vertices[vertex].gain;
        self.cut = self.cut.wrapping_add_signed(-*gain);
        *gain = -*gain;
        for edge in graph.edges(vertex) {
            let (side, state) = (sides[edge.to as usize], &mut self.vertices[edge.to as usize]);
            state.gain += edge.weight as i32 * (2 - 4 * i32::from(side ^ from));
            if QUEUE && !state.locked {
                self.queues[usize::from(side)].push(edge.to, state.gain);
            }
        }
    }
}
