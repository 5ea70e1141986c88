//! The shortest paths from every vertex of a graph to some leaves that are wired alike.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::graph_map::{Exit, Map};

/// A path through an assumed switch is longer than any other.
const DETOUR: u32 = 1 << 30;

/// The most times that one exit is listed for being wider than another.
const MOST_REPEATS: f64 = 16.0;

#[derive(Debug)]
pub(super) struct Paths {
    /// For each vertex, where its list starts in `lists`. Most vertices share a few lists.
    starts: Vec<u32>,
    /// Each list is its length, and then positions among a vertex's exits.
    lists: Vec<u32>,
}

impl Paths {
    pub(super) fn new(map: &Map, leaf: u32) -> Self {
        let distances = distances(map, leaf);
        let mut paths = Self { starts: vec![0; map.exits.len()], lists: vec![0] };
        let (mut known, mut list) = (FxHashMap::default(), Vec::new());
        for (vertex, exits) in map.exits.iter().enumerate() {
            let beyond = |exit: &Exit| distances[exit.to as usize];
            let least = exits.iter().map(beyond).min().unwrap_or(0);
            if least == 0 {
                continue;
            }
            list.clear();
            list.extend(
                (0..).zip(exits).filter(|(_, exit)| beyond(exit) == least).map(|(at, _)| at),
            );
            repeat_wider(&mut list, exits, map);
            paths.starts[vertex] = known.get(&list).copied().unwrap_or_else(|| {
                let start = paths.lists.len() as u32;
                paths.lists.push(list.len() as u32);
                paths.lists.extend(&list);
                known.insert(list.clone(), start);
                start
            });
        }
        paths
    }

    /// The exits of `vertex` that lead on, each as often as its width deserves. Empty next to the leaves.
    #[inline]
    pub(super) fn choices(&self, vertex: u32) -> &[u32] {
        let start = self.starts[vertex as usize] as usize;
        &self.lists[start + 1..][..self.lists[start] as usize]
    }
}

fn distances(map: &Map, leaf: u32) -> Vec<u32> {
    let mut distances = vec![u32::MAX; map.exits.len()];
    distances[leaf as usize] = 0;
    let (mut queue, mut detours) = (VecDeque::from([leaf]), VecDeque::new());
    while let Some(at) = queue.pop_front().or_else(|| detours.pop_front()) {
        let next = distances[at as usize] + 1;
        for exit in &map.exits[at as usize] {
            if distances[exit.to as usize] == u32::MAX {
                let is_detour = next >= DETOUR || map.is_assumed[exit.to as usize];
                distances[exit.to as usize] = if is_detour { next | DETOUR } else { next };
                if is_detour { &mut detours } else { &mut queue }.push_back(exit.to);
            }
        }
    }
    distances
}

fn repeat_wider(list: &mut Vec<u32>, exits: &[Exit], map: &Map) {
    let kind = |at: u32| exits[at as usize].kind;
    if list.iter().all(|&at| kind(at) == kind(list[0])) {
        return;
    }
    let width = |at: u32| {
        let (bundle, _) = map.kinds[kind(at) as usize];
        bundle.counted + bundle.served
    };
    let widths = list.iter().map(|&at| width(at));
    let widest = widths.clone().fold(0.0, f64::max);
    let unit = widths.fold(widest, f64::min).max(widest / MOST_REPEATS);
    let once = list.len();
    for repeat in 2..=(widest / unit).round() as u32 {
        for position in 0..once {
            if (width(list[position]) / unit).round() as u32 >= repeat {
                list.push(list[position]);
            }
        }
    }
}
