//! Recognises traffic that is a halo on a grid of ranks, however the ranks are numbered, and cuts bricks.

use halocast_plan::boxes::{Grid, grids};

use super::tasks::Tasks;

/// On a grid, at least this share of the bytes goes to the 26 cells around the sender.
const NEAR_SHARE: f64 = 0.95;

/// Bricks are taken if no shape of their volume could have less than their surface over this.
const ROUNDNESS: f64 = 1.06;

const NONE: u32 = u32::MAX;

/// Tasks on the cells of a grid.
pub(super) struct Lattice {
    grid: Grid,
    cells: Vec<Grid>,
    periodic: [bool; 3],
    /// The bytes between cells that differ along the axes of this bit mask, by one step each.
    bytes: [f64; 8],
}

impl Lattice {
    pub(super) fn find(tasks: &Tasks) -> Option<Self> {
        in_natural_order(tasks)
            .or_else(|| [3, 2].into_iter().find_map(|axes| by_faces(tasks, axes)))
    }

    /// Measures the traffic of some tasks on `grid`, and refuses it unless it is a halo.
    fn measure(tasks: &Tasks, grid: Grid, cell: impl Fn(u32) -> Grid, step: usize) -> Option<Self> {
        let mut lattice = Self { grid, cells: Vec::new(), periodic: [false; 3], bytes: [0.0; 8] };
        for task in (0..tasks.len() as u32).step_by(step) {
            let own = cell(task);
            for tie in tasks.ties(task) {
                let other = cell(tie.to);
                let apart = [0, 1, 2].map(|axis| own[axis].abs_diff(other[axis]));
                let wraps = |axis: usize| apart[axis] > 1 && apart[axis] == grid[axis] - 1;
                let mut mask = 0;
                if (0..3).all(|axis| apart[axis] <= 1 || wraps(axis)) {
                    for axis in (0..3).filter(|&axis| apart[axis] > 0) {
                        mask |= 1 << axis;
                        lattice.periodic[axis] |= wraps(axis);
                    }
                }
                lattice.bytes[mask] += f64::from(tie.bytes);
            }
        }
        (lattice.bytes[0] < (1.0 - NEAR_SHARE) * lattice.bytes.iter().sum::<f64>())
            .then_some(lattice)
    }

    fn with_cells(tasks: &Tasks, grid: Grid, cells: Vec<Grid>) -> Option<Self> {
        let step = (tasks.len() / 20_000) | 1;
        let lattice = Self::measure(tasks, grid, |task| cells[task as usize], step)?;
        Some(Self { cells, ..lattice })
    }

    /// The bytes that leave bricks of these sides.
    fn cut(&self, brick: [f64; 3]) -> f64 {
        let stays = |axis: usize| {
            let (side, periodic) = (f64::from(self.grid[axis]), self.periodic[axis]);
            let pairs = side - f64::from(u8::from(!periodic));
            if brick[axis] >= side { 1.0 } else { (side - side / brick[axis]) / pairs }
        };
        let kept =
            |mask: usize| (0..3).filter(|axis| mask >> axis & 1 == 1).map(stays).product::<f64>();
        (1..8).map(|mask| self.bytes[mask] * (1.0 - kept(mask))).sum()
    }

    /// Each task's part among the best bricks of `size` cells, and whether no other shape can beat them.
    pub(super) fn bricks(&self, size: u32) -> Option<(Vec<u32>, bool)> {
        let tiles = |brick: &Grid| (0..3).all(|axis| self.grid[axis].is_multiple_of(brick[axis]));
        let cut = |brick: &Grid| self.cut(brick.map(f64::from));
        let brick =
            grids(size).filter(tiles).min_by(|one, other| cut(one).total_cmp(&cut(other)))?;
        let counts = [0, 1, 2].map(|axis| self.grid[axis] / brick[axis]);
        let part = |cell: &Grid| {
            (0..3).rev().fold(0, |part, axis| part * counts[axis] + cell[axis] / brick[axis])
        };
        // The ideal shape has sides in proportion to the bytes along them, whole numbers or not.
        let along = [1, 2, 4].map(|mask| self.bytes[mask]);
        let used: Vec<f64> = along.into_iter().filter(|&bytes| bytes > 0.0).collect();
        let scale = (f64::from(size) / used.iter().product::<f64>()).powf(1.0 / used.len() as f64);
        let ideal = self.cut(along.map(|bytes| (bytes * scale).max(1.0)));
        Some((self.cells.iter().map(part).collect(), cut(&brick) <= ROUNDNESS * ideal))
    }
}

