//! Trees that follow the hardware: an edge enters each cache, socket, node or switch only once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::levels::Level;
use crate::units::Rank;

/// One or more trees over all ranks.
#[derive(Debug)]
pub(super) struct Forest {
    parents: Vec<Option<Rank>>,
    depths: Vec<u32>,
    children: Vec<Rank>,
    child_starts: Vec<u32>,
    /// The greatest depth.
    pub(super) height: u32,
}

/// The most children that a rank has in its own node, and on others.
#[derive(Clone, Copy)]
pub(super) struct Arity {
    pub(super) inside: u32,
    /// The same for a node's first rank, which also deals with the network.
    pub(super) leader: u32,
    /// Without it, each node has a tree of its own.
    pub(super) between: Option<u32>,
}

/// A tree of some ranks, which are known by their index in the hardware's order.
struct Subtree {
    head: u32,
    /// Each member that can take children: its depth, its index, and how many more.
    open: BinaryHeap<Reverse<(u32, u32, u32)>>,
}

impl Subtree {
    fn single(head: u32, arity: u32) -> Self {
        Self { head, open: BinaryHeap::from([Reverse((0, head, arity))]) }
    }

    /// Hangs `other` from the shallowest member that has room, and returns that member.
    fn adopt(&mut self, other: Self) -> u32 {
        // A tree always has a leaf, and so room.
        let Reverse((depth, parent, room)) = self.open.pop().unwrap_or_default();
        self.open.extend((room > 1).then(|| Reverse((depth, parent, room - 1))));
        let lowered = |Reverse((below, index, room))| Reverse((depth + 1 + below, index, room));
        self.open.extend(other.open.into_iter().map(lowered));
        parent
    }
}

impl Forest {
    /// The shape depends only on the occupied slots and on that of `root`, not on the ranks in them.
    pub(super) fn new(layout: &Layout, root: Option<Rank>, arity: Arity) -> Self {
        let others = layout.ranks_by_slot().iter().copied().filter(|&rank| Some(rank) != root);
        let order: Vec<Rank> = root.into_iter().chain(others).collect();
        let mut edges = Vec::with_capacity(order.len());
        let mut join = |subtrees: Vec<Subtree>, level: Option<Level>| {
            let (mut numbers, mut joined) = (FxHashMap::default(), Vec::<Subtree>::new());
            for subtree in subtrees {
                let head = order[subtree.head as usize];
                let part = level.map(|level| layout.part(head, level));
                let number = *numbers.entry(part).or_insert(joined.len());
                match joined.get_mut(number) {
                    Some(first) => edges.push((order[first.adopt(subtree) as usize], head)),
                    None => joined.push(subtree),
                }
            }
            joined
        };
        // Some processors have several caches in a NUMA domain, and others the reverse.
        let mut inside = [Level::Cache, Level::Numa, Level::Socket, Level::Node];
        let first_node = layout.ranks_on(layout.node(layout.ranks_by_slot()[0]));
        inside.sort_by_cached_key(|&level| Reverse(layout.split(first_node, level).len()));
        let singles = (0..layout.ranks()).map(|index| {
            let rank = order[index as usize];
            let leads = index == 0
                || (layout.ranks_on(layout.node(rank))[0] == rank
                    && layout.node(rank) != layout.node(order[0]));
            Subtree::single(index, if leads { arity.leader } else { arity.inside })
        });
        let nodes = inside.into_iter().map(Some).fold(singles.collect(), &mut join);
        if let Some(arity) = arity.between {
            let leaders = nodes.into_iter().map(|node| Subtree::single(node.head, arity));
            [Some(Level::Switch), Some(Level::Group), None]
                .into_iter()
                .fold(leaders.collect(), join);
        }
        Self::from_edges(layout.ranks() as usize, edges)
    }

    fn from_edges(ranks: usize, mut edges: Vec<(Rank, Rank)>) -> Self {
        // The farthest children come first, as they have the longest way to go.
        edges.reverse();
        edges.sort_by_key(|&(parent, _)| parent);
        let (mut parents, mut child_starts) = (vec![None; ranks], vec![0; ranks + 1]);
        for &(parent, child) in &edges {
            parents[child.index()] = Some(parent);
            child_starts[parent.index() + 1] += 1;
        }
        (0..ranks).for_each(|rank| child_starts[rank + 1] += child_starts[rank]);
        let children = edges.into_iter().map(|(_, child)| child).collect();
        let mut forest =
            Self { parents, depths: vec![0; ranks], children, child_starts, height: 0 };
        let mut layer: Vec<Rank> =
            (0..ranks as u32).map(Rank).filter(|&rank| forest.parent(rank).is_none()).collect();
        loop {
            layer = layer.iter().flat_map(|&rank| forest.children(rank)).copied().collect();
            if layer.is_empty() {
                return forest;
            }
            forest.height += 1;
            layer.iter().for_each(|rank| forest.depths[rank.index()] = forest.height);
        }
    }

    #[inline]
    pub(super) fn parent(&self, rank: Rank) -> Option<Rank> {
        self.parents[rank.index()]
    }

    #[inline]
    pub(super) fn depth(&self, rank: Rank) -> u32 {
        self.depths[rank.index()]
    }

    #[inline]
    pub(super) fn children(&self, rank: Rank) -> &[Rank] {
        let (start, end) = (self.child_starts[rank.index()], self.child_starts[rank.index() + 1]);
        &self.children[start as usize..end as usize]
    }
}
