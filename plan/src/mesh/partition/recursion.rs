//! Recursive bisection to exact sizes.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::cells::{Cell, link, split};
use super::graph::Graph;
use super::improve::{Improver, Window};
use super::layers::Unfolding;
use super::{multilevel, sizes};
use crate::mesh::{Mesh, MeshError};
use crate::units::Rank;

/// Halves may differ from their fair share by one element in this many, where the ranks' sizes
/// allow it. More would gather the larger ranks on the same nodes.
const SLACK_DIVISOR: u32 = 200;

struct Recursion<'a> {
    owners: &'a [AtomicU32],
    /// Each rank's size, where it is not free to be either of the two nearest the mean.
    sizes: Option<&'a [u32]>,
}

/// Fluid and solid are divided separately, as Nek5000 and nekRS do, since the flow solver works
/// on the fluid alone.
pub(super) fn owners(mesh: &Mesh, ranks: u32) -> Result<Vec<Rank>, MeshError> {
    let cells = link(mesh)?;
    let is_solid: Vec<_> = (0..cells.len())
        .map(|element| u8::from(element >= mesh.fluid_elements))
        .collect();
    let [fluid, solid] = split(&cells, &Unfolding::new(&cells).order, &is_solid);
    drop((cells, is_solid));

    let owners: Vec<_> = (0..mesh.elements()).map(|_| AtomicU32::new(0)).collect();
    let read = |owners: &[AtomicU32]| -> Vec<_> {
        owners
            .iter()
            .map(|owner| Rank(owner.load(Relaxed)))
            .collect()
    };
    Recursion {
        owners: &owners,
        sizes: None,
    }
    .divide(fluid, 0..ranks);
    if !solid.is_empty() {
        let fluid_sizes = sizes(&read(&owners[..mesh.fluid_elements]), ranks);
        let sizes = complement(&fluid_sizes, solid.len());
        Recursion {
            owners: &owners,
            sizes: Some(&sizes),
        }
        .divide(solid, 0..ranks);
    }
    Ok(read(&owners))
}

/// Shares out the solid elements, with the odd ones going to the ranks with least fluid.
fn complement(fluid_sizes: &[u64], solid: usize) -> Vec<u32> {
    let ranks = fluid_sizes.len();
    let mut lightest_first: Vec<_> = (0..ranks).collect();
    lightest_first.sort_by_key(|&rank| fluid_sizes[rank]);
    let mut sizes = vec![(solid / ranks) as u32; ranks];
    lightest_first[..solid % ranks]
        .iter()
        .for_each(|&rank| sizes[rank] += 1);
    sizes
}

impl Recursion<'_> {
    fn divide(&self, cells: Vec<Cell>, ranks: Range<u32>) {
        if ranks.len() == 1 || cells.is_empty() {
            cells
                .iter()
                .for_each(|cell| self.owners[cell.element as usize].store(ranks.start, Relaxed));
            return;
        }
        let middle = ranks.start.midpoint(ranks.end);
        let window = self.window(cells.len() as u32, ranks.start..middle, ranks.len() as u32);
        let [low, high] = bisect(cells, window, u64::from(middle));
        rayon::join(
            || self.divide(low, ranks.start..middle),
            || self.divide(high, middle..ranks.end),
        );
    }

    /// How many of `elements` the `low` ranks may take, out of `ranks` in all.
    fn window(&self, elements: u32, low: Range<u32>, ranks: u32) -> Window {
        if let Some(sizes) = self.sizes {
            let exact = sizes[low.start as usize..low.end as usize].iter().sum();
            return Window {
                least: exact,
                most: exact,
            };
        }
        let low = low.len() as u32;
        let (each, extras) = (elements / ranks, elements % ranks);
        let fair = (u64::from(elements) * u64::from(low) / u64::from(ranks)) as u32;
        let near = Window {
            least: fair,
            most: fair + 1,
        }
        .widened(elements / SLACK_DIVISOR);
        Window {
            least: near
                .least
                .max(low * each + extras.saturating_sub(ranks - low)),
            most: near.most.min(low * each + extras.min(low)),
        }
    }
}

fn bisect(cells: Vec<Cell>, window: Window, seed: u64) -> [Vec<Cell>; 2] {
    let unfolding = Unfolding::new(&cells);
    let (mut sides, flat_cut) = unfolding.best_cut(&cells, window);
    if flat_cut > 0 && !unfolding.is_brick() {
        let graph = Graph::of_cells(&cells);
        let mut improver = Improver::default();
        let (score, found) = multilevel::bisect(&graph, window, seed, &mut improver);
        // Improving the flat cut is not worth its time when it starts far behind.
        if flat_cut > 2 * score.cut || score < improver.improve(&graph, &mut sides, window) {
            sides = found;
        }
    }
    split(&cells, &unfolding.order, &sides)
}
