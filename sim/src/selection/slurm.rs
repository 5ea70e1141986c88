//! The nodes that Slurm's `topology/tree` gives a job of whole nodes, where all have the same weight.
//!
//! The rule is that of `_eval_nodes_topo` in Slurm's `eval_nodes_tree.c`. It takes one leaf after another:
//! one that is near those taken, and fits the rest of the job most tightly or else has the most.

use std::cmp::Ordering;

use halocast_plan::units::Node;
use rustc_hash::FxHashMap;

use super::Leaf;
use crate::site::SWITCH_LEVELS;

/// A leaf and the switches above it, the largest first, as indices of `Tree::free`.
type Chain = [usize; SWITCH_LEVELS];

struct Tree {
    /// The free nodes under each switch.
    free: Vec<usize>,
    wanted: usize,
}

impl Tree {
    /// `Greater` if `one` serves better than `other`; and whether it, or the switch above it that
    /// decided, has all that is wanted.
    fn compare(&self, one: &Chain, other: &Chain) -> (Ordering, bool) {
        let mut depth = SWITCH_LEVELS - 1;
        loop {
            let [own, their] = [one, other].map(|chain| self.free[chain[depth]]);
            match (own >= self.wanted, their >= self.wanted) {
                (true, true) => return (their.cmp(&own), true),
                (false, false) if depth > 0 && one[depth - 1] != other[depth - 1] => depth -= 1,
                (fits, _) => return (own.cmp(&their), fits),
            }
        }
    }
}

/// `count` of the nodes of `leaves`, which have at least as many.
pub(super) fn by_tree(leaves: &[Leaf], count: usize) -> Vec<Node> {
    let (mut tree, mut switches) = (Tree { free: Vec::new(), wanted: count }, FxHashMap::default());
    // Each leaf that is left, with its summed distance from those taken.
    let mut open: Vec<(&Leaf, Chain, usize)> = Vec::new();
    for leaf in leaves {
        let chain: Chain = std::array::from_fn(|depth| {
            let next = switches.len();
            *switches.entry(&leaf.path[..=depth]).or_insert(next)
        });
        tree.free.resize(switches.len(), 0);
        chain.iter().for_each(|&switch| tree.free[switch] += leaf.nodes.len());
        open.push((leaf, chain, 0));
    }
    // The order of a topology file, which breaks ties, is commonly that of the hosts.
    open.sort_by_key(|(leaf, ..)| leaf.nodes[0]);
    let mut nodes = Vec::new();
    while tree.wanted > 0 {
        let better = |best: usize, next: usize| {
            let (order, fits) = tree.compare(&open[next].1, &open[best].1);
            match open[next].2.cmp(&open[best].2) {
                Ordering::Less if fits => next,
                Ordering::Equal if order.is_gt() => next,
                _ => best,
            }
        };
        let best = (1..open.len()).fold(0, better);
        let (leaf, taken, _) = open.remove(best);
        nodes.extend(leaf.nodes.iter().take(tree.wanted));
        tree.wanted = count - nodes.len();
        taken.iter().for_each(|&switch| tree.free[switch] -= leaf.nodes.len());
        for (_, chain, distance) in &mut open {
            *distance += chain.iter().zip(&taken).filter(|(own, their)| own != their).count();
        }
    }
    nodes
}
