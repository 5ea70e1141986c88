//! Orders the ranks of a grid so that those of each cache, socket, node, switch and group are compact.

use halocast_plan::boxes::{Grid, grids};
use halocast_plan::collective::Kind;
use halocast_plan::layout::Layout;
use halocast_plan::units::{Bytes, Node};
use halocast_plan::workload::Workload;

use crate::site::Site;

/// A grid of ranks, numbered with the first axis fastest.
pub(crate) struct RankGrid {
    grid: Grid,
    /// A cut across an axis costs a rank's face, which is the smaller the longer the rank is along it.
    lengths: [f64; 3],
    /// Whether ranks meet only across their faces, on a grid that wraps around.
    only_faces: bool,
}

impl RankGrid {
    /// The grid of `workload`, if it is on one.
    pub(crate) fn of(workload: &Workload) -> Option<Self> {
        let extents = match workload {
            Workload::GatherScatter { on_box: Some(mesh), .. } => {
                mesh.axes().map(|axis| axis.points() as f64)
            }
            Workload::Migrations(migrations) => {
                let domain = migrations.typical().particles.as_ref()?.boxes.domain();
                [0, 1, 2].map(|axis| domain.length(axis))
            }
            Workload::Collective { collective, .. } => {
                let Kind::Halo { dims, faces } = collective.kind else { return None };
                return Some(Self::of_halo(dims, faces));
            }
            _ => return None,
        };
        let grid = workload.outline().grid()?;
        let lengths = [0, 1, 2].map(|axis| extents[axis] / f64::from(grid[axis]));
        Some(Self { grid, lengths, only_faces: false })
    }

    /// That of a halo, whose last index runs fastest.
    fn of_halo([x, y, z]: Grid, faces: [Bytes; 3]) -> Self {
        let lengths = [2, 1, 0].map(|axis| (faces[axis].0.max(1) as f64).recip());
        Self { grid: [z, y, x], lengths, only_faces: true }
    }

    fn rank(&self, [x, y, z]: Grid) -> u32 {
        (z * self.grid[1] + y) * self.grid[0] + x
    }

    /// The ranks, in the order of the slots that `block` occupies.
    pub(crate) fn order(&self, block: &Layout, site: &Site<'_>) -> Vec<u32> {
        let Self { grid, lengths, only_faces } = *self;
        let (node, per_node) = (&site.machine.node, block.ranks_per_node());
        let scaled = |brick: Grid| [0, 1, 2].map(|axis| lengths[axis] * f64::from(brick[axis]));
        let inside = [node.caches, node.sockets].map(|parts| per_node.div_ceil(parts) as usize);
        let above: Vec<usize> =
            site.network.group_sizes().iter().map(|&nodes| nodes as usize).collect();
        let ragged = || -> Vec<u32> {
            let per_node = per_node as usize;
            let outside = above.iter().map(|nodes| nodes * per_node);
            let units: Vec<_> = inside.into_iter().chain([per_node]).chain(outside).collect();
            bisected(grid, lengths, &units).into_iter().map(|cell| self.rank(cell)).collect()
        };
        let tiled = |brick: Grid| -> Vec<u32> {
            let within = bisected(brick, lengths, &inside);
            let nodes =
                bisected([0, 1, 2].map(|axis| grid[axis] / brick[axis]), scaled(brick), &above);
            let cell = |node: Grid, at: &Grid| {
                self.rank([0, 1, 2].map(|axis| node[axis] * brick[axis] + at[axis]))
            };
            nodes.into_iter().flat_map(|node| within.iter().map(move |at| cell(node, at))).collect()
        };

        let full =
            (0..block.nodes()).all(|node| block.ranks_on(Node(node)).len() == per_node as usize);
        let tiles =
            |brick: &Grid| full && (0..3).all(|axis| grid[axis].is_multiple_of(brick[axis]));
        let surface = |brick: &Grid| {
            let is_cut = |axis: &usize| brick[*axis] < grid[*axis];
            (0..3).filter(is_cut).map(|axis| scaled(*brick)[axis].recip()).sum::<f64>()
        };
        let brick = grids(per_node)
            .filter(tiles)
            .min_by(|one, other| surface(one).total_cmp(&surface(other)));
        // A thin brick, such as 13x1x1, has more surface than the ragged parts of a bisection.
        let cube = 3.0 / (lengths.iter().product::<f64>() * f64::from(per_node)).cbrt();
        match brick {
            Some(brick) if only_faces => {
                let (tiled, ragged) = (tiled(brick), ragged());
                let cut = |order| self.worst_cut(order, per_node);
                if cut(&ragged) < cut(&tiled) { ragged } else { tiled }
            }
            Some(brick) if surface(&brick) < 1.3 * cube => tiled(brick),
            _ => ragged(),
        }
    }

    /// The most that a full node sends to others along each axis, summed, as the axes take turns.
    fn worst_cut(&self, order: &[u32], per_node: u32) -> f64 {
        let mut nodes = vec![0; order.len()];
        (0..).zip(order).for_each(|(slot, &rank)| nodes[rank as usize] = slot / per_node);
        let along = |axis: usize| {
            let (side, stride) = (self.grid[axis], self.grid[..axis].iter().product::<u32>());
            let leaves = |&&rank: &&u32| {
                let at = rank / stride % side;
                let next = rank - at * stride + (at + 1) % side * stride;
                nodes[next as usize] != nodes[rank as usize]
            };
            let faces =
                order.chunks(per_node as usize).map(|node| node.iter().filter(leaves).count());
            faces.max().unwrap_or(0) as f64 / self.lengths[axis]
        };
        (0..3).map(along).sum()
    }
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
