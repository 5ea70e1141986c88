//! Which rank owns which cells.

use super::domain::{CellBox, Domain};
use super::error::ParticleError;
use crate::boxes::{Grid, grids};
use crate::units::Rank;

/// Marks a link of the tree of cuts as a rank, and not the index of another cut.
pub const LEAF: u32 = 1 << 31;

/// A plane that divides a box in two.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Cut {
    /// Its position. What lies on it belongs above.
    pub at: f64,
    /// The axis that it crosses.
    pub axis: u32,
    /// The first cell above it.
    pub cell: u32,
    /// What is below and above: a cut's index, or a rank plus [`LEAF`].
    pub sides: [u32; 2],
}

/// One box of cells for each rank. A box holds its lower faces and not its upper ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Decomposition {
    pub(super) domain: Domain,
    pub(super) boxes: Vec<CellBox>,
    pub(super) cuts: Vec<Cut>,
    pub(super) grid: Option<Grid>,
}

impl Decomposition {
    /// Equal bricks with the least surface, numbered with x fastest.
    pub fn bricks(domain: Domain, ranks: u32) -> Result<Self, ParticleError> {
        check_room(&domain, ranks)?;
        let fits = |grid: &Grid| (0..3).all(|axis| grid[axis] <= domain.cells[axis]);
        let surface = |grid: &Grid| -> u64 {
            let section = |axis: usize| domain.whole().cells() / u64::from(domain.cells[axis]);
            (0..3).map(|axis| u64::from(grid[axis]) * section(axis)).sum()
        };
        let grid = grids(ranks).filter(fits).min_by_key(surface);
        let grid = grid.ok_or(ParticleError::NoBricksFit(ranks))?;
        let corner = |at: [u32; 3]| {
            [0, 1, 2].map(|axis| {
                (u64::from(at[axis]) * u64::from(domain.cells[axis]) / u64::from(grid[axis])) as u32
            })
        };
        let brick = |rank: u32| {
            let at = [rank % grid[0], rank / grid[0] % grid[1], rank / grid[0] / grid[1]];
            CellBox { lower: corner(at), upper: corner(at.map(|index| index + 1)) }
        };
        Self::from_boxes(domain, (0..ranks).map(brick).collect())
    }

    /// The given box for each rank. They must arise from the domain by straight cuts, as bricks and
    /// bisections do. A rank may have a box without cells.
    pub fn from_boxes(domain: Domain, boxes: Vec<CellBox>) -> Result<Self, ParticleError> {
        let owners = (0..boxes.len() as u32).filter(|&rank| boxes[rank as usize].cells() > 0);
        let mut owners: Vec<u32> = owners.collect();
        let mut all = Self { domain, grid: brick_grid(&boxes), boxes, cuts: Vec::new() };
        all.separate(domain.whole(), &mut owners)?;
        Ok(all)
    }

    /// Adds the cuts among `ranks`, which should tile `region`, and returns the link to them.
    fn separate(&mut self, region: CellBox, ranks: &mut [u32]) -> Result<u32, ParticleError> {
        let refusal = ParticleError::NotATiling(ranks.iter().copied().min().unwrap_or(0));
        if let [rank] = *ranks {
            return (self.boxes[rank as usize] == region).then_some(rank | LEAF).ok_or(refusal);
        }
        let mut axes = [2, 1, 0];
        axes.sort_by_key(|&axis| std::cmp::Reverse(region.side(axis)));
        for axis in axes {
            ranks.sort_by_key(|&rank| self.boxes[rank as usize].lower[axis]);
            let mut reached = 0;
            let clear = ranks.iter().enumerate().filter_map(|(index, &rank)| {
                let CellBox { lower, upper } = self.boxes[rank as usize];
                let is_clear = index > 0 && lower[axis] == reached;
                reached = reached.max(upper[axis]);
                is_clear.then_some((index, lower[axis]))
            });
            if let Some((index, cell)) = clear.min_by_key(|cut| (2 * cut.0).abs_diff(ranks.len())) {
                let link = self.add_cut(axis, cell);
                let ([below, above], parts) = (region.split(axis, cell), ranks.split_at_mut(index));
                let sides = [self.separate(below, parts.0)?, self.separate(above, parts.1)?];
                self.cuts[link as usize].sides = sides;
                return Ok(link);
            }
        }
        Err(refusal)
    }

    pub(super) fn add_cut(&mut self, axis: usize, cell: u32) -> u32 {
        let at = self.domain.face(axis, cell);
        self.cuts.push(Cut { at, axis: axis as u32, cell, sides: [0; 2] });
        self.cuts.len() as u32 - 1
    }