/// The grid, if the ranks are numbered along it row by row.
fn in_natural_order(tasks: &Tasks) -> Option<Lattice> {
    let cell = |[x, y, _]: Grid, task: u32| {
        let rank = tasks.ranks[task as usize].0;
        [rank % x, rank / x % y, rank / x / y]
    };
    let tried = |grid, some| {
        Lattice::measure(tasks, grid, |task| cell(grid, task), (tasks.len() / some) | 1)
    };
    // Fewer axes than the traffic has fail, and a wrong side fails at the ends of rows.
    let likely = grids(tasks.len() as u32).filter(|&grid| tried(grid, 16).is_some());
    let best = likely
        .filter_map(|grid| tried(grid, 2000))
        .min_by(|one, other| one.bytes[0].total_cmp(&other.bytes[0]))?;
    let cells = (0..tasks.len() as u32).map(|task| cell(best.grid, task)).collect();
    Lattice::with_cells(tasks, best.grid, cells)
}

/// The neighbours across a cell's faces. Once it is oriented, those at `2 a` and `2 a + 1` are down
/// and up axis `a`.
type Faces = [u32; 6];

/// The grid, if each task's strongest ties are those across its faces.
fn by_faces(tasks: &Tasks, axes: usize) -> Option<Lattice> {
    let threshold = tasks.typical_strength(2 * axes - 1).midpoint(tasks.typical_strength(2 * axes));
    let strong = |task| {
        let mut faces = [NONE; 6];
        let strong = tasks.ties(task).iter().filter(|tie| tie.bytes > threshold);
        for (index, tie) in strong.enumerate() {
            *faces[..2 * axes].get_mut(index)? = tie.to;
        }
        Some(faces)
    };
    let loose: Vec<Faces> = (0..tasks.len() as u32).map(strong).collect::<Option<_>>()?;
    let (first, oriented) = orient(&loose, axes)?;

    let walk = |from: u32, face: usize| {
        let (oriented, mut steps) = (&oriented, 0..loose.len());
        std::iter::successors(Some(from), move |&at| {
            Some(oriented[at as usize][face])
                .filter(|&next| next != NONE && next != from && steps.next().is_some())
        })
    };
    let corner = (0..3).fold(first, |at, axis| walk(at, 2 * axis).last().unwrap_or(at));
    let grid = [1, 3, 5].map(|face| walk(corner, face).count() as u32);
    let mut cells = vec![[NONE; 3]; loose.len()];
    for (z, layer) in (0..grid[2]).zip(walk(corner, 5)) {
        for (y, row) in (0..grid[1]).zip(walk(layer, 3)) {
            for (x, task) in (0..grid[0]).zip(walk(row, 1)) {
                (std::mem::replace(&mut cells[task as usize], [x, y, z])[0] == NONE)
                    .then_some(())?;
            }
        }
    }
    let volume: u64 = grid.iter().map(|&side| u64::from(side)).product();
    (volume == cells.len() as u64 && !cells.contains(&[NONE; 3])).then_some(())?;
    Lattice::with_cells(tasks, grid, cells)
}

/// Names the directions at one inner cell, and carries them to all others round the grid's squares.
fn orient(loose: &[Faces], axes: usize) -> Option<(u32, Vec<Faces>)> {
    let faces = |task: u32| loose[task as usize].into_iter().filter(|&to| to != NONE);
    // The fourth corner of the square that has `corner` between `one` and `other`.
    let across = |corner: u32, one: u32, other: u32| {
        faces(one).find(|&to| to != corner && loose[other as usize].contains(&to))
    };
    let first = (0..loose.len() as u32).find(|&task| faces(task).count() == 2 * axes)?;
    let (mut oriented, mut rest) = (vec![[NONE; 6]; loose.len()], Vec::from_iter(faces(first)));
    for axis in 0..axes {
        // Opposite faces share no square, except along a periodic side of four, which is itself one.
        let is_opposite = |one, other| one != other && across(first, one, other).is_none();
        let pairs = rest.iter().flat_map(|&one| rest.iter().map(move |&other| [one, other]));
        let pair = pairs
            .clone()
            .find(|&[one, other]| is_opposite(one, other))
            .unwrap_or([rest[0], rest[1]]);
        oriented[first as usize][2 * axis..2 * axis + 2].copy_from_slice(&pair);
        rest.retain(|task| !pair.contains(task));
    }
    let (mut queue, mut done) = (vec![first], 0);
    while let Some(&task) = queue.get(done) {
        done += 1;
        let known = oriented[task as usize];
        for (face, next) in known.into_iter().enumerate().filter(|&(_, next)| next != NONE) {
            if oriented[next as usize] != [NONE; 6] {
                continue;
            }
            let mut named = [NONE; 6];
            for side in (0..6).filter(|side| side / 2 != face / 2 && known[*side] != NONE) {
                named[side] = across(task, next, known[side])?;
            }
            named[face ^ 1] = task;
            named[face] = faces(next).find(|to| !named.contains(to)).unwrap_or(NONE);
            oriented[next as usize] = named;
            queue.push(next);
        }
    }
    (queue.len() == loose.len()).then_some((first, oriented))
}
