//! Rules that put ranks in slots.

use halocast_plan::boxes::{Grid, grids};
use halocast_plan::choices::{Choices, Engine, Placement};
use halocast_plan::layout::Layout;
use halocast_plan::units::Node;
use halocast_plan::workload::Workload;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::SimError;
use crate::prediction::predict_choices;
use crate::site::Site;

/// Places the ranks of `workload` in the slots that `block` occupies.
///
/// `Best` gives bricks only where they are predicted to make `choices` faster than block order does.
pub fn place(
    rule: Placement,
    site: &Site<'_>,
    block: &Layout,
    workload: &Workload,
    choices: Choices,
    seed: u64,
) -> Result<Layout, SimError> {
    let layout = arrange(rule, site, block, workload, seed)?;
    if rule != Placement::Best || layout == *block {
        return Ok(layout);
    }
    let seconds = |layout| -> Result<_, SimError> {
        Ok(predict_choices(site, layout, workload, choices, Engine::Fast)?.seconds)
    };
    Ok(if seconds(&layout)? < seconds(block)? { layout } else { block.clone() })
}

/// As [`place`], but `Best` gives bricks whether or not they gain.
pub fn arrange(
    rule: Placement,
    site: &Site<'_>,
    block: &Layout,
    workload: &Workload,
    seed: u64,
) -> Result<Layout, SimError> {
    let per_node = block.ranks_per_node();
    let mut slots = block.slots().to_vec();
    match (rule, bricks(workload)) {
        (Placement::Cyclic, _) => {
            slots.sort_unstable_by_key(|slot| (slot % per_node, slot / per_node))
        }
        (Placement::Random, _) => slots.shuffle(&mut ChaCha8Rng::seed_from_u64(seed)),
        (Placement::Best, Some((grid, extents))) => {
            for (rank, &slot) in
                brick_order(grid, extents, block, site).into_iter().zip(block.slots())
            {
                slots[rank as usize] = slot;
            }
        }
        // A partitioned mesh numbers its ranks by recursive bisection, so its block order is compact.
        (Placement::Block | Placement::Best, _) => return Ok(block.clone()),
    }
    Ok(block.rearranged(slots)?)
}

/// The grid of ranks and the extents of the whole box, where `workload` is on one.
fn bricks(workload: &Workload) -> Option<(Grid, [f64; 3])> {
    let extents = match workload {
        Workload::GatherScatter { on_box: Some(mesh), .. } => {
            mesh.axes().map(|axis| axis.points() as f64)
        }
        Workload::Migrations(migrations) => {
            let domain = migrations.typical().particles.as_ref()?.boxes.domain();
            [0, 1, 2].map(|axis| domain.length(axis))
        }
        _ => return None,
    };
    Some((workload.outline().grid()?, extents))
}

/// The ranks of `grid`, ordered so that those of each cache, socket, node, switch and group are compact.
fn brick_order(grid: Grid, extents: [f64; 3], block: &Layout, site: &Site<'_>) -> Vec<u32> {
    let machine = site.machine;
    let per_node = block.ranks_per_node();
    // A cut across an axis costs a rank's face, which is the smaller the longer the rank is along it.
    let lengths = [0, 1, 2].map(|axis| extents[axis] / f64::from(grid[axis]));
    let scaled = |brick: Grid| [0, 1, 2].map(|axis| lengths[axis] * f64::from(brick[axis]));
    let inside =
        [machine.node.caches, machine.node.sockets].map(|parts| per_node.div_ceil(parts) as usize);
    let above: Vec<usize> =
        site.network.group_sizes().iter().map(|&nodes| nodes as usize).collect();
    let rank = |[x, y, z]: Grid| (z * grid[1] + y) * grid[0] + x;

    let full = (0..block.nodes()).all(|node| block.ranks_on(Node(node)).len() == per_node as usize);
    let tiles = |brick: &Grid| full && (0..3).all(|axis| grid[axis].is_multiple_of(brick[axis]));
    let surface = |brick: &Grid| {
        let is_cut = |axis: &usize| brick[*axis] < grid[*axis];
        (0..3).filter(is_cut).map(|axis| scaled(*brick)[axis].recip()).sum::<f64>()
    };
    let brick =
        grids(per_node).filter(tiles).min_by(|one, other| surface(one).total_cmp(&surface(other)));
    // A thin brick, such as 13x1x1, has more surface than the ragged parts of a bisection.
    let cube = 3.0 / (lengths.iter().product::<f64>() * f64::from(per_node)).cbrt();
    let Some(brick) = brick.filter(|brick| surface(brick) < 1.3 * cube) else {
        let per_node = per_node as usize;
        let units =
            inside.into_iter().chain([per_node]).chain(above.iter().map(|nodes| nodes * per_node));
        return bisected(grid, lengths, &units.collect::<Vec<_>>()).into_iter().map(rank).collect();
    };
    let within = bisected(brick, lengths, &inside);
    let nodes = bisected([0, 1, 2].map(|axis| grid[axis] / brick[axis]), scaled(brick), &above);
    let cell =
        |node: Grid, at: &Grid| rank([0, 1, 2].map(|axis| node[axis] * brick[axis] + at[axis]));
    nodes.into_iter().flat_map(|node| within.iter().map(move |at| cell(node, at))).collect()
}

/// The cells of `grid`, which have sides of `lengths`, in an order whose runs of each of `units` are compact.
fn bisected(grid: Grid, lengths: [f64; 3], units: &[usize]) -> Vec<Grid> {
    let [x, y, z] = grid;
    let mut cells: Vec<Grid> =
        (0..x * y * z).map(|cell| [cell % x, cell / x % y, cell / x / y]).collect();
    bisect(&mut cells, lengths, units);
    cells
}

/// Cuts across the longest side, between two runs of the largest unit that leaves something to cut.
fn bisect(cells: &mut [Grid], lengths: [f64; 3], units: &[usize]) {
    if cells.len() < 2 {
        return;
    }
    let extents = [0, 1, 2].map(|axis| {
        let along = cells.iter().map(|cell| cell[axis]);
        match along.clone().max().unwrap_or(0) - along.min().unwrap_or(0) {
            0 => 0.0,
            span => f64::from(span + 1) * lengths[axis],
        }
    });
    let mut axes = [2, 1, 0];
    axes.sort_by(|&one, &other| extents[other].total_cmp(&extents[one]));
    let unit = units.iter().copied().rfind(|&unit| unit < cells.len()).unwrap_or(1);
    let cut = cells.len().div_ceil(unit) / 2 * unit;
    cells.select_nth_unstable_by_key(cut, |cell| axes.map(|axis| cell[axis]));
    let (lower, upper) = cells.split_at_mut(cut);
    bisect(lower, lengths, units);
    bisect(upper, lengths, units);
}