    /// The domain.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.boxes.len() as u32
    }

    /// The ranks along each axis, where the boxes form a grid with x fastest.
    pub fn grid(&self) -> Option<Grid> {
        self.grid
    }

    /// Each rank's cells.
    pub fn boxes(&self) -> &[CellBox] {
        &self.boxes
    }

    /// The lowest corner of the box of `rank`, which it holds, and the highest, which it does not.
    pub fn bounds(&self, rank: Rank) -> [[f64; 3]; 2] {
        self.domain.bounds(&self.boxes[rank.index()])
    }

    /// The tree that [`owner`](Self::owner) descends from [`root`](Self::root).
    pub fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    /// The link to the whole tree.
    #[inline]
    pub fn root(&self) -> u32 {
        match self.cuts.is_empty() {
            true => {
                self.boxes.iter().position(|cells| cells.cells() > 0).unwrap_or(0) as u32 | LEAF
            }
            false => 0,
        }
    }

    /// The owner of a position that has been [wrapped](Domain::wrap).
    #[inline]
    pub fn owner(&self, position: [f64; 3]) -> Rank {
        let mut link = self.root();
        while link & LEAF == 0 {
            let cut = &self.cuts[link as usize];
            link = cut.sides[usize::from(position[cut.axis as usize] >= cut.at)];
        }
        Rank(link & !LEAF)
    }

    /// The other ranks that own a cell within `reach` cells of the box of `rank` along each axis,
    /// ascending. A reach of one gives those that share a face, an edge or a corner with it. Each
    /// rank is a neighbour of its neighbours.
    pub fn neighbours(&self, rank: Rank, reach: [u32; 3]) -> Vec<Rank> {
        let (own, mut found) = (self.boxes[rank.index()], Vec::new());
        if own.cells() > 0 {
            let range = |axis: usize| {
                let reach = i64::from(reach[axis].min(self.domain.cells[axis]));
                [i64::from(own.lower[axis]) - reach, i64::from(own.upper[axis]) + reach]
            };
            self.for_each_image([0, 1, 2].map(range), &mut |other, _| found.push(other));
        }
        found.retain(|&other| other != rank);
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Visits each periodic image of a box that has a cell in `ranges`, with its shift in cells.
    pub(super) fn for_each_image(
        &self,
        ranges: [[i64; 2]; 3],
        visit: &mut impl FnMut(Rank, [i64; 3]),
    ) {
        let shifts = |axis: usize| {
            let (period, [start, end]) = (i64::from(self.domain.cells[axis]), ranges[axis]);
            (start.div_euclid(period)..=(end - 1).div_euclid(period)).map(move |turn| turn * period)
        };
        for z in shifts(2) {
            for y in shifts(1) {
                for shift in shifts(0).map(|x| [x, y, z]) {
                    let inside = [0, 1, 2].map(|axis| ranges[axis].map(|at| at - shift[axis]));
                    self.descend(self.root(), &inside, &mut |rank| visit(rank, shift));
                }
            }
        }
    }

    fn descend(&self, mut link: u32, ranges: &[[i64; 2]; 3], visit: &mut impl FnMut(Rank)) {
        while link & LEAF == 0 {
            let cut = &self.cuts[link as usize];
            let ([start, end], cell) = (ranges[cut.axis as usize], i64::from(cut.cell));
            if start < cell && cell < end {
                self.descend(cut.sides[0], ranges, visit);
            }
            link = cut.sides[usize::from(cell < end)];
        }
        visit(Rank(link & !LEAF));
    }
}

pub(super) fn check_room(domain: &Domain, ranks: u32) -> Result<(), ParticleError> {
    let cells = domain.whole().cells();
    match u64::from(ranks) <= cells {
        true => Ok(()),
        false => Err(ParticleError::MoreRanksThanCells { ranks, cells }),
    }
}

/// The grid that `boxes` form with x fastest, if they do.
fn brick_grid(boxes: &[CellBox]) -> Option<Grid> {
    let on_first = |axis: usize| boxes.iter().take_while(|cells| cells.lower[axis] == 0).count();
    let layer = on_first(2);
    let row = on_first(1).min(layer);
    let grid = [row, layer.checked_div(row)?, boxes.len().checked_div(layer)?];
    let strides = [1, row, layer];
    let in_line = |(rank, cells): (usize, &CellBox)| {
        (0..3).all(|axis| {
            let first = boxes[rank / strides[axis] % grid[axis] * strides[axis]];
            (first.lower[axis], first.upper[axis]) == (cells.lower[axis], cells.upper[axis])
        })
    };
    let complete = grid.iter().product::<usize>() == boxes.len();
    (complete && boxes.iter().enumerate().all(in_line)).then(|| grid.map(|side| side as u32))
}
