//! Orthogonal recursive bisection on whole cells.

use super::decomposition::{Decomposition, LEAF, check_room};
use super::domain::{CellBox, Domain};
use super::error::ParticleError;

/// The particles in one region of a bisection.
pub(super) trait Weights: Sized {
    /// The weight of `region` below each of its faces along `axis`, from its lowest to its highest.
    fn cumulative(&self, region: &CellBox, axis: usize) -> impl Fn(u32) -> f64;

    /// The weights below and above face number `at`.
    fn split(self, axis: usize, at: u32) -> [Self; 2];
}

/// As in IPPL, each cut crosses the axis with the most cells, and the lower side gets half of the
/// ranks, rounded down. It also gets their share of the weight, where IPPL gives it half.
pub(super) fn bisect(
    domain: Domain,
    ranks: u32,
    weights: impl Weights,
) -> Result<Decomposition, ParticleError> {
    check_room(&domain, ranks)?;
    let mut all = Decomposition { domain, boxes: Vec::new(), cuts: Vec::new(), grid: None };
    divide(&mut all, domain.whole(), ranks, weights);
    Ok(all)
}

fn divide(all: &mut Decomposition, region: CellBox, ranks: u32, weights: impl Weights) -> u32 {
    if ranks == 1 {
        all.boxes.push(region);
        return (all.ranks() - 1) | LEAF;
    }
    let axis = [2, 1, 0].into_iter().max_by_key(|&axis| region.side(axis)).unwrap_or(0);
    let (at, ranks_below) = best_cut(&region, axis, ranks, weights.cumulative(&region, axis));
    let link = all.add_cut(axis, at);
    let ([below, above], [lighter, rest]) = (region.split(axis, at), weights.split(axis, at));
    let first = divide(all, below, ranks_below, lighter);
    all.cuts[link as usize].sides = [first, divide(all, above, ranks - ranks_below, rest)];
    link
}

/// The face to cut at and the ranks below it, such that every rank still gets a cell.
fn best_cut(region: &CellBox, axis: usize, ranks: u32, below: impl Fn(u32) -> f64) -> (u32, u32) {
    let (start, end, half) = (region.lower[axis], region.upper[axis], ranks / 2);
    let section = region.cells() / u64::from(end - start);
    let slices_for = |ranks: u32| u64::from(ranks).div_ceil(section) as u32;
    let (first, last) = (start + slices_for(half), end - slices_for(ranks - half));
    let middle = start.midpoint(end);
    if first > last {
        let room = |slices: u32| (section * u64::from(slices)).min(ranks.into()) as u32;
        return (middle, half.clamp(ranks - room(end - middle), room(middle - start)));
    }
    let total = below(end);
    if total <= 0.0 {
        return (middle.clamp(first, last), half);
    }
    let target = total * f64::from(half) / f64::from(ranks);
    let (mut short, mut over) = (first, last);
    while over - short > 1 {
        let probe = short.midpoint(over);
        *(if below(probe) < target { &mut short } else { &mut over }) = probe;
    }
    // The margin keeps rounding from deciding a tie.
    let nearer_short = target - below(short) <= below(over) - target + 1e-9 * total;
    (if nearer_short { short } else { over }, half)
}
