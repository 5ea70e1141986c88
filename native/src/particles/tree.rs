//! A tree of planes that finds the owner of a position, among boxes in any arrangement.
//!
//! Where no plane passes between the boxes, as in a pinwheel, a box is cut and has several leaves.

use bytemuck::{Pod, Zeroable};
use halocast_plan::units::Rank;

use super::{Bounds, MigrationError};

/// The axis of a leaf.
const LEAF: u32 = 3;

/// A plane, or a leaf. The root is the first. The GPU's kernels read these too.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fork {
    /// What lies on it belongs above.
    face: f64,
    axis: u32,
    /// The fork below the plane, which the one above follows. In a leaf, the rank.
    next: u32,
}

/// A position beyond the domain belongs to the nearest box.
#[inline(always)]
pub(super) fn owner(tree: &[Fork], position: &[f64; 3]) -> Rank {
    let mut fork = &tree[0];
    while let Some(&coordinate) = position.get(fork.axis as usize) {
        fork = &tree[fork.next as usize + usize::from(coordinate >= fork.face)];
    }
    Rank(fork.next)
}

/// Refuses boxes that do not fill `domain` exactly once.
pub(super) fn grow(
    boxes: &[Bounds],
    domain: Bounds,
    dimensions: usize,
) -> Result<Vec<Fork>, MigrationError> {
    let owners = (0..boxes.len() as u32).filter(|&rank| !boxes[rank as usize].is_empty());
    let gap = |corner: [f64; 3]| MigrationError::Gap(format!("{:?}", &corner[..dimensions]));
    let (mut tree, mut open) = (vec![Fork::zeroed()], vec![(0, domain, Vec::from_iter(owners))]);
    while let Some((index, region, ranks)) = open.pop() {
        let inside = || ranks.iter().map(|&rank| &boxes[rank as usize]);
        let planes = (0..dimensions).filter_map(|axis| best_plane(inside(), &region, axis));
        tree[index] = match (planes.min_by_key(|plane| plane.0), &ranks[..]) {
            (Some((_, axis, face)), _) => {
                let (next, [mut below, mut above]) = (tree.len(), [region; 2]);
                (below.upper[axis], above.lower[axis]) = (face, face);
                let those = |meets: &dyn Fn(&Bounds) -> bool| {
                    Vec::from_iter(
                        ranks.iter().copied().filter(|&rank| meets(&boxes[rank as usize])),
                    )
                };
                open.push((next + 1, above, those(&|bounds| bounds.upper[axis] > face)));
                open.push((next, below, those(&|bounds| bounds.lower[axis] < face)));
                tree.extend([Fork::zeroed(); 2]);
                Fork { face, axis: axis as u32, next: next as u32 }
            }
            // Without a plane, every box holds the region's lowest corner.
            (None, &[one, other, ..]) => {
                return Err(MigrationError::Overlap(Rank(one), Rank(other)));
            }
            (None, []) => return Err(gap(region.lower)),
            (None, &[rank]) => {
                let (upper, mut corner) = (boxes[rank as usize].upper, region.lower);
                if let Some(axis) = (0..3).find(|&axis| upper[axis] < region.upper[axis]) {
                    corner[axis] = upper[axis];
                    return Err(gap(corner));
                }
                Fork { face: 0.0, axis: LEAF, next: rank }
            }
        };
    }
    Ok(tree)
}

/// The lower face within `region` that cuts the fewest boxes and halves them best, after its cost.
fn best_plane<'a>(
    boxes: impl Iterator<Item = &'a Bounds>,
    region: &Bounds,
    axis: usize,
) -> Option<(usize, usize, f64)> {
    let (mut lowers, mut uppers): (Vec<_>, Vec<_>) =
        boxes.map(|bounds| (bounds.lower[axis], bounds.upper[axis])).unzip();
    lowers.sort_unstable_by(f64::total_cmp);
    uppers.sort_unstable_by(f64::total_cmp);
    let is_new = |&(below, &face): &(usize, &f64)| {
        face > region.lower[axis] && (below == 0 || lowers[below - 1] < face)
    };
    let plane = |(below, &face): (usize, &f64)| {
        let above = uppers.len() - uppers.partition_point(|&upper| upper <= face);
        (2 * (below + above) + below.max(above), axis, face)
    };
    lowers.iter().enumerate().filter(is_new).map(plane).min_by_key(|plane| plane.0)
}
