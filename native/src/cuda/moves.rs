//! The kernel of `moves.cu`, with the launches that make a collective's moves.

use std::collections::BTreeMap;
use std::ops::Range;

use super::kernels::{REDUCTIONS, prelude};
use super::{CudaError, DeviceArray, Gpu, Kernel, Module};
use crate::collective::program::Block;
use crate::mpi::{Number, Reduction};

/// The bytes that one block of threads moves.
const TILE_BYTES: usize = 16 << 10;

/// The kernel's `Tile`.
type Tile = [u64; 4];

/// The CUDA C of a collective's kernels for values of type `T`.
pub fn move_kernel_source<T: Number>() -> String {
    prelude::<T>() + include_str!("moves.cu")
}

/// All moves of one program, on one work array.
pub(super) struct Moves<'a> {
    tiles: DeviceArray<'a, Tile>,
    /// For each of the program's moves, the tiles of each launch.
    launches: Vec<Vec<Range<usize>>>,
    /// In the order of [`Reduction`].
    kernels: Vec<Kernel>,
    module: Module<'a>,
}

impl<'a> Moves<'a> {
    pub(super) fn new<T: Number>(
        gpu: &'a Gpu,
        moves: &[Vec<Block>],
        work: u64,
    ) -> Result<Self, CudaError> {
        let mut tiles = Vec::new();
        let mut tile = |blocks: &[Block]| {
            let first = tiles.len();
            for &Block { from, to, bytes, reduces } in blocks {
                tiles.extend((0..bytes).step_by(TILE_BYTES).map(|done| {
                    let [from, to] = [from, to].map(|offset| work + (offset + done) as u64);
                    [from, to, (bytes - done).min(TILE_BYTES) as u64, reduces.into()]
                }));
            }
            first..tiles.len()
        };
        let launches = moves.iter().map(|blocks| independent_runs(blocks).map(&mut tile).collect());
        let launches = launches.collect();
        let module = Module::new(gpu, &move_kernel_source::<T>())?;
        let kernels = REDUCTIONS.iter().map(|name| module.kernel(&format!("move_{name}")));
        let kernels = kernels.collect::<Result<_, _>>()?;
        Ok(Self { tiles: DeviceArray::from_host(gpu, &tiles)?, launches, kernels, module })
    }

    /// Queues one of the program's moves.
    ///
    /// # Safety
    /// The work array lives while they are queued, and has no message open. The context is current.
    pub(super) unsafe fn launch(
        &self,
        index: usize,
        reduction: Reduction,
    ) -> Result<(), CudaError> {
        self.launches[index].iter().try_for_each(|tiles| {
            let first = self.tiles.address() + (tiles.start * size_of::<Tile>()) as u64;
            // SAFETY: there is a tile for each block, and the caller vouches for what they cover.
            unsafe { self.module.launch(self.kernels[reduction as usize], tiles.len(), &first) }
        })
    }
}

/// Disjoint ranges, as the end for each start.
#[derive(Default)]
struct Covered(BTreeMap<usize, usize>);

impl Covered {
    fn meets(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let (&start, &end) = self.0.range(..range.end).next_back()?;
        (end > range.start).then_some(start..end)
    }

    fn add(&mut self, mut range: Range<usize>) {
        while let Some(other) = self.meets(&range) {
            self.0.remove(&other.start);
            range = range.start.min(other.start)..range.end.max(other.end);
        }
        self.0.insert(range.start, range.end);
    }
}

/// Cuts `blocks` before each that uses what an earlier one of its run writes, or writes what one reads.
fn independent_runs(mut blocks: &[Block]) -> impl Iterator<Item = &[Block]> {
    std::iter::from_fn(move || {
        let (mut used, mut written) = (Covered::default(), Covered::default());
        let independent = |block: &&Block| {
            let [from, to] = [block.from, block.to].map(|start| start..start + block.bytes);
            let free = written.meets(&from).is_none() && used.meets(&to).is_none();
            used.add(from);
            used.add(to.clone());
            written.add(to);
            free
        };
        let length = blocks.iter().take_while(independent).count();
        blocks.split_off(..length).filter(|run| !run.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_ends_before_a_block_that_depends_on_it() {
        let pairs = [(0, 100), (0, 110), (5, 120), (105, 200), (20, 209), (300, 11), (400, 410)];
        let blocks = pairs.map(|(from, to)| Block { from, to, bytes: 10, reduces: false });
        assert_eq!(independent_runs(&blocks).map(<[_]>::len).collect::<Vec<_>>(), [3, 1, 1, 2]);
    }
}
